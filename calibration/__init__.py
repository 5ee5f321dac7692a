"""The error rates of the statistical methods, on synthetic data: `python -m calibration`."""
