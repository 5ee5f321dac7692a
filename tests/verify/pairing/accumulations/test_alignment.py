import pickle
from dataclasses import replace

import builders
import numpy as np
import pytest
import xarray as xr
from timelines import (
    compare_datasets,
    make_accumulated_source,
    make_record,
    make_run,
    pair_datasets,
    read_values_by_lead,
)

from verify import InputError
from verify.core.case_index import CaseIndex
from verify.pairing.accumulations.alignment import align_accumulations

HOURLY = make_accumulated_source("1h", make_record({hour: hour for hour in range(1, 13)}))


def test_a_running_total_needs_no_step_zero():
    forecast = make_accumulated_source("since-init", make_run({hour: hour for hour in range(1, 7)}))
    assert read_values_by_lead(make_accumulated_source("6h", make_record({6: 5})), forecast) == {6: (6, 5)}


def test_buckets_that_reset_give_amounts_for_each_step():
    forecast = make_accumulated_source("resets every 6h", make_run({3: 1, 6: 3, 9: 2, 12: 5}))
    assert read_values_by_lead(HOURLY, forecast) == {3: (1, 6), 6: (2, 15), 9: (2, 24), 12: (3, 33)}


def test_a_window_can_span_a_reset():
    forecast = make_accumulated_source("resets every 6h", make_run({3: 1, 6: 3, 9: 2, 12: 5}))
    assert read_values_by_lead(HOURLY, forecast, window={"rain": "6h"}) == {
        6: (3, 21),
        9: (4, 39),
        12: (5, 57),
    }


def test_a_truth_can_reset_each_day():
    truth = make_accumulated_source("resets every 24h", make_record({18: 4, 24: 7, 30: 1, 36: 3}))
    forecast = make_accumulated_source("6h", make_run({24: 0, 30: 0, 36: 0}))
    assert read_values_by_lead(truth, forecast) == {24: (0, 3), 30: (0, 1), 36: (0, 2)}


def test_a_total_that_falls_by_rounding_gives_no_rain():
    forecast = make_accumulated_source("since-init", make_run({1: 5, 2: 4.999}))
    assert read_values_by_lead(HOURLY, forecast)[2] == (0, 2)


def test_a_total_that_really_falls_is_refused_with_its_step():
    with pytest.raises(InputError, match=r"falls by 5 mm in the step to 2020-01-01 00:00 \+ 2h"):
        compare_datasets(HOURLY, make_accumulated_source("since-init", make_run({1: 50, 2: 45})))


def test_net_radiation_may_fall():
    truth = make_record({1: 0, 2: 0}, "W m-2")
    forecast = make_accumulated_source("since-init", make_run({1: 7200, 2: 3600}, "J m-2"))
    assert read_values_by_lead(truth, forecast) == {1: (2, 0), 2: (-1, 0)}


def test_a_difference_of_single_precision_totals_reaches_its_threshold():
    forecast = make_run({1: 100.0, 2: 100.1}).astype("f4")
    truth = make_accumulated_source("1h", make_record({2: 0.1}))
    scores = compare_datasets(
        truth, make_accumulated_source("since-init", forecast), [{"csi": {"thresholds": [0.1]}}]
    ).scores
    assert scores.value.item() == 1


def test_unlike_windows_meet_in_the_shortest_that_both_fill():
    forecast = make_accumulated_source("2h", make_run({2: 1, 4: 2, 6: 4}))
    assert read_values_by_lead(make_accumulated_source("3h", make_record({3: 10, 6: 20})), forecast) == {
        6: (7, 30)
    }


def test_leads_without_a_whole_window_are_dropped_and_listed():
    truth = make_accumulated_source("6h", make_record({0: 9, 3: 9, 6: 1}))
    result = compare_datasets(truth, make_accumulated_source("3h", make_run({0: 0, 3: 1, 6: 1})))
    assert result.scores[["lead_hours", "value"]].values.tolist() == [[6, 1]]
    assert "model has no whole window at the leads 0h, 3h" in [note.text for note in result.notes]


def test_a_window_that_a_source_cannot_fill_is_refused():
    with pytest.raises(InputError, match=r"values over 2h.*no whole window of 3h"):
        compare_datasets(HOURLY, make_accumulated_source("2h", make_run({2: 1, 4: 1})), window={"rain": "3h"})


@pytest.mark.parametrize("gap", [np.nan, 9.97e36])
def test_a_gap_in_one_step_is_a_gap_in_the_total(gap):
    truth = make_accumulated_source("1h", make_record({1: [1, 1], 2: [1, gap]}))
    scores = compare_datasets(truth, make_accumulated_source("2h", make_run({2: [3, 50]}))).scores
    assert scores.value.item() == 1


