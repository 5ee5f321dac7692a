"""Statistics, which reduce fields to additive sums, and the metrics that are computed from those sums."""
