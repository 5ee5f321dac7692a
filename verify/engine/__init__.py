"""Divides a recipe into blocks of work, computes their sums and adds them to the store.

This is the last layer that reads fields. `runner.py` is its entry point.
"""
