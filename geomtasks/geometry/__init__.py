"""Points in, models out. No I/O."""
