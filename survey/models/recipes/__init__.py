"""One file for each disease recipe."""
