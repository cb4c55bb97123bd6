"""The cluster, and the jobs that plan batches, fan them out and commit them."""
