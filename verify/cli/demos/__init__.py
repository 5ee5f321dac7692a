"""Synthetic data sets that demonstrate a complete verification without any download."""
