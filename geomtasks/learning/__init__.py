"""Triplets, networks, the training step and metrics. No Dask."""
