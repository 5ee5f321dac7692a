"""Totals at lead 0, undeclared running totals and accumulated GRIB rates."""

import numpy as np
import pytest
import xarray as xr
from grib_files import make_message
from timelines import compare_datasets, make_accumulated_source, make_record, make_run, read_values_by_lead

from verify import InputError

TRUTH = make_accumulated_source("6h", make_record({6: 1, 12: 2, 18: 4, 24: 8}))
AMOUNTS = np.random.default_rng(0).integers(0, 3, (72, 30)).astype(float)


def write_accumulations(path, totals, category=1, number=8):
    """Write one GRIB 2 message for each lead in `totals`, accumulated from the initial time."""
    config = {"centre": 7, "tablesVersion": 28, "productDefinitionTemplateNumber": 8}
    config |= {"parameterCategory": category, "parameterNumber": number, "typeOfStatisticalProcessing": 1}
    messages = [
        make_message(np.full((2, 2), total), **config, stepRange=f"0-{lead}")
        for lead, total in totals.items()
    ]
    path.write_bytes(b"".join(messages))
    return path


def build_grid_truth(name, units, value):
    truth = make_record({6: value, 12: value}, units, name).isel(lat=0, lon=0, drop=True)
    return make_accumulated_source("6h", truth.expand_dims(lat=[2.0, 1.0], lon=[0.0, 1.0]))


@pytest.mark.parametrize(("initial", "offset"), [(20, 20), (0, 0), (np.nan, 0)])
def test_the_total_at_lead_zero_is_subtracted(initial, offset):
    forecast = make_accumulated_source("since-init", make_run({0: initial, 6: offset + 1, 12: offset + 3}))
    assert read_values_by_lead(TRUTH, forecast) == {6: (1, 1), 12: (2, 2)}
    assert read_values_by_lead(TRUTH, forecast, window={"rain": "12h"}) == {12: (3, 3)}
    assert read_values_by_lead(TRUTH, forecast, window={"rain": "since-init"}) == {6: (1, 1), 12: (3, 3)}


def test_a_run_without_lead_zero_starts_from_zero_beside_one_that_has_it():
    runs = [make_run({0: 20, 6: 21}), make_run({6: 4}, init="2020-01-01T12")]
    scores = compare_datasets(TRUTH, {"path": runs, "accumulation": {"rain": "since-init"}}).scores
    assert scores[["value", "n_times"]].values.tolist() == [[0, 2]]


def test_each_member_has_its_own_total_at_lead_zero():
    members = xr.concat([make_run({0: start, 6: start + 1}) for start in (10, 30)], "member")
    assert (
        compare_datasets(TRUTH, make_accumulated_source("since-init", members), ["crps"]).scores.value.item()
        == 0
    )


def test_a_mean_since_the_start_ignores_lead_zero():
    forecast = make_accumulated_source("since-init", make_run({0: 70, 1: 100}, "W m-2"))
    assert read_values_by_lead(make_record({1: 0, 2: 0}, "W m-2"), forecast)[1] == (100, 0)


def test_a_grib_total_at_step_zero_is_subtracted(tmp_path):
    forecast = write_accumulations(tmp_path / "tp.grib", {0: 20, 6: 23, 12: 26})
    assert compare_datasets(build_grid_truth("tp", "mm", 3), forecast).scores.value.tolist() == [0, 0]


@pytest.mark.parametrize(("units", "value"), [("mm", 3), ("mm/h", 0.5)])
def test_an_accumulated_grib_rate_is_an_amount(tmp_path, units, value):
    forecast = write_accumulations(tmp_path / "lsrr.grib", {6: 3, 12: 6}, number=77)
    scores = compare_datasets(build_grid_truth("lsrr", units, value), forecast).scores
    assert scores.value.tolist() == pytest.approx([0, 0], abs=1e-6)


@pytest.mark.parametrize(("units", "truth_units"), [("kg m**-2 s**-1", "mm"), ("W m**-2", "J m-2")])
def test_an_accumulated_rate_from_cfgrib_is_an_amount(units, truth_units):
    forecast = make_run({6: 3}, units)
    forecast["rain"].attrs["GRIB_stepType"] = "accum"
    assert read_values_by_lead(
        make_accumulated_source("6h", make_record({6: 3}, truth_units)),
        make_accumulated_source("6h", forecast),
    ) == {6: (3, 3)}


def accumulate_amounts(amounts, period, first_reset=0):
    parts = np.split(amounts, range(first_reset, len(amounts), period))
    return np.concatenate([part.cumsum(axis=0) for part in parts])


@pytest.mark.parametrize("point_count", [1, 30])
@pytest.mark.parametrize(("name", "units"), [("tp", "mm"), ("ssrd", "J m-2")])
@pytest.mark.parametrize(
    ("period", "first_reset", "window"),
    [
        (24, 0, "resets every 24h"),
        (6, 0, "resets every 6h"),
        (24, 9, "resets every 24h from 9h"),
        (99, 0, "since-init"),
    ],
)
@pytest.mark.slow
def test_an_undeclared_total_in_the_truth_is_refused_with_its_window(
    period, first_reset, window, name, units, point_count
):
    amounts = AMOUNTS[:, :point_count]
    truth = make_record(dict(enumerate(accumulate_amounts(amounts, period, first_reset), 1)), units, name)
    forecast = make_run(dict(enumerate(amounts[:30], 1)), units, name)
    with pytest.raises(
        InputError, match=f"running total. Under truth, add  accumulation: {{{name}: {window}}}"
    ):
        compare_datasets(truth, forecast)
    assert compare_datasets(make_accumulated_source(window, truth), forecast).scores.value.max() == 0


def test_undeclared_buckets_in_a_forecast_are_refused():
    forecast = make_run(dict(enumerate(accumulate_amounts(AMOUNTS[:12], 2), 1)))
    with pytest.raises(InputError, match="resets every 2h"):
        compare_datasets(make_record(dict(enumerate(AMOUNTS, 1))), forecast)


def test_hourly_sunlight_is_not_taken_for_a_running_total():
    sunlight = np.sin((np.arange(72) - 6) * np.pi / 12).clip(0)[:, None] * np.linspace(1e6, 2e6, 30)
    truth = make_record(dict(enumerate(sunlight, 1)), "J m-2")
    assert compare_datasets(truth, make_run({12: sunlight[11]}, "J m-2")).scores.value.item() == 0


def test_six_hourly_sunlight_is_a_total_only_if_it_stays_constant_overnight():
    amounts = np.tile([0, 1e6, 1.2e6, 0], 3)[:, None] * np.linspace(1, 2, 30)
    hours, forecast = range(6, 73, 6), make_run({18: amounts[2]}, "J m-2", "ssrd")
    truth = make_record(dict(zip(hours, amounts, strict=True)), "J m-2", "ssrd")
    assert compare_datasets(truth, forecast).scores.value.item() == 0
    with pytest.raises(InputError, match="resets every 24h"):
        compare_datasets(
            make_record(dict(zip(hours, accumulate_amounts(amounts, 4), strict=True)), "J m-2", "ssrd"),
            forecast,
        )
