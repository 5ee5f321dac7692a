"""The walk-through of docs/tutorials/objects.md with the unmodified ready recipe, and its case maps."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from builders import run_cli

import scorecards
import verify

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]


def test_the_walkthrough(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/tutorials/objects.md").read_text("utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    shutil.copy(ROOT / "recipes/storm_cells.yaml", tmp_path)
    assert run_cli(*shlex.split(re.search(r"^wxverify (.*)", page, re.MULTILINE)[1])) == 0
    scores = (
        pd.read_csv("storms/scores.csv")
        .query("lead_hours == 0.5")
        .groupby(["metric", "system"])["value"]
        .max()
    )
    for metric in ("cell_decay_csi", "cell_initiation_csi"):
        assert scores[metric, "reference"] == 0 < scores[metric, "model"]
    for suffix in ("objects", "probability"):
        assert list(Path("storms/figures").glob(f"case-*-{suffix}.png"))


@pytest.mark.parametrize(
    "metric", [{"object_csi": {"thresholds": [20]}}, "cell_csi"], ids=["objects", "cells"]
)
def test_a_saved_case_classifies_its_objects(metric, tmp_path):
    axis, step, init = np.arange(160.0), np.timedelta64(600, "s"), np.datetime64("2020-06-01", "ns")
    grid = {name: (name, axis, {"units": "km"}) for name in ("y", "x")}

    def make_rain(*centres):
        return sum(40.0 * (np.hypot(axis[:, None] - y, axis - x) < 6) for y, x in centres)

    observed, members = (
        make_rain((40, 40), (120, 40), (8, 120)),
        [make_rain((42, 40), (120, 120)), 0 * make_rain((0, 0))],
    )
    truth = xr.DataArray([observed] * 2, {"time": [init, init + step], **grid}, attrs={"units": "mm/h"})
    coords = {"init": [init], "lead": [step], "member": [0, 1], **grid}
    model = xr.DataArray([[members]], coords, list(coords), attrs={"units": "mm/h"})
    verify.compare(
        truth=truth.to_dataset(name="rain"),
        forecasts={"model": model.to_dataset(name="rain")},
        metrics=[metric, {"csi": {"thresholds": [20]}}],
        figures={"cases": ["heaviest"]},
        out=tmp_path,
    )
    case = xr.load_dataset(next(tmp_path.glob("cases/*.nc"))).isel(lead_position=0, source=1)
    points = [160 * y + x for y, x in ((40, 40), (120, 40), (8, 120), (120, 120))]
    assert case["observed_objects"][points].values.tolist() == [1, 2, 3, 0]
    assert case["forecast_objects"][points].values.tolist() == [1, 0, 0, 2]
    assert case["probability"][points].values.tolist() == [0.5, 0, 0, 0.5]


def test_the_maps_draw_a_dataset_on_given_axes():
    from matplotlib.figure import Figure

    codes = xr.DataArray(np.pad([[1, 0, 2]], 2), {"y": np.arange(5.0), "x": np.arange(7.0)})
    figure = Figure()
    left, right = figure.subplots(1, 2)
    scorecards.plot_objects(xr.Dataset({"observed_objects": codes, "forecast_objects": codes}), ax=left)
    scorecards.plot_exceedance_probability(xr.Dataset({"probability": codes / 2}), ax=right)
    assert (len(left.collections), len(right.collections)) == (2, 0)
    assert np.unique(right.images[0].get_array()).tolist() == [0, 0.5, 1]
