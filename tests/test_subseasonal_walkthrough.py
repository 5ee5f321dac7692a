"""The subseasonal walk-through, run as it is written, and a seasonal run on real data."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from builders import run_cli

import verify

pytestmark = pytest.mark.slow

PAGE = Path(__file__).parents[1] / "docs/methods/subseasonal.md"


def test_the_walkthrough(real_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for directory, pattern in {"obs": "imd_rain_*", "aifs": "aifs_tp_*", "ifs": "ifs_*"}.items():
        Path(directory).mkdir()
        for path in (real_data / "ROMP").glob(pattern):
            shutil.copyfile(path, Path(directory, path.name.rpartition("_")[2]))
    text = PAGE.read_text("utf-8").partition("## Walk-through")[2]
    Path("weeks.yaml").write_text(re.search(r"```yaml\n(.*?)```", text, re.DOTALL)[1], "utf-8")
    assert run_cli(*shlex.split(re.search(r"^wxverify (.*)", text, re.MULTILINE)[1])) == 0
    scores = pd.read_csv("weeks/scores.csv").set_index(["metric", "system"]).sort_index(kind="stable")
    rows = re.findall(r"^\| `(\w+)` \| (\w+) \| (.*) \|$", text, re.MULTILINE)
    assert len(rows) == 8
    for metric, system, cells in rows:
        expected = [float(cell) for cell in cells.split("|")]
        assert scores.loc[(metric, system), "value"].tolist() == pytest.approx(expected, abs=0.005)

    forecast = xr.load_dataset("ifs/2015.nc").tp.sel(day=range(8, 15)).mean("number")
    observed = xr.load_dataset("obs/2015.nc").RAINFALL.sel(TIME=forecast.time + forecast.day.astype("m8[D]"))
    errors = (forecast - observed).sum("day", skipna=False)
    rmse = np.sqrt((errors**2).weighted(np.cos(np.deg2rad(errors.lat))).mean().item())
    assert scores.loc[("rmse", "IFS"), "value"].iloc[0] == pytest.approx(rmse, rel=1e-5)


def test_seas5_without_the_bias_of_the_other_years(real_data):
    truth, forecast = (real_data / f"CSTools/{name}_tas_med.nc" for name in ("era5", "seas5"))
    scores = verify.compare(
        truth=truth,
        forecasts={"SEAS5": forecast},
        model_climatology={"SEAS5": {"remove_bias": True}},
        metrics=["rmse"],
    ).scores
    mean = xr.load_dataset(forecast).tas.mean("member")
    errors = mean - xr.load_dataset(truth).tas.sel(time=mean.valid_time)
    corrected = errors - (errors.sum("init") - errors) / 5
    expected = np.sqrt((corrected**2).weighted(np.cos(np.deg2rad(errors.lat))).mean(["init", "lat", "lon"]))
    assert scores.value.tolist() == pytest.approx(expected.values, rel=1e-4)
