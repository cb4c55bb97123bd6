"""One typed model for each job. Its flags, its flow's parameters and its record in the store derive from it."""

DEFAULT_MAX_SIZE = 1600
"""Pixels on the longer side of the image that features are found in."""
