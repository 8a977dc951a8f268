"""Disease recipes, validation, anomaly and detector training."""
