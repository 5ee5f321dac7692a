# Should a new version of a model replace the operational one? See docs/tutorials/operational.md.
# Inputs: your two models, an analysis and a climatology. WeatherBench 2 publishes all three kinds
# (see weatherbench2.yaml). For synthetic data, follow the tutorial.
# Change the paths to those of your files. Relative paths start at this file's directory.
title: Candidate against operational
truth: analysis/*.nc
forecasts:
  candidate: candidate/*.nc
  operational: operational/*.nc
baseline: operational
analyses:                       # each against its own analysis; remove this to use the truth for both
  candidate: lead 0
  operational: lead 0
climatology: climatology.nc     # or, from the truth:  {years: [1991, 2020]}

variables: [geopotential, temperature, wind_speed, 2m_temperature]
levels: [250, 500, 850]
leads: [1d to 10d every 1d]
regions: [n.hem, tropics, s.hem, europe]
metrics:
  - rmse
  - acc: {variables: [geopotential]}
  - activity: {variables: [geopotential]}   # detects smoothing, which lowers RMSE without adding skill
  - bias: {variables: [temperature, 2m_temperature]}
  - vector_rmse: {variables: [wind_speed]}

crossings:
  - {metric: acc, limits: [0.8, 0.6]}
gates:                          # exit with 3 if any of these is more than 2% worse, or incomplete
  - {variables: [geopotential], levels: [500], metrics: [rmse], margin: 2%}
maps: [temperature, 2m_temperature]
card: {formats: [pdf]}
# strata: [season, init_hour]
