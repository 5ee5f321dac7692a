"""Test sets that are a heap of crops, with no regular time axis."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from builders import compute_metric_value, compute_score_table, make_forecast, make_spatial_coords, make_truth

import verify

LEADS = pd.to_timedelta([0, 5, 10], "min")


def make_crops(seed, cases=(3, 7, 40), leads=LEADS):
    values = np.random.default_rng(seed).gamma(0.5, 3, (len(cases), len(leads), 4, 5))
    coords = {"case": list(cases), "lead": leads, **make_spatial_coords((4, 5))}
    return xr.Dataset({"rain": (list(coords), values, {"units": "mm/h"})}, coords)


def test_cases_are_paired_and_weighted_by_their_numbers(tmp_path):
    truth, forecast = make_crops(0), make_crops(1, (40, 3, 7), LEADS[1:])
    (tmp_path / "w.csv").write_text("case,weight\n7,2\n3,1\n40,5\n")
    table = compute_score_table(
        truth, forecast, ["mae"], baseline="persistence", case_weights=tmp_path / "w.csv"
    )
    weights = xr.DataArray([1, 2, 5], {"case": [3, 7, 40]})
    for system, field in {"model": forecast, "persistence": truth.isel(lead=0, drop=True)}.items():
        errors = abs(field - truth).rain.sel(lead=LEADS[1:]).weighted(weights).mean(["case", "y", "x"])
        assert table[table.system == system].value.tolist() == pytest.approx(errors.values)


def test_crops_of_one_time_stay_apart():
    truth, forecast = (
        make_crops(seed).assign_coords(time=("case", pd.to_datetime(["2020"] * 3))) for seed in (0, 1)
    )
    sources = ({"path": source, "coordinates": {"time": "ignore"}} for source in (truth, forecast))
    expected = abs(forecast - truth).rain.mean(["case", "y", "x"])
    assert compute_score_table(*sources, ["mae"]).value.tolist() == pytest.approx(expected.values)


@pytest.mark.parametrize("lead", ["6h", "24h"])
def test_a_configured_lead_does_not_move_a_forecast_to_the_next_case(lead):
    truth = make_crops(0, (0, 1, 2)).isel(lead=0, drop=True)
    row = compute_score_table(truth, {"path": truth, "lead": lead}, ["mae"]).iloc[0]
    assert (row.value, row.n_times) == (0, 3)


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        (make_crops(0, "abc"), "whole numbers"),
        (make_crops(0, leads=pd.to_timedelta([0, 1], "D")), "a day or more"),
    ],
)
def test_cases_that_cannot_be_indexed_are_refused(dataset, message):
    with pytest.raises(verify.InputError, match=message):
        compute_metric_value(dataset, dataset, "mae")


def test_initial_times_need_no_regular_spacing():
    inits = pd.to_datetime(["2019-03-01 04:35", "2019-03-01 04:40", "2021-11-30 23:55"])
    truth = make_truth(np.zeros((3, 1, 1))).assign_coords(time=inits + pd.Timedelta(days=1))
    assert (
        compute_metric_value(truth, make_forecast([[[1]], [[2]], [[6]]]).assign_coords(init=inits), "mae")
        == 3
    )
