# WMO's monthly exchange of deterministic scores against analyses. See docs/how-to/exchange.md.
# Inputs: your centre's forecasts and analyses, and the climatology of the WMO Lead Centre.
#   wxverify run wmo.yaml --out scores --period "valid 2024-01"
#   wxverify export wmo scores --out exchange --centre CCCC --month 2024-01
title: WMO standard scores
truth: analysis/*.nc            # the system's own analysis
forecasts:
  model: forecast/*.nc
climatology:
  path: climatology.nc          # the Lead Centre distributes the common climatology

regrid: {method: conservative, to: 1.5}
weights: cos-lat
init_hours: [0, 12]
leads: [12h to 240h every 12h]
levels: [925, 850, 700, 500, 250, 100]
variables:
  - mean_sea_level_pressure
  - geopotential_height
  - temperature
  - wind_speed
  - relative_humidity
units: {mean_sea_level_pressure: hPa, geopotential_height: m, temperature: K, wind_speed: m/s}
regions: [n.hem, s.hem, tropics, wmo-namer, wmo-eurnafr, wmo-asia, wmo-austnz, arctic, antarctic]
metrics:                        # the comments give the exchanged scores
  - bias                        # me
  - rmse: {variables: &scalars [mean_sea_level_pressure, geopotential_height, temperature, relative_humidity]}
  - mae: {variables: *scalars}
  - vector_rmse: {variables: [wind_speed]}        # rmse of the wind
  - acc: {centred: true, variables: *scalars}     # ccaf
  - activity: {variables: *scalars}               # rmsaf and rmsav
  - corr: {variables: *scalars}                   # sd
  - s1: {variables: [mean_sea_level_pressure]}
