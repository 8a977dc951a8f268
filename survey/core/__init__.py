"""Value types and file containers that every other layer shares."""
