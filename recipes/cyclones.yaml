# Tropical cyclones in a gridded model and in an ensemble's tracks. See docs/tutorials/cyclones.md.
# Inputs: best tracks from NOAA's IBTrACS, and your forecasts. The National Hurricane Center's ATCF archive
# has public forecast tracks; the tutorial uses them.
# Change the paths to those of your files. Relative paths start at this file's directory.
title: Tropical cyclones
truth: IBTrACS.*                # netCDF or CSV; ATCF b-decks and tables work too
forecasts:
  candidate: candidate/*.nc     # sea-level pressure and 10 m wind, in which the storms are tracked
  operational: operational/*    # tracks: ECMWF's BUFR, TempestExtremes output or tables
baseline: operational

leads: 24h to 120h every 24h
regions: [all, north-atlantic-basin, east-pacific-basin, west-pacific-basin]
metrics:
  - track_error
  - along_track_bias
  - cross_track_bias
  - track_crps
  - intensity_error
  - pressure_error
  - ri_csi
  - detection_rate

figures: [scores, cases]
