"""Analyses beyond the score table. Each study computes tables from the store; `reporting` presents them."""
