"""Interpretation of CF metadata: coordinate roles, times, grids and packing."""
