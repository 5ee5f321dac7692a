"""Synthetic series at one point, for tests of pairing in time."""

import numpy as np
import pandas as pd
import xarray as xr
from builders import START

import verify
from verify.core.case_index import CaseIndex
from verify.pairing.pairs import pair_sources
from verify.pairing.source_fields import open_sources
from verify.recipe.loading import make_recipe


def _make_point_dataset(values, units, coords, name):
    values = np.asarray(values, getattr(values, "dtype", float))
    values = values.reshape(*(len(axis) for axis in coords.values()), 1, -1)
    grid = {"lat": [0.0], "lon": np.arange(values.shape[-1], dtype=float)}
    return xr.Dataset({name: ([*coords, *grid], values, {"units": units} if units else {})}, coords | grid)


def make_run(values_by_hour, units="mm", name="rain", init=START):
    """Return one forecast run from a mapping of lead time in hours to value."""
    coords = {"init": [pd.Timestamp(init)], "lead": pd.to_timedelta(list(values_by_hour), "h").round("s")}
    return _make_point_dataset(list(values_by_hour.values()), units, coords, name)


def make_record(values_by_time, units="mm", name="rain"):
    """Return a truth from a mapping of date, or of hours after START, to value."""
    times = [
        pd.Timestamp(time) if isinstance(time, str) else START + pd.Timedelta(hours=time).round("s")
        for time in values_by_time
    ]
    return _make_point_dataset(list(values_by_time.values()), units, {"time": times}, name)


def make_accumulated_source(period, dataset):
    return {"path": dataset, "accumulation": dict.fromkeys(dataset.data_vars, period)}


def pair_datasets(truth, forecast, **config):
    recipe = make_recipe({"truth": truth, "forecasts": {"model": forecast}, **config}, None)
    return pair_sources(open_sources(recipe), recipe)[0]


def read_values_by_lead(truth, forecast, **config):
    """Return the paired values of the first run and point, as {lead hours: (forecast, truth)}."""
    paired = pair_datasets(truth, forecast, **config)
    cases = CaseIndex.from_product(paired.schedule.inits[:1], paired.schedule.leads, paired.schedule.levels)
    predicted = paired.systems["model"].reader.read(cases).to_dense()[:, 0, 0]
    observed = paired.truth.reader.read(cases.to_valid_time()).to_dense()[:, 0, 0]
    rounded = zip(predicted.round(9).tolist(), observed.round(9).tolist(), strict=True)
    return dict(zip((cases.lead / np.timedelta64(1, "h")).tolist(), rounded, strict=True))


def compare_datasets(truth, forecast, metrics=("mae",), **config):
    return verify.compare(truth=truth, forecasts={"model": forecast}, metrics=list(metrics), **config)
