"""The `robustness` study: the sensitivity of each verdict to the choices of the analysis."""
