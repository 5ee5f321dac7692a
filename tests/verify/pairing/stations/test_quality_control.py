"""Quality control of a synthetic network of nine stations, and of the real harp data with planted errors."""

import numpy as np
import pandas as pd
import pytest

import verify
from verify.core.errors import InputError

TIMES = pd.date_range("2020-01-01", periods=16, freq="3h")


def make_reports():
    """Row 9 * time index + station index; a diurnal cycle of ±5 °C around 15 °C."""
    table = pd.MultiIndex.from_product([TIMES, range(9)], names=["time", "index"]).to_frame(index=False)
    index = table.pop("index")
    return table.assign(
        station="S" + index.astype(str),
        lat=50 + index // 3 / 4,
        lon=8 + index % 3 / 4,
        t2m=(15 + 5 * np.sin(table.time.dt.hour * np.pi / 12) + index / 10).round(2),
    )


def score_reports(directory, reports, forecasts=None, truth_keys=None, **config):
    """Score `forecasts`, by default the clean reports plus 1 °C, and return the MAE and the rejections."""
    reports.to_csv(directory / "truth.csv", index=False)
    sources = {}
    for name, table in (forecasts or {"new": make_reports().eval("t2m = t2m + 1")}).items():
        table.to_csv(directory / f"{name}.csv", index=False)
        sources[name] = {"path": directory / f"{name}.csv", "lead": "3h", "units": {"t2m": "degC"}}
    truth = {"path": directory / "truth.csv", "units": {"t2m": "degC"}, **(truth_keys or {})}
    result = verify.compare(
        truth=truth, forecasts=sources, variables="t2m", metrics="mae", workers=1, **config
    )
    reasons = [(record.reason, name) for record in result.rejections for name in record.stations]
    return result, pd.Series(reasons, dtype=object).value_counts().to_dict()


def add_error(table, rows, error):
    table.loc[rows, "t2m"] += error
    return table


def test_spike_is_rejected_and_counted_on_the_card(tmp_path):
    result, rejected = score_reports(tmp_path, add_error(make_reports(), 40, 12))
    assert rejected == {("departure", "S4"): 1}
    assert result.scores[["value", "coverage"]].iloc[0].tolist() == pytest.approx([1, 143 / 144])
    assert "Quality control rejected 1 station report." in result.remarks


def test_checks_can_be_disabled(tmp_path):
    result, rejected = score_reports(tmp_path, add_error(make_reports(), 40, 12), quality_control=False)
    assert (rejected, result.scores["value"].item()) == ({}, pytest.approx((143 + 11) / 144))


@pytest.mark.parametrize("names", [("a", "b"), ("b", "a")])
def test_report_that_one_system_supports_is_kept(tmp_path, names):
    reports = add_error(make_reports(), 40, 12)
    assert score_reports(tmp_path, reports, dict(zip(names, (reports, make_reports()), strict=True)))[1] == {}


@pytest.mark.parametrize("rows", [[40], list(range(36, 45))])
def test_forecast_bust_is_scored(tmp_path, rows):
    result, rejected = score_reports(tmp_path, make_reports(), {"new": add_error(make_reports(), rows, 25)})
    assert (rejected, result.scores["value"].item()) == ({}, pytest.approx(25 * len(rows) / 144))


@pytest.mark.parametrize("rows", [[31, 40, 49], list(range(36, 45))], ids=["persistent", "widespread"])
def test_real_extreme_that_the_forecast_misses_is_kept(tmp_path, rows):
    assert score_reports(tmp_path, add_error(make_reports(), rows, -14))[1] == {}


def test_persistence_does_not_repeat_a_rejected_report(tmp_path):
    reports = add_error(make_reports(), 40, 12)
    actual = score_reports(tmp_path, reports, baseline="persistence")[0]
    expected = score_reports(tmp_path, reports.drop(40), baseline="persistence")[0]
    assert actual.scores["value"].tolist() == pytest.approx(expected.scores["value"].tolist())


@pytest.mark.parametrize(("scale", "shift", "units"), [(1.8, 32, "degF"), (1, 273.15, "K")])
def test_station_in_other_units_is_rejected(tmp_path, scale, shift, units):
    reports = make_reports()
    reports.loc[4::9, "t2m"] = reports.t2m * scale + shift
    result, rejected = score_reports(tmp_path, reports)
    assert result.scores["value"].item() == pytest.approx(1)
    # Six of the values in °F also exceed the physical limit of 62 °C.
    expected = (
        {("wrong_units", "S4"): 10, ("physical_limits", "S4"): 6}
        if units == "degF"
        else {("wrong_units", "S4"): 16}
    )
    assert rejected == expected
    assert result.rejections[-1].detail == f"the values fit {units}"


@pytest.mark.parametrize(("count", "expected"), [(10, {("stuck_value", "S4"): 10}), (7, {})])
def test_stuck_sensor_is_rejected(tmp_path, count, expected):
    reports = make_reports()
    reports.loc[reports.index[13::9][:count], "t2m"] = 14.0
    assert score_reports(tmp_path, reports)[1] == expected


def test_constant_network_is_not_stuck(tmp_path):
    assert score_reports(tmp_path, make_reports().assign(t2m=14.0))[1] == {}


def test_blocklist_includes_the_whole_last_day(tmp_path):
    (path := tmp_path / "blocked.csv").write_text(
        "Station;Start;End;Variable\ns1;2020-01-01T12:00;2020-01-01;\nS2;;;2t\nS3;;;rain\nS99;;;\n"
    )
    result, rejected = score_reports(tmp_path, make_reports(), quality_control={"blocklist": path})
    assert rejected == {("blocklist", "S1"): 4, ("blocklist", "S2"): 16}
    assert result.scores["coverage"].item() == pytest.approx(124 / 144)
    assert {"unknown_blocked_stations", "unknown_blocked_variables"} <= {note.code for note in result.notes}


