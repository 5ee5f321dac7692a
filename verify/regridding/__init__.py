"""Matching and interpolating fields between grids and station lists."""
