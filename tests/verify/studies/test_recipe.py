"""All studies in one run: on rain for which the new model is poor in the south-west, and on the demo."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from builders import DAY, START, run_cli

from verify.cli.demos import medium_range

READY_RECIPE = Path(__file__).parents[3] / "recipes/studies.yaml"
RECIPE = """\
truth: truth.nc
forecasts:
  new: new.nc
  old: old.nc
  mix: {blend: [new, old], weights: optimal}
  both: {pool: [new, old]}
baseline: old
variables: [rain]
regions:
  - all
  - north: {lat: [50, 90]}
  - south: {lat: [0, 49.99]}
  - west: {lon: [-30, 9.99]}
  - east: {lon: [10, 60]}
strata: [season]
metrics:
  - rmse
  - crps
  - csi: {thresholds: [1, 4]}

studies:
  blending:
  why:
  robustness: {metrics: [rmse, csi]}
  groups:
    by: {zone: [north, south], side: [west, east]}
    metrics: [rmse]
    gate: true
  dropped_modes:
  experts: {cases: 4, systems: [new, old]}
  model_card:
    intended_use: An example of the studies.
    training_period: [2010, 2019]
"""
INITS, LEADS, MEMBERS = 80, 2, 3


def write_rain(directory):
    rng = np.random.default_rng(0)
    grid = {"lat": np.arange(42.5, 58), "lon": np.arange(2.5, 18)}
    times = pd.date_range(START, periods=INITS + LEADS)
    weather = rng.standard_normal((len(times), 16, 16))
    steps = np.arange(1, LEADS + 1)
    coords = {"init": times[:INITS], "lead": steps * DAY, "member": np.arange(MEMBERS), **grid}

    def write(name, values, coords):
        rain = 3 * np.maximum(values, 0).astype("f4") ** 2
        xr.Dataset({"rain": (list(coords), rain, {"units": "mm"})}, coords).to_netcdf(
            directory / f"{name}.nc"
        )

    write("truth", weather, {"time": times, **grid})
    south_west = (grid["lat"] < 50)[:, None] & (grid["lon"] < 10)
    for name, size in {"new": np.where(south_west, 0.4, 0.2), "old": 0.3}.items():
        errors = rng.standard_normal((INITS, LEADS, MEMBERS, 16, 16)) * steps[:, None, None, None] ** 0.5
        write(name, weather[np.arange(INITS)[:, None] + steps, None] + size * errors, coords)


@pytest.mark.slow
def test_the_recipe_gives_every_study_and_fails_its_gate(tmp_path, capsys):
    write_rain(tmp_path)
    out = tmp_path / "out"
    (tmp_path / "recipe.yaml").write_text(RECIPE, "utf-8")
    assert run_cli("run", tmp_path / "recipe.yaml", "--out", out) == 3
    assert "south & west is served worst" in capsys.readouterr().err
    tables = {path.stem for path in out.glob("tables/*")}
    assert {"blend_gains", "error_parts", "error_sources", "flips", "disparity"} <= tables
    assert {"dropped-modes", "checklist"} <= tables
    assert (out / "blinded/study.html").exists()
    assert "south \\& west" in (out / "model-card.md").read_text("utf-8")
    for figure in ("blending", "error-parts", "error-sources", "specifications", "groups"):
        assert list(out.glob(f"figures/{figure}-*.png"))
    assert "Who is served worst" in (out / "report.html").read_text("utf-8")


@pytest.mark.slow
def test_the_ready_recipe_runs_on_the_demo_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    medium_range.write_demo(Path("wxverify-demo"))
    Path("recipes").mkdir()
    assert run_cli("run", shutil.copy(READY_RECIPE, "recipes"), "--out", "studies") == 0
    tables = {path.stem for path in Path("studies/tables").iterdir()}
    assert {"blend_gains", "error_parts", "flips", "disparity", "dropped-modes", "checklist"} <= tables
    assert Path("studies/blinded/study.html").exists()


@pytest.mark.slow
def test_no_study_is_imported_until_it_is_asked_for():
    code = "import sys, verify.api; print(*(name for name in sys.modules if 'verify.studies.' in name))"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert printed.split() == []
