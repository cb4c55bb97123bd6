"""What people look at: the report, plots and mosaics."""
