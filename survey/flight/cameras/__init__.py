"""One reader for each layout of raw flight."""