def test_an_absent_step_drops_the_windows_that_hold_it():
    truth = make_accumulated_source("1h", make_record({1: 1, 2: 1, 4: 1}))
    assert list(read_values_by_lead(truth, make_accumulated_source("2h", make_run({2: 0, 4: 0})))) == [2]


def test_a_lost_member_is_never_subtracted_from_another():
    totals = xr.concat([make_run({1: 10 * m, 2: 11 * m}) for m in (1, 2, 3)], "member")
    totals = totals.assign_coords(member=[1, 2, 3])
    files = [totals.isel(lead=[0]), totals.isel(lead=[1], member=[0, 2])]
    forecast = {"path": files, "accumulation": {"rain": "since-init"}}
    scores = compare_datasets(make_accumulated_source("1h", make_record({2: 0})), forecast).scores
    assert scores[["value", "members"]].values.tolist() == [[2, 2]]


NOWCAST = make_run({step / 6: 6.0 * step for step in range(1, 13)}, "mm/h")
RADAR = make_accumulated_source("10min", make_record({step / 6: 1 for step in range(-6, 13)}))


def test_rates_and_short_totals_are_summed_to_hourly_totals():
    actual = read_values_by_lead(RADAR, NOWCAST, window={"rain": "1h"}, leads=["1h to 2h every 1h"])
    assert actual == {1: (21, 6), 2: (57, 6)}


@pytest.mark.parametrize(("units", "expected"), [("mm", (78, 12)), ("mm/h", (39, 6))])
def test_rain_can_be_added_up_from_the_start(units, expected):
    assert (
        read_values_by_lead(RADAR, NOWCAST, window={"rain": "since-init"}, units={"rain": units})[2]
        == expected
    )


def test_totals_from_the_start_differ_between_runs_that_verify_together():
    runs = [make_run({1: 0, 2: 0}, init=f"2020-01-01 0{hour}:00") for hour in (0, 1)]
    scores = compare_datasets(
        HOURLY, make_accumulated_source("1h", xr.concat(runs, "init")), window={"rain": "since-init"}
    ).scores
    assert scores.value.tolist() == [(1 + 2) / 2, (3 + 5) / 2]


def test_finer_rates_in_the_truth_are_averaged():
    truth = make_record({0.25: 4, 0.5: 0, 0.75: 0, 1: 0}, "mm/h")
    assert read_values_by_lead(truth, make_accumulated_source("1h", make_run({1: 2}))) == {1: (2, 1)}


def test_means_over_unlike_windows_are_averaged_not_added():
    truth = make_accumulated_source("12h", make_record({12: 280, 24: 290}, "K"))
    assert read_values_by_lead(truth, make_accumulated_source("24h", make_run({24: 286}, "K"))) == {
        24: (286, 285)
    }


def test_means_since_the_start_give_means_of_each_step():
    forecast = make_accumulated_source("since-init", make_run({1: 100, 2: 200}, "W m-2"))
    assert read_values_by_lead(make_record({1: 0, 2: 0}, "W m-2"), forecast)[2] == (300, 0)


@pytest.mark.parametrize(
    ("truth", "forecast", "side"),
    [
        (make_record({6: 1, 12: 1}), make_accumulated_source("since-init", make_run({6: 1, 12: 2})), "truth"),
        (HOURLY, make_run({6: 1, 12: 2}), "model"),
        (make_accumulated_source("24h", make_record({24: 280}, "K")), make_run({24: 280}, "K"), "model"),
    ],
)
def test_a_window_that_is_needed_and_unknown_stops_the_run(truth, forecast, side):
    with pytest.raises(InputError, match=f"what time each value covers.*accumulation.*under {side}"):
        compare_datasets(truth, forecast)


def test_rain_that_never_falls_is_not_taken_for_amounts_of_each_step():
    steps = np.random.default_rng(0).gamma(1, size=(4, 30))
    truth = make_record(dict(enumerate(steps, 1)))
    assert compare_datasets(truth, make_run(dict(enumerate(steps, 1)))).scores.value.max() == 0
    with pytest.raises(InputError, match="like a running total"):
        compare_datasets(truth, make_run(dict(enumerate(steps.cumsum(axis=0), 1))))


def test_amounts_that_differ_as_their_time_steps_do_are_not_paired():
    hours = np.random.default_rng(0).gamma(1, size=(12, 30))
    truth = make_record(dict(enumerate(hours, 1)))
    assert compare_datasets(truth, make_run({6: hours[5], 12: hours[11]})).scores.value.max() == 0
    with pytest.raises(InputError, match="comes every 6h and the truth every 1h"):
        compare_datasets(truth, make_run({6: hours[:6].sum(axis=0), 12: hours[6:].sum(axis=0)}))


def make_ranged_field(window, by_hour, method="sum"):
    """A forecast field as a file with step ranges gives it."""
    truth = make_accumulated_source(window, make_record(dict.fromkeys(by_hour, 0)))
    return replace(
        pair_datasets(truth, make_accumulated_source(window, make_run(by_hour))).systems["model"],
        cell_method=method,
    )


