"""Scores of forecast tracks, against hand calculations and the values of a real hurricane."""

import gzip

import numpy as np
import pandas as pd
import pytest

import verify

KM_PER_DEGREE = 6371 * np.pi / 180
START = pd.Timestamp("2020-09-01")
DAY = pd.Timedelta(days=1)


def make_best_track(storm="A", lat=0.0, lon=178.0, winds=(40, 50, 80, 85), stage="TS"):
    """Return a storm that moves east by one degree each day."""
    days = np.arange(len(winds))
    columns = {"storm": storm, "time": START + days * DAY, "lat": lat, "lon": lon + days}
    return pd.DataFrame(columns | {"wind (kt)": winds, "pressure": 990.0, "stage": stage})


def make_forecast(best_track, north=0.0, east=0.0, wind=0.0, **labels):
    forecast = best_track.drop(columns="stage").assign(init=START, **labels)
    forecast[["lat", "lon", "wind (kt)"]] += [north, east, wind]
    return forecast


@pytest.fixture
def score(tmp_path):
    def compute_scores(truth, forecasts, metrics, **keys):
        for name, table in {"truth": truth, **forecasts}.items():
            table.to_csv(tmp_path / f"{name}.csv", index=False)
        paths = {name: tmp_path / f"{name}.csv" for name in forecasts}
        result = verify.compare(
            truth=tmp_path / "truth.csv", forecasts=paths, metrics=metrics, workers=1, **keys
        )
        return result.scores.set_index(["region", "lead_hours", "system", "metric"])["value"].sort_index()

    return compute_scores


def test_along_and_cross_track_errors_across_the_date_line(score):
    truth = make_best_track()
    forecasts = {"fast": make_forecast(truth, east=-359, wind=-5), "left": make_forecast(truth, north=2)}
    metrics = ["track_error", "along_track_bias", "cross_track_bias", "cross_track_error", "intensity_bias"]
    values = score(truth, forecasts, metrics)["all", 48]
    degrees = values / KM_PER_DEGREE
    assert degrees["fast"][metrics[:4]].tolist() == pytest.approx([1, 1, 0, 0], abs=1e-9)
    assert degrees["left"][metrics[:4]].tolist() == pytest.approx([2, 0, -2, 2], abs=1e-9)
    assert values["fast", "intensity_bias"] == pytest.approx(-5)


def test_a_lost_storm_lowers_detection_and_leaves_the_sample_of_all_systems(score):
    easy, hard = make_best_track("A"), make_best_track("B", lon=100)
    complete = pd.concat([make_forecast(easy, north=1), make_forecast(hard, north=5)])
    incomplete = pd.concat([make_forecast(easy, north=1), make_forecast(hard, north=5)[:2]])
    values = score(pd.concat([easy, hard]), {"a": complete, "b": incomplete}, ["track_error"])["all"]
    assert values[24, :, "track_error"].tolist() == pytest.approx([3 * KM_PER_DEGREE] * 2)
    assert values[48, :, "track_error"].tolist() == pytest.approx([KM_PER_DEGREE] * 2)
    assert values[48, :, "detection_rate"].tolist() == [1, 0.5]


def test_regions_follow_the_observed_position_and_tracks_match_by_position(score):
    truth = make_best_track(lat=10, lon=178.5)
    regions = ["west-pacific-basin", "east-pacific-basin"]
    values = score(truth, {"a": make_forecast(truth, north=1, storm="7")}, ["track_error"], regions=regions)
    errors = values[:, :, "a", "track_error"].dropna()
    assert list(errors.index) == [(regions[1], 48), (regions[1], 72), (regions[0], 0), (regions[0], 24)]
    assert errors.tolist() == pytest.approx([KM_PER_DEGREE] * 4)


def test_only_tropical_stages_count_by_default(score):
    truth = make_best_track(stage=["TS", "TS", "HU", "EX"])
    forecasts = {"a": make_forecast(truth)}
    assert score(truth, forecasts, ["track_error"])["all"].index.max()[0] == 48
    assert score(truth, forecasts, ["track_error"], cyclones={"stages": "all"})["all"].index.max()[0] == 72


