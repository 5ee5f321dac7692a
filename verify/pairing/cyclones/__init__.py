"""Converts best tracks, forecast tracks and gridded forecasts to fields on a list of storms."""
