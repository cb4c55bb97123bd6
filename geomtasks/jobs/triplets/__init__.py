"""The triplets job: read photos, plan the rows, and write the shards."""
