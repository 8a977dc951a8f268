"""Makes the detector that ships. See train.py."""
