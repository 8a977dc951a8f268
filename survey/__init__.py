"""Flight folders in, plant and disease maps out."""

__version__ = "0.1.0"
