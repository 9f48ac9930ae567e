"""Files and data frames to tidy frames."""