def test_ensemble_scores(score):
    truth = make_best_track()
    members = [make_forecast(truth, north=x, wind=10 * x, member=f"m{x}") for x in (-1, 1, 3)]
    members.append(make_forecast(truth, member="lost")[:1])
    expected = {
        "track_error": KM_PER_DEGREE,
        "track_spread": 4 / 3 * KM_PER_DEGREE,
        "track_crps": (5 / 3 - 8 / 6) * KM_PER_DEGREE,
        "intensity_error": 10,
        "intensity_spread": 20,
        "intensity_crps": 50 / 3 - 80 / 6,
        "detection_rate": 0.75,
    }
    assert score(truth, {"a": pd.concat(members)}, list(expected))["all", 24, "a"].to_dict() == pytest.approx(
        expected
    )


def test_rapid_intensification_and_a_system_without_pressure(score):
    rapid, steady = make_best_track("A"), make_best_track("B", lon=100, winds=(40, 40, 40, 40))
    truth = pd.concat([rapid, steady])
    eager = make_forecast(pd.concat([rapid, rapid.assign(storm="B")])).assign(pressure=987)
    forecasts = {"eager": eager, "exact": make_forecast(truth).drop(columns="pressure")}
    values = score(truth, forecasts, ["ri_csi", "ri_pod", "ri_far", "ri_brier", "pressure_bias"])["all", 48]
    assert values["eager"][["ri_csi", "ri_pod", "ri_far", "ri_brier"]].tolist() == [0.5, 1, 0.5, 0.5]
    assert values["exact", "ri_csi"] == 1
    assert values["eager", "pressure_bias"] == -3
    assert np.isnan(values["exact", "pressure_bias"])


def test_winds_are_converted_to_the_units_of_the_truth(score):
    truth = make_best_track()
    forecast = make_forecast(truth, wind=4).rename(columns={"wind (kt)": "wind (m/s)"})
    forecast["wind (m/s)"] *= 1852 / 3600
    assert score(truth, {"a": forecast}, ["intensity_error"])[
        "all", 24, "a", "intensity_error"
    ] == pytest.approx(4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.rename(columns={"wind (kt)": "wind"}), "the wind has no units"),
        (lambda table: table.drop(columns="init"), "no initial times"),
        (lambda table: table.drop(columns="lat"), 'no column "lat"'),
        (lambda table: table.assign(lat=120), "impossible value 120"),
        (lambda table: table.assign(storm="Z", lat=50), "no track of a has the identifier"),
        (lambda table: pd.concat([table, table.assign(lat=3)]), "different values"),
    ],
)
def test_invalid_tables_are_refused(score, change, message):
    with pytest.raises(verify.InputError, match=rf"a\.csv.*{message}"):
        score(make_best_track(), {"a": change(make_forecast(make_best_track()))}, ["track_error"])


def test_field_metrics_cannot_share_a_recipe_with_cyclone_metrics(score):
    with pytest.raises(verify.InputError, match="separate recipe"):
        score(make_best_track(), {"a": make_forecast(make_best_track())}, ["track_error", "rmse"])


def test_a_southern_atcf_storm_keeps_its_identity_in_the_new_year(tmp_path):
    best = "SH, 05, 2020123100,, BEST, 0, 150S, 1795E, 50, 990, TS\r\n"
    best += "SH, 05, 2021010100,, BEST, 0, 160S, 1795W, 60, 980, TS\r\n"
    (tmp_path / "b.dat").write_text(best, "utf-8-sig")
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"SH, 05, 2020123100, 03, JTWC, 24, 170S, 1795W, 0, 0\n"))
    scores = verify.compare(
        truth=tmp_path / "b.dat", forecasts={"a": tmp_path / "a.gz"}, metrics="track_error", workers=1
    ).scores
    assert scores["value"].tolist() == pytest.approx([KM_PER_DEGREE, 1])


