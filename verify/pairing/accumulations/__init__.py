"""Conversion of accumulated, averaged and extreme values to a common period."""
