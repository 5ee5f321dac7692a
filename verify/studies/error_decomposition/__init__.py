"""The `why` study: the components of the MSE, and the sources of a difference from the baseline."""