def read_value_at(field, hours):
    cases = CaseIndex.from_product(field.inits, np.array([hours * 3600], "m8[s]"), field.levels)
    return pickle.loads(pickle.dumps(field.reader)).read(cases).to_dense().item()


@pytest.mark.parametrize(("window", "expected"), [(None, 2), ("12h", 9), ("since-init", 9)])
def test_of_two_ranges_that_end_together_the_fitting_one_is_used(window, expected):
    ranges = (make_ranged_field("12h", {12: 9}), make_ranged_field("1h", {12: 2}))
    (field,) = align_accumulations(
        [replace(ranges[0], accumulation_period=None, period_variants=ranges)], window
    )
    assert read_value_at(field, 12) == expected


def test_the_maximum_of_a_longer_window_is_the_largest_of_its_parts():
    (field,) = align_accumulations([make_ranged_field("1h", {1: 3, 2: 7, 3: 5}, "maximum")], "3h")
    assert read_value_at(field, 3) == 7


def test_a_maximum_is_not_paired_with_a_mean():
    with pytest.raises(InputError, match=r"is a mean over time, but .* a maximum"):
        align_accumulations(
            [make_ranged_field("1h", {1: 1}, "maximum"), make_ranged_field("1h", {1: 1}, "mean")], None
        )


def test_any_window_equals_the_sum_of_its_hours_however_it_is_stored():
    hours = np.random.default_rng(1).integers(0, 9, 24).astype(float)
    truth = make_accumulated_source("1h", make_record(dict(enumerate(hours, 1))))
    layouts = {
        "since-init": hours.cumsum(),
        "resets every 6h": hours.reshape(4, 6).cumsum(axis=1).ravel(),
        "1h": hours,
    }
    for window in (1, 5, 24):
        expected = {end: (hours[end - window : end].sum(),) * 2 for end in range(window, 25)}
        for name, values in layouts.items():
            forecast = make_accumulated_source(name, make_run(dict(enumerate(values, 1))))
            assert read_values_by_lead(truth, forecast, window={"rain": f"{window}h"}) == expected


@pytest.mark.parametrize("is_running_total", [True, False])
def test_a_running_total_is_noticed_with_only_two_leads(is_running_total):
    rain = np.random.default_rng(0).gamma(1, 2, (2, 8, 8))
    truth = builders.make_truth(rain, "mm").rename(t="rain")
    forecast = (
        truth.assign_coords(time=truth.indexes["time"] - builders.START)
        .rename(time="lead")
        .expand_dims(init=[builders.START])
    )
    if is_running_total:
        forecast["rain"] = forecast["rain"].copy(data=rain.cumsum(axis=0)[None])
        with pytest.raises(InputError, match="since-init"):
            builders.compute_score_table(truth, forecast, ["mae"])
    else:
        assert builders.compute_score_table(truth, forecast, ["mae"])["value"].tolist() == [0, 0]


def test_a_daily_mean_without_bounds_is_not_paired_with_instants():
    times = builders.START + np.arange(1, 9) * builders.DAY / 4
    truth = builders.make_truth(np.tile([280.0, 290, 280, 270], 2)[:, None, None]).assign_coords(time=times)
    forecast = (
        builders.make_forecast([280]).isel(lead=[0, 0]).assign_coords(lead=[builders.DAY, 2 * builders.DAY])
    )
    forecast["t"].attrs["cell_methods"] = "time: mean"
    with pytest.raises(InputError, match="is a mean over a time that it does not state"):
        builders.compute_score_table(truth, forecast, ["mae"])
    declared = {"path": forecast, "accumulation": {"t": "24h"}}
    assert builders.compute_score_table(truth, declared, ["mae"], window={"t": "24h"})["value"].tolist() == [
        0,
        0,
    ]


@pytest.mark.parametrize("units, millimetre", [("mm", 1), ("m", 1e-3)])
@pytest.mark.parametrize("start", [0, 700, 3000, 12000])
@pytest.mark.slow
def test_each_step_of_a_single_precision_counter_is_judged_as_it_was_measured(start, units, millimetre):
    tenths = np.random.default_rng(0).integers(0, 12, 200)
    totals = ((start + np.cumsum(tenths) / 10) * millimetre).astype("f4")
    counter = make_accumulated_source("since-init", make_record(dict(enumerate(totals)), units).astype("f4"))
    forecast = make_accumulated_source("1h", make_run(dict(enumerate(tenths[1:] / 10, 1))))
    metrics = [{"accuracy": {"thresholds": [0.00001, 0.1, 0.7, 1]}}]
    assert (compare_datasets(counter, forecast, metrics, units={"rain": "mm"}).scores.value == 1).all()
