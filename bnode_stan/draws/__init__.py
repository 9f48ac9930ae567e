"""Arrays of draws to diagnostics, verdicts, tables and files. It knows no model."""
