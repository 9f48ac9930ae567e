"""The tidy frame, its calendar, and counts that are revised. It knows no file format."""
