# The evaluation of a radar nowcast, after Ravuri et al. (2021). See docs/tutorials/nowcasts.md.
# Inputs: radar composites, and two nowcasts. The repository pySTEPS/pysteps-data has sample composites, from
# which pysteps makes nowcasts. For synthetic data, run  wxverify demo --nowcast.
# Change the paths to those of your files. Relative paths start at this file's directory.
title: Nowcasts against radar
truth: radar/*.nc
forecasts:
  model: model/*.nc
  reference: reference/*.nc
baseline: reference             # or persistence
variables: [rain]               # common names of rain are found; for others, add  rename  to the source
units: {rain: mm/h}

# centre: 64km                  # score only the middle of each crop
# coverage: radar_range.nc      # above 0 where the radar is reliable
# case_weights: cases.csv       # for an importance-sampled test set
# forecast_gaps: dry            # by default a gap in one system is excluded for all systems

metrics:
  # Amounts
  - crps                        # the first metric selects the best and the worst case
  - rmse
  - bias
  - twcrps: {thresholds: [8]}
  - pooled_crps: {windows: [1, 4, 16]}
  - pooled_crps: {windows: [4, 16], pooling: max}
  # Events
  - csi: {thresholds: [1, 4, 8]}
  - frequency_bias: {thresholds: [1, 4, 8]}
  - fss: {thresholds: [1, 4, 8], windows: [17]}
  - useful_scale: {thresholds: [1, 4, 8]}
  - gerrity: {edges: [1, 4, 8]}
  # Probabilities
  - brier: {thresholds: [1, 4, 8]}
  - economic_value: {thresholds: [1, 4, 8], cost_loss: 0.1}
  # Realism
  - psd
  - effective_resolution

figures:
  draw: all
  cases: [heaviest, best, worst]  # or initial times, such as 2020-10-31 05:00
