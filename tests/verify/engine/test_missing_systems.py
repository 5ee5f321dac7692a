"""Systems with all-NaN fields, such as those that joining datasets produces."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from builders import DAY, make_archive

import verify

METRICS = ["rmse", "crps", {"csi": {"thresholds": [270, "p80 own"]}}]
KEYS = ["system", "level", "lead_hours", "metric", "threshold"]
COLUMNS = [*KEYS, "value", "n_times", "coverage", "members", "gain", "p_value", "verdict"]


def assert_same_scores(actual, expected):
    pd.testing.assert_frame_equal(actual.scores[COLUMNS], expected.scores[COLUMNS], rtol=1e-12, atol=0)


@pytest.mark.parametrize(
    ("selection", "memory"), [({"lead": [0, 2]}, None), ({"level": [1]}, "100kB")], ids=str
)
@pytest.mark.slow
def test_a_lead_or_level_of_nan_equals_a_missing_one(selection, memory):
    truth, forecasts = make_archive()
    short = forecasts["old"].isel(selection)
    blends = {"mix": {"blend": ["new", "old"]}, "all": {"pool": ["new", "old"]}}
    truncated, padded = (
        verify.compare(
            truth=truth,
            forecasts=forecasts | {"old": old} | blends,
            baseline="new",
            metrics=METRICS,
            memory=memory,
        )
        for old in (short, short.reindex_like(forecasts["new"]))
    )
    assert_same_scores(padded, truncated)
    assert any(note.code == "system_without_values" for note in padded.notes)
    assert not any("dropped for all" in note.text for note in padded.notes)


@pytest.mark.slow
def test_one_value_in_a_row_keeps_a_system_in_it_across_shards_and_reruns(tmp_path):
    truth, forecasts = make_archive(members=1)
    old = forecasts["old"].where(forecasts["old"].lead < 3 * DAY)
    for name, dataset in {"truth": truth, "new": forecasts["new"]}.items():
        dataset.to_netcdf(tmp_path / f"{name}.nc")
    recipe = tmp_path / "recipe.yaml"
    recipe.write_text("truth: truth.nc\nforecasts: {new: new.nc, old: old.nc}\nmetrics: [mae]")

    def score_last_lead():
        old.to_netcdf(tmp_path / "old.nc")
        for shard in ("1/3", "2/3", "3/3"):
            verify.run_shard(recipe, tmp_path / "out", shard)
        return verify.report(tmp_path / "out").scores.query("lead_hours == 72 and level == 500")

    errors = np.abs(forecasts["new"].t.values[:, 2, 0, 0].astype(float) - truth.t.values[3:, 0])
    weights = np.diff(np.sin(np.deg2rad([-90, -75, -45, -15, 15, 45, 75, 90])))
    by_init = errors.mean(axis=2) @ weights / 2
    rows = score_last_lead()
    assert rows[["system", "n_times", "coverage"]].values.tolist() == [["new", 12, 1]]
    assert rows.value.item() == pytest.approx(by_init.mean(), rel=1e-12)

    old.t[-1] = forecasts["old"].t[-1]
    rows = score_last_lead()
    assert rows[["system", "n_times"]].values.tolist() == [["new", 1], ["old", 1]]
    assert rows.coverage.values == pytest.approx(1 / 12)
    assert rows.value.iloc[0] == pytest.approx(by_init[-1], rel=1e-12)


def test_a_padded_wind_leaves_the_vectors_of_the_others():
    def make_wind(dataset):
        return xr.Dataset({name: dataset.t.assign_attrs(units="m/s") for name in ("u", "v")})

    truth, forecasts = make_archive()
    config = {
        "truth": make_wind(truth),
        "variables": ["wind_speed"],
        "metrics": ["vector_rmse"],
        "baseline": "new",
    }
    new, short = make_wind(forecasts["new"]), make_wind(forecasts["old"]).isel(lead=[0])
    truncated, padded = (
        verify.compare(**config, forecasts={"new": new, "old": old})
        for old in (short, short.reindex_like(new))
    )
    assert_same_scores(padded, truncated)


@pytest.mark.parametrize("valid_inits", [[], [39], [0, 5]], ids=str)
@pytest.mark.slow
def test_maps_take_the_same_times_as_the_scores(tmp_path, valid_inits):
    truth, forecasts = make_archive(inits=40, members=1, leads=1)  # in batches of two
    forecasts["old"].t[np.setdiff1d(np.arange(40), valid_inits), :, :, 0] = np.nan
    verify.compare(truth=truth, forecasts=forecasts, baseline="new", maps=True, out=tmp_path)
    errors = (forecasts["new"].t.values[:, 0, 0, 0].astype(float) - truth.t.values[1:, 0])[valid_inits or ...]
    at_points = xr.load_dataset(tmp_path / "maps/t-at-500-hpa-24h.nc").sel(system="new")
    zonal = xr.load_dataset(tmp_path / "maps/t-zonal-means-24h.nc").sel(system="new", level=500)
    assert at_points.bias.values == pytest.approx(errors.mean(axis=0), abs=1e-6)
    assert zonal.bias.values == pytest.approx(errors.mean(axis=(0, 2)), abs=1e-6)


def test_gaps_in_the_analysis_of_a_system_that_is_excluded_do_not_affect_the_others():
    truth, forecasts = make_archive(members=1)
    config = {"truth": truth, "analyses": {"old": truth.where(truth.lat > 0)}, "baseline": "new"}
    short = forecasts["old"].isel(lead=[0])
    truncated, padded = (
        verify.compare(**config, forecasts=forecasts | {"old": old}, metrics=["rmse"])
        for old in (short, short.reindex_like(forecasts["new"]))
    )
    assert_same_scores(padded, truncated)
