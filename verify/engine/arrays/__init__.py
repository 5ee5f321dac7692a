"""The implementation of `verify.evaluate`: metrics of xarray objects that are already paired."""
