"""The cyclone walk-through and the ready recipe, run as they are written."""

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

ROOT = Path(__file__).parents[1]


def test_the_walkthrough(real_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("atcf").mkdir()
    shutil.copyfile(real_data / "cyclones/florence2018_all.dat", "atcf/aal062018.dat")
    shutil.copyfile(real_data / "cyclones/florence2018_best.dat", "atcf/bal062018.dat")
    page = (ROOT / "docs/tutorials/cyclones.md").read_text("utf-8")
    Path("hurricanes.yaml").write_text(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1], "utf-8")
    commands = re.findall(r"^wxverify ((?:check|run) .*)", page, re.MULTILINE)
    assert [run_cli(*shlex.split(command)) for command in commands] == [0, 0]
    scores = pd.read_csv("hurricanes/scores.csv").query("metric == 'track_error' and lead_hours == 48")
    assert scores["value"].round().tolist() == [93, 96, 116]
    assert len(list(Path("hurricanes/figures").glob("tracks-*.png"))) == 3


def test_the_ready_recipe(real_data, tmp_path):
    """In-fa's real ensemble tracks, against a synthetic stationary storm and a synthetic gridded forecast."""
    leads, init = pd.to_timedelta([0, 24], "h"), pd.Timestamp("2015-11-18")
    best_track = {"storm": "WP272015", "time": init + leads, "lat": 6, "lon": 156, "wind (kt)": 40}
    pd.DataFrame(best_track).to_csv(tmp_path / "IBTrACS.csv", index=False)
    for name in ("candidate", "operational"):
        (tmp_path / name).mkdir()
    shutil.copyfile(real_data / "cyclones/tropical_cyclone.bufr", tmp_path / "operational/tracks.bufr")
    fields = xr.Dataset(
        coords={"init": [init], "lead": leads, "lat": np.arange(15.0), "lon": np.arange(148.0, 165)}
    )
    pressure = 1010 - 20 * np.exp(-((fields.lat - 7) ** 2 + (fields.lon - 156) ** 2) / 4)
    fields["msl"] = pressure.broadcast_like(fields).assign_attrs(units="hPa")
    fields.to_netcdf(tmp_path / "candidate/run.nc")
    shutil.copyfile(ROOT / "recipes/cyclones.yaml", tmp_path / "recipe.yaml")
    scores = verify.run(tmp_path / "recipe.yaml", workers=1).scores
    scores = scores[scores["region"] == "west-pacific-basin"].set_index(["system", "metric"])
    assert scores.loc[("candidate", "track_error"), "value"] == pytest.approx(111.2, abs=1)
    assert scores.loc[("operational", "track_crps"), "members"] == 52
    assert (
        0
        < scores.loc[("operational", "track_crps"), "value"]
        < scores.loc[("operational", "track_error"), "value"]
    )
