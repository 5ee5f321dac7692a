import numpy as np
import pandas as pd
import pytest
import xarray as xr
from builders import (
    compute_metric_value,
    compute_score_table,
    make_ensemble,
    make_forecast,
    make_spatial_coords,
    make_truth,
)

import verify

CSI = {"csi": {"thresholds": 1}}
TWO_CASES = make_truth(np.zeros((2, 1, 1))), make_forecast([[[1]], [[5]]])


def make_rain(seed, *shape):
    return np.random.default_rng(seed).gamma(0.5, 3, shape)


def test_a_weight_of_two_is_a_case_given_twice():
    truth, members = make_rain(0, 2, 8, 8), make_rain(1, 3, 2, 8, 8)
    metrics = ["crps", "psd", "sal_s", CSI, {"fss": {"thresholds": 1, "windows": 3}}]
    weights = pd.Series([1, 2], pd.date_range("2020-01-01", periods=2))
    weighted = compute_score_table(make_truth(truth), make_ensemble(members), metrics, case_weights=weights)
    repeated = compute_score_table(
        make_truth(truth[[0, 1, 1]]), make_ensemble(members[:, [0, 1, 1]]), metrics
    )
    assert weighted.value.tolist() == pytest.approx(repeated.value.tolist(), rel=1e-12)


@pytest.mark.slow
def test_weights_from_a_spreadsheet_and_their_change_reach_the_scores(tmp_path):
    for name, dataset in zip(("truth", "model"), TWO_CASES, strict=True):
        dataset.to_netcdf(tmp_path / f"{name}.nc")
    for weight, expected in ((3, 2), (1, 3)):
        text = f"\ufeffInit; Weight\r\n2020-01-02T01:00+01:00; 1\r\n2020-01-01 00:00; {weight}\r\n;\r\n"
        (tmp_path / "w.csv").write_text(text, "utf-8")
        keys = {"case_weights": tmp_path / "w.csv", "out": tmp_path / "out"}
        assert compute_metric_value(tmp_path / "truth.nc", tmp_path / "model.nc", "mae", **keys) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("init,weight\n2020-01-01,1\n", "no weight for 2020-01-02"),
        ("init,weight\n2020-01-01,1\n2020-01-02,-1\n", "at least 0"),
        ("init,weight\n2020-01-01,1\n2020-01-02,1\n2020-01-02,2\n", "two weights"),
        ("init,weight\n2020-01-01,0\n2020-01-02,0\n", "the weight 0"),
        ("init,weight\n01/02/2020,1\n", "is not a time"),
        ("when,much\n2020-01-01,1\n", "required columns"),
        ("", "cannot be read"),
    ],
)
def test_bad_weights_are_refused(tmp_path, text, message):
    (tmp_path / "w.csv").write_text(text)
    with pytest.raises(verify.InputError, match=message):
        compute_metric_value(*TWO_CASES, "mae", case_weights=tmp_path / "w.csv")


def test_a_coverage_mask_is_the_same_as_gaps_in_the_truth(tmp_path):
    truth, forecast, covered = make_rain(0, 8, 9), make_forecast(make_rain(1, 8, 9)), make_rain(2, 8, 9) > 0.2
    metrics = ["mae", {"fss": {"thresholds": 1, "windows": 3}}, {"csi": {"thresholds": "p80"}}]
    mask = xr.DataArray(covered.astype("u1"), make_spatial_coords((8, 9)), ("y", "x"), "radar")
    mask.sortby("y", ascending=False).to_netcdf(tmp_path / "mask.nc")
    expected = compute_score_table(make_truth(np.where(covered, truth, np.nan)), forecast, metrics)
    for given in (mask, tmp_path / "mask.nc"):
        table = compute_score_table(make_truth(truth), forecast, metrics, coverage=given)
        assert table.value.tolist() == expected.value.tolist()
        assert (table.coverage == 1).all()


def test_the_centre_scores_as_the_crop_does():
    truth, forecast = make_rain(0, 12, 16), make_rain(1, 12, 16)
    metrics = ["rmse", "psd", "sal_l", {"csi": {"thresholds": "p80"}}]
    cropped = compute_score_table(make_truth(truth[2:10, 4:12]), make_forecast(forecast[2:10, 4:12]), metrics)
    for centre in (8, [8, "8km"]):
        table = compute_score_table(make_truth(truth), make_forecast(forecast), metrics, centre=centre)
        assert table.value.tolist() == pytest.approx(cropped.value.tolist(), rel=1e-12)
    with pytest.raises(verify.InputError, match="do not fit"):
        compute_score_table(make_truth(truth), make_forecast(forecast), metrics, centre=13)


def test_windows_extend_beyond_the_centre():
    truth, forecast = np.zeros((2, 3, 3))
    truth[1, 1] = forecast[0, 0] = 1
    assert (
        compute_metric_value(
            make_truth(truth), make_forecast(forecast), {"fss": {"thresholds": 1, "windows": 3}}, centre=1
        )
        == 1
    )


def test_gaps_count_as_dry_member_by_member_but_never_in_the_truth():
    truth, forecast = make_truth([5, 5, np.nan], "mm"), make_ensemble([[5, np.nan, 5], [5, 5, 5]], "mm")
    tables = (
        compute_score_table(truth, forecast, [CSI], forecast_gaps=rule)
        for rule in ("drop", "dry", {"t": "dry"})
    )
    assert [(t.value.item(), t.coverage.item()) for t in tables] == [(1, 0.5), (0.75, 1), (0.75, 1)]


def test_the_remarks_state_the_rule_for_gaps():
    sources = {"truth": make_truth([1], "mm"), "forecasts": {"model": make_forecast([1], "mm")}}
    assert verify.compare(**sources).remarks == []
    assert verify.compare(**sources, forecast_gaps="dry").remarks == ["Gaps in the forecasts count as dry."]


def test_gaps_in_a_temperature_are_not_dry():
    with pytest.raises(verify.InputError, match="to 0 K"):
        compute_metric_value(*TWO_CASES, "mae", forecast_gaps="dry")


@pytest.mark.slow
def test_brisbane_with_gaps_as_dry(real_data):
    data_directory = real_data / "nowcast-bom"
    expected = pd.read_csv(data_directory / "expected_missing_as_dry.csv")
    make_rain = "precip_intensity"
    table = verify.compare(
        truth={
            "path": data_directory / "radar/*.nc",
            "rename": {"precipitation": make_rain},
            "accumulation": {make_rain: "10min"},
        },
        forecasts={name: data_directory / name / "*.nc" for name in ("steps", "extrapolation")},
        baseline="persistence",
        variables=make_rain,
        units={make_rain: "mm/h"},
        forecast_gaps="dry",
        metrics=[{"csi": {"thresholds": expected.threshold.unique()}}],
    ).scores
    table["lead_minutes"] = (table.lead_hours * 60).round().astype(int)
    both = expected.merge(table, on=["system", "lead_minutes", "threshold"], suffixes=("_expected", ""))
    assert len(both) == len(expected) > 80
    np.testing.assert_allclose(both.value, both.value_expected, rtol=1e-9)
