"""Late reports: how complete the latest counts are, and what they will come to."""
