# Object and cell scores of a radar nowcast. See docs/tutorials/objects.md.
# Inputs: the script in the tutorial writes synthetic data on which this recipe runs unchanged.
# Change the paths to those of your files. Relative paths start at this file's directory.
title: Storms as objects
truth: radar/*.nc               # include the four frames before each initial time, where tracks start
forecasts:
  model: model/*.nc
  reference: reference/*.nc
baseline: reference             # or persistence
variables: [rain]
units: {rain: mm/h}
# z_r: {a: 200, b: 1.6}         # converts the rain rate to the dBZ in which cells are defined

metrics:
  # Objects: smoothed, thresholded and matched by total interest
  - object_csi: {thresholds: [8]}
  - object_pod: {thresholds: [8]}
  - object_far: {thresholds: [8]}
  - object_centroid_error: {thresholds: [8]}
  - object_area_error: {thresholds: [8]}
  - object_peak_error: {thresholds: [8]}
  - object_count_error: {thresholds: [8]}
  # Cells, tracked from the observed frames. They need the extra "cells".
  - cell_csi
  - cell_survival_csi
  - cell_survival_csi: {cells: growing}
  - cell_survival_csi: {cells: decaying}
  - cell_decay_csi
  - cell_initiation_csi
  - cell_position_error
  - cell_position_error: {cells: growing}
  - cell_position_error: {cells: decaying}

figures:
  draw: [scores, cases]
  cases: [heaviest]
