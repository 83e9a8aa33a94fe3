"""One small reader for each format of raw data."""
