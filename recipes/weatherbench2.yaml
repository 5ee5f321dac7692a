# WeatherBench 2's headline scores for 2020, from its public 1.5° stores. See docs/tutorials/operational.md.
# Inputs: the public stores below, which need a network connection but no account.
# It needs  pip install "wxverify[remote]".  Run  wxverify check  first, to see how much is read.
title: GraphCast against IFS HRES, 2020
truth:
  path: gs://weatherbench2/datasets/era5/1959-2023_01_10-6h-240x121_equiangular_with_poles_conservative.zarr
  storage_options: &public {token: anon}
  # Stated here, because derived variables in these stores can lack their attributes.
  units: &units {total_precipitation_24hr: m, wind_speed: m/s, 10m_wind_speed: m/s}
  accumulation: &day {total_precipitation_24hr: 24h}
forecasts:
  GraphCast:                    # or your own model
    path: gs://weatherbench2/datasets/graphcast/2020/date_range_2019-11-16_2021-02-01_12_hours-240x121_equiangular_with_poles_conservative.zarr
    storage_options: *public
    units: *units
    accumulation: *day
  HRES:
    path: gs://weatherbench2/datasets/hres/2016-2022-0012-240x121_equiangular_with_poles_conservative.zarr
    storage_options: *public
    units: *units
    accumulation: *day
baseline: HRES
analyses:                       # HRES is scored against its own analysis, but its rain against ERA5
  HRES:
    path: gs://weatherbench2/datasets/hres_t0/2016-2022-6h-240x121_equiangular_with_poles_conservative.zarr
    storage_options: *public
climatology:
  path: gs://weatherbench2/datasets/era5-hourly-climatology/1990-2019_6h_240x121_equiangular_with_poles_conservative.zarr
  storage_options: *public

period: 2020
init_hours: [0, 12]
leads: [1d, 3d, 5d, 7d, 10d]
levels: [500, 700, 850]         # the headline fields are Z500, T850, Q700 and the wind at 850 hPa
variables:
  - geopotential
  - temperature
  - specific_humidity
  - wind_speed
  - 2m_temperature
  - mean_sea_level_pressure
  - 10m_wind_speed
  - total_precipitation_24hr
units: {total_precipitation_24hr: mm}
regions: [global]
metrics:
  - rmse
  - vector_rmse: {variables: [wind_speed]}
  - acc: {variables: [geopotential, temperature]}
  - seeps: {variables: [total_precipitation_24hr]}
