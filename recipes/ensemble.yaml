# Two ensembles, which may differ in size: the scores use fair estimators. See docs/tutorials/operational.md.
# Inputs: your two ensembles, an analysis, and a climatology with quantiles. WeatherBench 2 publishes
# ensembles and ERA5 (see weatherbench2.yaml). For synthetic data, follow the tutorial.
# Change the paths to those of your files. Relative paths start at this file's directory.
title: Candidate ensemble against operational
truth: analysis/*.nc
forecasts:
  candidate: candidate/*.nc
  operational: operational/*.nc
baseline: operational
climatology: climatology.nc     # with quantiles; or, from the truth:  {years: [1991, 2020]}

variables: [geopotential, temperature, 2m_temperature]
levels: [500, 850]
leads: [1d to 15d every 1d]
regions: [n.hem, tropics, s.hem]
metrics:
  - crps
  - rmse                        # of the ensemble mean
  - ssr                         # the spread-skill ratio; below 1 is overconfident
  # Heat and cold, by the local climate at the time of year
  - brier: {thresholds: [p95 climate], variables: [2m_temperature]}
  - brier: {thresholds: [p5 climate], below: true, variables: [2m_temperature]}

figures:
  draw: [scores, rank_histogram, reliability]
  variables: [2m_temperature]
