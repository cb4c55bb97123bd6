"""The Zarr store: segments, the commit log, tables, and the one writer."""
