import pickle

import numpy as np
import pytest
import xarray as xr
from builders import make_archive

import verify
from verify.engine.incremental import compute_batch, get_job_cases
from verify.engine.runner import build_jobs
from verify.recipe.loading import make_recipe


def make_rain_and_wind(dataset, total=False):
    first, second = ((dataset.t.isel(level=k, drop=True) - 270).drop_attrs(deep=False) for k in (0, 1))
    rain = first.clip(min=0)
    wind = {"u10": first.assign_attrs(units="m/s"), "v10": second.assign_attrs(units="m/s")}
    return xr.Dataset({"rain": (rain.cumsum("lead") if total else rain).assign_attrs(units="mm"), **wind})


@pytest.fixture(scope="module")
def config():
    truth, forecasts = make_archive()
    forecasts["old"] = forecasts["old"].isel(lead=[0, 1])
    return {
        "truth": {"path": make_rain_and_wind(truth), "accumulation": {"rain": "24h"}},
        "forecasts": {
            name: {"path": make_rain_and_wind(forecast, total=True), "accumulation": {"rain": "since-init"}}
            for name, forecast in forecasts.items()
        },
        "analyses": {"old": make_rain_and_wind(truth + 1)[["u10", "v10"]]},
        "variables": ["rain", "10m_wind_speed"],
        "window": {"rain": "48h"},
        "climatology": {"years": 2020},
        "baseline": "climatology",
        "metrics": ["rmse", "msess", "seeps", "vector_rmse", {"csi": {"thresholds": ["p80 climate"]}}],
    }


@pytest.mark.slow
def test_the_size_of_blocks_does_not_matter(config):
    whole, by_field = (
        verify.compare(**config, **size).scores for size in ({}, {"memory": 30_000, "workers": 2})
    )
    assert whole.value.notna().all()
    np.testing.assert_allclose(by_field.value, whole.value, rtol=1e-12)


def test_a_pickled_job_computes_the_same_sums(config):
    for job in build_jobs(make_recipe(config, None)):
        cases = get_job_cases(job, np.flatnonzero(job.pair.schedule.is_paired)[:1])
        original, unpickled = (
            compute_batch(candidate, cases, ["new"]).sums
            for candidate in (job, pickle.loads(pickle.dumps(job)))
        )
        np.testing.assert_equal(
            *({key: vars(sums) for key, sums in case_sums.items()} for case_sums in (original, unpickled))
        )