def test_blocklist_with_an_ambiguous_date_is_refused(tmp_path):
    with pytest.raises(InputError, match=r'station S1: "01/02/2020" is not a time'):
        score_reports(
            tmp_path, make_reports(), quality_control={"blocklist": [{"station": "S1", "end": "01/02/2020"}]}
        )


@pytest.mark.parametrize("rule", [{"accept": [0, ""]}, {"reject": 9}])
def test_flagged_report_is_rejected(tmp_path, rule):
    reports = add_error(make_reports(), 40, 3).assign(qc=0.0)
    reports.loc[[40, 41], "qc"] = 9, np.nan
    result, rejected = score_reports(tmp_path, reports, truth_keys={"flags": {"qc": rule}})
    assert rejected == {("flagged", "S4"): 1}
    assert result.scores[["value", "coverage"]].iloc[0].tolist() == pytest.approx([1, 143 / 144])


@pytest.mark.parametrize("corrections", ["last", "version"])
def test_correction_replaces_the_earlier_report(tmp_path, corrections):
    parts = [add_error(make_reports(), 40, 3).assign(version=9), make_reports().loc[[40]].assign(version=10)]
    reports = pd.concat(parts if corrections == "last" else parts[::-1])
    result, rejected = score_reports(tmp_path, reports, truth_keys={"corrections": corrections})
    assert rejected == {("superseded", "S4"): 1}
    assert result.scores[["value", "coverage"]].iloc[0].tolist() == pytest.approx([1, 1])


def test_variables_are_assigned_to_truths(tmp_path):
    make_reports().assign(msl=1000.0).to_csv(truth := tmp_path / "truth.csv", index=False)
    make_reports().assign(msl=1002.0).to_csv(forecast := tmp_path / "new.csv", index=False)
    config = {"forecasts": {"new": {"path": forecast, "lead": "3h"}}, "metrics": "bias", "workers": 1}
    truths = {"a": {"path": truth, "variables": "msl"}, "b": {"path": truth, "variables": "t2m"}}
    scores = verify.compare(truths=truths, **config).scores
    assert scores[["variable", "truth", "value"]].to_numpy().tolist() == [["msl", "a", 2], ["t2m", "b", 0]]
    with pytest.raises(InputError, match='no truth that has "t2m" lists it'):
        verify.compare(truths={"a": truths["a"]}, variables=["msl", "t2m"], **config)


@pytest.mark.slow
def test_planted_errors_in_the_harp_data_are_rejected_and_a_bust_is_scored(real_data, tmp_path):
    reports = pd.read_csv(real_data / "harpData/synop_obs.csv.gz").query("TT != -99")
    forecast = pd.read_csv(real_data / "harpData/MEPS_prod_det.csv.gz").query("parameter == 'T2m'")
    reports = reports[reports.SID.isin(forecast.SID)].reset_index(drop=True)
    scored = reports.index[reports.validdate.isin(forecast.validdate)]
    generator = np.random.default_rng(0)
    planted = generator.choice(scored, 400, replace=False)
    reports.loc[planted, "TT"] += generator.choice([-1, 1], 400) * generator.uniform(10, 30, 400)
    reports.to_csv(tmp_path / "truth.csv", index=False)
    forecast.loc[forecast.fcdate == "2019-02-17T12:00", "MEPS_prod_det"] += 10
    forecast.to_csv(tmp_path / "meps.csv", index=False)
    truth = {"path": tmp_path / "truth.csv", "rename": {"TT": "T2m"}}
    result = verify.compare(
        truth=truth, forecasts={"meps": tmp_path / "meps.csv"}, variables="T2m", metrics="bias", workers=1
    )
    rejected = {
        key for record in result.rejections for key in zip(record.stations, record.times, strict=True)
    }
    seconds = reports.validdate.to_numpy(str).astype("M8[s]").astype(int)
    is_rejected = pd.Series([key in rejected for key in zip(reports.SID.astype(str), seconds, strict=True)])
    assert is_rejected[planted].mean() >= 0.95
    assert is_rejected[scored.difference(planted)].mean() < 0.002
    clean = forecast.merge(reports.drop(planted), on=["SID", "validdate"]).eval("error = MEPS_prod_det - TT")
    assert result.scores["value"].tolist() == pytest.approx(
        clean.groupby("leadtime").error.mean().tolist(), abs=0.03
    )


def test_isolated_errors_that_fit_another_unit_are_departures(tmp_path):
    reports = pd.concat(
        [
            make_reports()
            .eval("t2m = t2m - 15")
            .assign(time=lambda rows, days=days: rows.time + pd.Timedelta(days=days))
            for days in (0, 5, 10)
        ],
        ignore_index=True,
    )
    forecast = reports.copy()
    assert score_reports(tmp_path, add_error(reports, [40, 184, 328], 32), {"new": forecast})[1] == {
        ("departure", "S4"): 3
    }


@pytest.mark.slow
def test_rerun_follows_the_blocklist_and_the_checks(tmp_path):
    reports, blocklist = add_error(make_reports(), 40, 12), {"departures": False, "blocklist": ["S4"]}
    for config, expected in ((False, 154 / 144), (True, 1), (False, 154 / 144), (blocklist, 1)):
        result, _ = score_reports(tmp_path, reports, quality_control=config, out=tmp_path / "out")
        assert result.scores["value"].item() == pytest.approx(expected)
