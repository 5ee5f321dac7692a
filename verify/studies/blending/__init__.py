"""The `blending` study: error correlations between systems, and the gain from blending them."""
