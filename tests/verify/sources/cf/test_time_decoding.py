"""`shift` moves valid times, and preserves a configured `lead`."""

import numpy as np
import pandas as pd
import pytest
from builders import START
from grib_files import make_message
from timelines import compare_datasets, make_record

MINUTE = pd.Timedelta(minutes=1)


def write_forecast(directory, file_format):
    """Write the value 7 with a timestamp 5 minutes after START, and return the path."""
    path = directory / f"forecast.{file_format}"
    if file_format == "nc":
        make_record({1 / 12: 7}, "K", "t2m").to_netcdf(path)
    elif file_format == "csv":
        path.write_text("time,lat,lon,t2m\n2020-01-01T00:05,0,0,7\n")
    else:
        path.write_bytes(make_message(np.full((2, 2), 7), lat=[1, 0], shortName="2t", dataTime=5))
    return path


@pytest.mark.parametrize("file_format", ["nc", "csv", "grib"])
@pytest.mark.slow
def test_configured_lead_is_preserved_when_valid_times_are_shifted(tmp_path, file_format):
    truth = make_record({1 / 12: 1, 2 / 12: 5, 3 / 12: 20}, "K", "t2m")
    if file_format != "nc":
        truth.to_dataframe().to_csv(tmp_path / "truth.csv")
        truth = tmp_path / "truth.csv"
    forecast = {"path": write_forecast(tmp_path, file_format), "lead": "5min", "shift": "5min"}
    scores = compare_datasets(truth, forecast, period=[str(START + 5 * MINUTE)] * 2).scores
    assert scores.lead_hours.item() == pytest.approx(5 / 60, abs=1e-4)
    assert scores.value.item() == pytest.approx(2)