@pytest.mark.slow
def test_florence(real_data):
    deck = real_data / "cyclones/florence2018_all.dat"
    scores = verify.compare(
        truth=real_data / "cyclones/florence2018_best.dat",
        forecasts={name: {"path": deck, "select": {"technique": name}} for name in ("OFCL", "HWRF", "HMON")},
        metrics=["track_error", "intensity_error"],
        leads="48h",
        workers=1,
    ).scores.set_index("metric")
    assert scores.loc["track_error", "n_times"].tolist() == [59] * 3
    assert scores.loc["track_error", "value"].tolist() == pytest.approx([92.98, 96.39, 115.84], abs=0.005)
    assert scores.loc["intensity_error", "value"].tolist() == pytest.approx([18.14, 16.92, 18.17], abs=0.005)
    assert scores.loc["intensity_error", "units"].tolist() == ["kt"] * 3


def test_a_skipped_lead_time_is_not_a_lost_storm(score):
    first, second = make_best_track("A"), make_best_track("B", lon=100)
    forecast = pd.concat([make_forecast(first), make_forecast(second).drop(index=2)])
    assert score(pd.concat([first, second]), {"a": forecast}, ["detection_rate"]).tolist() == [1] * 4


@pytest.mark.slow
def test_stored_sums_follow_the_common_sample_when_a_system_is_added_and_removed(score, tmp_path):
    easy, hard = make_best_track("A"), make_best_track("B", lon=100)
    complete = pd.concat([make_forecast(easy, north=1), make_forecast(hard, north=5)])
    for forecasts, degrees in (
        ({"a": complete}, 3),
        ({"a": complete, "b": complete[:6]}, 1),
        ({"a": complete}, 3),
    ):
        values = score(pd.concat([easy, hard]), forecasts, ["track_error"], out=tmp_path / "out")
        assert values["all", 48, "a", "track_error"] == pytest.approx(degrees * KM_PER_DEGREE)


def test_studies_of_fields_are_refused(score):
    with pytest.raises(verify.InputError, match="studies: why: the key does not apply to cyclone tracks"):
        score(
            make_best_track(),
            {"a": make_forecast(make_best_track())},
            ["track_error"],
            baseline="a",
            studies={"why": {}},
        )


def test_tracks_in_netcdf(tmp_path):
    make_best_track().to_csv(tmp_path / "best.csv", index=False)
    forecast = make_forecast(make_best_track(), north=1, wind=2).rename(columns={"wind (kt)": "wind"})
    dataset = (
        forecast.assign(lead=forecast.pop("time") - START).set_index(["storm", "init", "lead"]).to_xarray()
    )
    dataset["wind"].attrs["units"] = "kt"
    dataset.to_netcdf(tmp_path / "a.nc")
    scores = verify.compare(
        truth=tmp_path / "best.csv",
        forecasts={"a": tmp_path / "a.nc"},
        metrics=["track_error", "intensity_error"],
        leads="48h",
        workers=1,
    ).scores
    assert scores["value"].tolist() == pytest.approx([KM_PER_DEGREE, 2, 1])


def test_a_tempest_run_without_tracks_has_lost_its_storms(tmp_path):
    make_best_track().to_csv(tmp_path / "best.csv", index=False)
    rows = [f"1 1 {178 + day} 1 99000 20 2020 9 {1 + day} 0\n" for day in range(2)]
    (tmp_path / "run_20200901.txt").write_text("start 2 2020 9 1 0\n" + "".join(rows))
    (tmp_path / "run_20200902.txt").touch()
    source = {"path": tmp_path / "run_*.txt", "filename": "run_{init:%Y%m%d}.txt"}
    scores = verify.compare(
        truth=tmp_path / "best.csv", forecasts={"a": source}, metrics="track_error", leads="24h", workers=1
    ).scores
    assert scores["value"].tolist() == pytest.approx([KM_PER_DEGREE, 0.5])


def test_a_deck_without_a_cyclone_metric_names_the_remedy(tmp_path):
    (tmp_path / "b.dat").write_text("AL, 06, 2018083006,   , BEST,   0, 128N,  169W,  20, 1008, LO\n")
    with pytest.raises(verify.InputError, match=r"b\.dat.*cyclone tracks.*track_error"):
        verify.compare(truth=tmp_path / "b.dat", forecasts={"a": tmp_path / "b.dat"})
