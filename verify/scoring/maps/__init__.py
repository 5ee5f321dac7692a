"""Scores at each grid point and in each latitude band, computed from the map tiles of the store."""
