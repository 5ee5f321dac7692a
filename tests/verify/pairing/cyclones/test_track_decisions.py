"""Verdicts, gates and maps of cyclone forecasts."""

import numpy as np
import pandas as pd
import pytest

import verify
from verify.reporting.track_sections import split_distant_storms

STORM_COUNT, DAY = 12, pd.Timedelta(days=1)


def make_tracks():
    """Return the best track and exact forecasts of storms that last three days, a week apart."""
    storm, day = np.indices((STORM_COUNT, 3)).reshape(2, -1)
    inits = pd.Timestamp("2020-07-01") + 7 * storm * DAY
    columns = {"storm": storm, "time": inits + day * DAY, "lat": 11.3 + 0.7 * storm, "lon": 131.7 - day}
    truth = pd.DataFrame(columns | {"wind (kt)": 35.0 + storm})
    return truth, truth.assign(init=inits)


def compare_tracks(directory, truth, forecasts, **keys):
    for name, table in {"truth": truth, **forecasts}.items():
        table.to_csv(directory / f"{name}.csv", index=False)
    paths = {name: directory / f"{name}.csv" for name in forecasts}
    return verify.compare(truth=directory / "truth.csv", forecasts=paths, workers=1, **keys)


def test_forecasts_on_the_best_track_have_no_error_and_tie(tmp_path):
    truth, exact = make_tracks()
    ensemble = pd.concat(exact.assign(member=member) for member in range(3))
    ensemble["wind (m/s)"] = ensemble.pop("wind (kt)") * 1852 / 3600
    metrics = ["track_error", "along_track_bias", "track_spread", "intensity_error"]
    result = compare_tracks(tmp_path, truth, {"new": ensemble, "old": exact}, baseline="old", metrics=metrics)
    rows = result.scores.query("system == 'new' and metric != 'detection_rate'")
    assert (rows["value"] == 0).all()
    assert not rows["verdict"].isin(["better", "worse"]).any()


@pytest.mark.parametrize(("loser", "expected_missing"), [("new", 1 / STORM_COUNT), ("old", 0)])
def test_a_gate_counts_the_storms_that_its_system_loses(tmp_path, loser, expected_missing):
    truth, exact = make_tracks()
    forecasts = {"new": exact.assign(lat=exact["lat"] + 1), "old": exact.assign(lat=exact["lat"] + 2)}
    forecasts[loser] = forecasts[loser][:-1]
    gates = [{"metrics": "track_error", "leads": ["24h", "48h"]}]
    result = compare_tracks(tmp_path, truth, forecasts, baseline="old", metrics=["track_error"], gates=gates)
    assert result.gates["missing"].tolist() == pytest.approx([0, expected_missing])
    assert result.gates["rule"].dropna().tolist() == (["max_missing"] if expected_missing else [])
    assert all("with 8.33% of the storms lost" in failure for failure in result.failures)


def test_distant_storms_have_separate_maps():
    observed = pd.DataFrame({"source": "truth", "storm": range(4), "lat": 15, "lon": [175, -50, -175, 60]})
    tracks = pd.concat([observed, observed[:3].assign(source="new")], ignore_index=True)
    assert [set(rows["storm"]) for rows in split_distant_storms(tracks, ["new"])] == [{0, 2}, {1}]
