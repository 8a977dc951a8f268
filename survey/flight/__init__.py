"""What a flight folder holds: formats, vendors' layouts, navigation, labels and settings."""
