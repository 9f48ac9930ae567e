"""Files to tidy frames, and their calendars."""
