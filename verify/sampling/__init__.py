"""Definition of the sample: regions, masks, weights, missing-value rules and percentile thresholds."""
