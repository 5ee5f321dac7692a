"""Readers of cyclone tracks. Each returns a table with one row for each position of a storm."""
