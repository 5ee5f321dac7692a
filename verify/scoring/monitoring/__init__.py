"""Scores against date, and alerts on missing data and degraded systems, from the stored sums."""
