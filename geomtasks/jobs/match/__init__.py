"""The match job: from a collection of images to verified pairs."""
