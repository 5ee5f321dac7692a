"""Tracking of synthetic vortices in gridded forecasts."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import verify

START, HOURS = pd.Timestamp("2020-09-01"), np.arange(0, 49, 6)


def make_track(hemisphere, storm="A", lon=177.3):
    positions = {"lat": hemisphere * (14.2 + 0.07 * HOURS), "lon": lon + 0.19 * HOURS}
    times = START + pd.to_timedelta(HOURS, "h")
    return pd.DataFrame({"storm": storm, "time": times, **positions, "wind (m/s)": 40.0, "pressure": 970.0})


def make_fields(tracks, lat, lon, depths=40.0):
    """Return Gaussian lows of `depths` hPa on a sloping background, with a wind of 1 m/s for each hPa."""
    phi, amplitude = np.deg2rad(lat)[:, None], 0
    for track in tracks:
        centre_lat, centre_lon = (np.deg2rad(track[key].to_numpy())[:, None, None] for key in ("lat", "lon"))
        cosine = np.sin(phi) * np.sin(centre_lat)
        cosine = cosine + np.cos(phi) * np.cos(centre_lat) * np.cos(np.deg2rad(lon) - centre_lon)
        amplitude += np.reshape(depths, (-1, 1, 1)) * np.exp(
            -((6371 * np.arccos(cosine.clip(-1, 1)) / 200) ** 2)
        )
    dims = ("init", "lead", "lat", "lon")
    fields = {
        "msl": (dims, 100 * (1010 + phi - amplitude)[None], {"units": "Pa"}),
        "u10": (dims, 0.6 * amplitude[None], {"units": "m s-1"}),
        "v10": (dims, 0.8 * amplitude[None], {"units": "m s-1"}),
    }
    return xr.Dataset(fields, {"init": [START], "lead": pd.to_timedelta(HOURS, "h"), "lat": lat, "lon": lon})


def compute_scores(tmp_path, tracks, forecasts, **keys):
    pd.concat(tracks).to_csv(tmp_path / "best.csv", index=False)
    metrics = ["track_error", "intensity_bias", "pressure_bias"]
    result = verify.compare(
        truth=tmp_path / "best.csv", forecasts=forecasts, metrics=metrics, workers=1, **keys
    )
    return result.scores.set_index(["system", "metric"])["value"].sort_index()


@pytest.mark.parametrize("hemisphere", [1, -1])
@pytest.mark.parametrize(
    "lon", [np.arange(-180.0, 180), np.arange(170, 195, 0.5)], ids=["global", "regional"]
)
def test_a_vortex_is_followed_across_the_date_line(tmp_path, hemisphere, lon):
    spacing, track = lon[1] - lon[0], make_track(hemisphere)
    fields = make_fields([track], hemisphere * np.arange(5, 28, spacing), lon)
    values = compute_scores(tmp_path, [track], {"a": fields})["a"]
    assert values["detection_rate"].tolist() == [1] * len(HOURS)
    assert values["track_error"].max() < 0.1 * 111 * spacing
    assert values["intensity_bias"].between(-6, 0).all()
    assert values["pressure_bias"].between(-0.5, 6).all()


def test_a_lost_storm_stays_lost_even_if_its_last_lead_alone_is_scored(tmp_path):
    track, axes = make_track(1), (np.arange(5.0, 28), np.arange(170.0, 195))
    forecasts = {
        "a": make_fields([track], *axes, np.where(HOURS == 24, 0, 40)),
        "b": make_fields([track], *axes),
    }
    values = compute_scores(tmp_path, [track], forecasts, leads=["18h", "48h"])
    assert values["a", "detection_rate"].tolist() == [1, 0]
    assert values["b", "detection_rate"].tolist() == [1, 1]
    assert values["b", "track_error"].isna().tolist() == [False, True]


def test_members_are_tracked_separately_and_storms_outside_the_domain_do_not_count(tmp_path):
    track, axes = make_track(1), (np.arange(5.0, 28), np.arange(170.0, 195))
    members = [make_fields([track.assign(lat=track["lat"] + shift)], *axes) for shift in (-1, 1)]
    ensemble = xr.concat([*members, make_fields([track], *axes, 0)], "member")
    values = compute_scores(tmp_path, [track, make_track(-1, "B", lon=60)], {"a": ensemble})["a"]
    assert values["detection_rate"].tolist() == pytest.approx([2 / 3] * len(HOURS))
    assert values["track_error"].max() < 11


def test_a_dissipated_storm_does_not_take_over_its_neighbour(tmp_path):
    track, neighbour = make_track(1), make_track(1, "B", lon=180)
    fields = make_fields([neighbour], np.arange(5.0, 28), np.arange(170.0, 195))
    values = compute_scores(tmp_path, [track, neighbour], {"a": fields})["a"]
    assert values["detection_rate"].tolist() == [0.5] * len(HOURS)
    assert values["track_error"].max() < 11
