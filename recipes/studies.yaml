# Every study, on the demo's synthetic precipitation. See docs/how-to/studies.md.
# Inputs: the demo's data. From the repository's root, run
#   wxverify demo
#   wxverify run recipes/studies.yaml --out studies
title: Studies of synthetic precipitation
truth: ../wxverify-demo/data/analysis.nc
forecasts:
  candidate: ../wxverify-demo/data/candidate.nc
  operational: ../wxverify-demo/data/operational.nc
  mix: {blend: [candidate, operational], weights: optimal}
  both: {pool: [candidate, operational]}
baseline: operational
variables: [precipitation]
leads: [1d, 3d]
regions:
  - global
  - west: {lon: [-180, -0.01]}
  - east: {lon: [0, 179.99]}
strata: [season]
metrics:
  - rmse
  - crps
  - csi: {thresholds: [1, 4]}

studies:
  blending:
  why:
  robustness: {metrics: [rmse, csi]}
  groups:
    by: {zone: [n.hem, tropics, s.hem], side: [west, east]}
    metrics: [rmse]
    gate: true                  # exit with status 3 if a group's skill is far below the others'
  dropped_modes:
  experts: {cases: 4, systems: [candidate, operational]}
  model_card:
    intended_use: An example of the studies.
    training_period: [2010, 2019]
