# Gridded forecasts against surface stations. See docs/reference/stations.md.
# Inputs: your gridded forecasts and their orography, and a table of station reports, such as those of NOAA's
# Integrated Surface Database. For synthetic data, follow docs/tutorials/station-walkthrough.md.
# Change the paths to those of your files. Relative paths start at this file's directory.
title: Candidate against operational, at stations
truth:
  path: stations.csv            # station, lat, lon, elevation, time, and a column for each variable
  units: {2m_temperature: degC, 10m_wind_speed: m/s}
forecasts:
  candidate: candidate/*.nc     # the wind speed is derived from the components
  operational: operational/*.nc
baseline: operational
tolerance: 10min                # many stations report a little before the hour
height_correction:
  variables: [2m_temperature]
  orography: {candidate: orography.nc, operational: orography.nc}

variables: [2m_temperature, 10m_wind_speed]
weights: station-density        # so that dense networks do not dominate the scores
metrics:
  - rmse
  - mae
  - bias
  - ets: {thresholds: [0], below: true, variables: [2m_temperature]}
  - ets: {thresholds: [8], variables: [10m_wind_speed]}

strata: [valid_hour]
maps: true
