"""The benchmark suite: `make benchmark`."""
