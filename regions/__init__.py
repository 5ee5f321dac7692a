"""Grids, their area weights, and the geographical regions over which scores are aggregated."""
