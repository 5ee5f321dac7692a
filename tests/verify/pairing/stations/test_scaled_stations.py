"""A station that reports light winds in other units."""

import numpy as np
import pandas as pd
import pytest

import verify


@pytest.mark.parametrize(
    ("factor", "forecast_factor", "expected_units"),
    [(1.944, 1, ["knot"]), (3.6, 1, ["km/h"]), (1.944, 1.944, []), (1.3, 1, [])],
)
def test_a_note_names_the_station_unless_a_system_agrees(tmp_path, factor, forecast_factor, expected_units):
    time, index = np.indices((16, 9)).reshape(2, -1)
    times = pd.date_range("2020-01-01", periods=16, freq="3h")[time]
    table = pd.DataFrame({"station": index, "time": times, "lat": 50 + index / 9, "lon": 8})
    for name, scale in (("truth", factor), ("new", forecast_factor)):
        speeds = (3 + np.sin(time) + index / 20) * np.where(index == 4, scale, 1)
        table.assign(**{"wind_speed (m/s)": speeds}).to_csv(tmp_path / f"{name}.csv", index=False)
    forecasts = {"new": {"path": tmp_path / "new.csv", "lead": "3h"}}
    result = verify.compare(truth=tmp_path / "truth.csv", forecasts=forecasts, metrics="mae", workers=1)
    notes = [note.fields for note in result.notes if note.code == "scaled_stations"]
    assert [(note["stations"], note["units"]) for note in notes] == [("4", units) for units in expected_units]
    assert not result.rejections
