"""Images in, keypoints and matches out. No I/O."""
