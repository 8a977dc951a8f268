"""Centres, crowns, fronds, gaps and identity."""
