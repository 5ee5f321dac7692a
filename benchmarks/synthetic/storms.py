"""Synthetic seasons of overlapping tropical cyclones."""

import numpy as np
import pandas as pd

from benchmarks.synthetic.fields import ERROR_SCALES, write_recipe

RUN_COUNT, LEAD_COUNT, STEP = 20, 100, pd.Timedelta(hours=6)


def write_season(directory, storm_count, rng):
    """Write the best track and two forecasts, and return the recipe and the (forecast, lead) gains."""
    onsets = np.cumsum(rng.integers(1, 40, storm_count))
    storm, step = np.indices((storm_count, RUN_COUNT + LEAD_COUNT)).reshape(2, -1)
    start, position = pd.Timestamp("2000-01-01"), {"lat": 15, "lon": 130}
    truth = {"storm": np.char.add("S", storm.astype(str)), "time": start + (onsets[storm] + step) * STEP}
    pd.DataFrame(truth | position | {"wind (kt)": 60}).to_parquet(directory / "truth.parquet")
    storm, run, lead = np.indices((storm_count, RUN_COUNT, LEAD_COUNT)).reshape(3, -1)
    inits, errors = start + (onsets[storm] + run) * STEP, {}
    labels = {"storm": np.char.add("S", storm.astype(str)), "init": inits, "time": inits + lead * STEP}
    for name in ERROR_SCALES:
        errors[name] = (
            30 + rng.normal(0, 4, (storm_count, LEAD_COUNT))[storm, lead] + rng.normal(0, 3, len(run))
        )
        table = pd.DataFrame(labels | position | {"wind (kt)": 60 + errors[name]})
        table.to_parquet(directory / f"{name}.parquet")
    recipe = write_recipe(directory, "{}.parquet", metrics=["intensity_error"])
    return recipe, (errors["baseline"] - errors["model"]).reshape(-1, LEAD_COUNT)
