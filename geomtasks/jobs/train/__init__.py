"""The train job: rounds of steps on a team of workers, each ending in a checkpoint."""
