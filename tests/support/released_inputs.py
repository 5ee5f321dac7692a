"""The synthetic inputs from which release 0.1.0 wrote tests/stores/format-1-figures, and later days."""

import numpy as np
import pandas as pd
import xarray as xr

# Release 0.1.0 ran this recipe on the days range(STORED_DAY_COUNT). Only its directory names were edited.
RECIPE = """
truth: truth.nc
forecasts: {new: new.nc, old: old.nc}
baseline: old
metrics: [rmse, psd]
maps: true
figures: {draw: [spectra, cases], cases: [worst]}
studies: [why, blending]
"""
STORED_DAY_COUNT, DAY_COUNT = 4, 6


def write_inputs(directory, days):
    """Write the inputs of the initial times with the indices `days`, and return the recipe's path."""
    rng, times = np.random.default_rng(0), pd.date_range("2020-01-01", periods=DAY_COUNT + 1)
    space = {"lat": np.linspace(-75, 75, 6), "lon": np.arange(16) * 22.5}
    truth = 280 + rng.normal(size=(DAY_COUNT, 6, 16)).astype("f4")
    fields = {"truth": xr.DataArray(truth, {"time": times[1:]} | space)}
    for name, scale in (("new", 0.5), ("old", 1)):
        values = truth + scale * rng.normal(size=truth.shape).astype("f4")
        fields[name] = xr.DataArray(
            values[:, None], {"init": times[:-1], "lead": [pd.Timedelta("1D")]} | space
        )
    directory.mkdir(exist_ok=True)
    for name, field in fields.items():
        field[list(days)].rename("t2m").assign_attrs(units="K").to_netcdf(directory / f"{name}.nc")
    (directory / "recipe.yaml").write_text(RECIPE)
    return directory / "recipe.yaml"
