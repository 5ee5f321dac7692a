"""Climatologies by location, day of the year and hour, read from files or computed from the truth."""
