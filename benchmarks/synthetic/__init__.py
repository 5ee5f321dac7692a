"""Builders of synthetic inputs, shared by the benchmarks."""
