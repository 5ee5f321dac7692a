"""Align forecasts with the truth in time, accumulation period, units and location."""
