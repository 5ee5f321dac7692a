"""A small synthetic archive on disk, and functions that instrument and compare runs of it."""

import os
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from builders import make_archive

import verify
from verify.sources.segments import FileSegment

ROOT = Path(__file__).parents[2]
WXVERIFY = [sys.executable, "-m", "verify"]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT)}
RECIPE_KEYS = {
    "truth": "truth.nc",
    "forecasts": {"new": "new.nc", "old": "old.nc"},
    "baseline": "old",
    "regions": ["global", "n.hem"],
    "metrics": ["rmse", "crps", {"csi": {"thresholds": [270]}}],
}
CASE_COUNT = 12 * 3 * 2
# With this memory limit, each block holds a single case.
TINY_MEMORY = "15kB"


def write_recipe(directory, **config):
    (directory / "recipe.yaml").write_text(yaml.safe_dump(RECIPE_KEYS | config, sort_keys=False))
    return directory / "recipe.yaml"


def write_archive(directory, gaps=True):
    truth, forecasts = make_archive()
    if gaps:
        forecasts["new"]["t"].values[3, 1, :, 0, 4:] = np.nan
    for name, dataset in {"truth": truth, **forecasts}.items():
        dataset.to_netcdf(directory / f"{name}.nc")
    return write_recipe(directory)


def assert_equals_fresh_run(scores, recipe):
    expected = verify.run(recipe, workers=1).scores
    assert expected.p_value.notna().any() or expected.system.nunique() == 1
    pd.testing.assert_frame_equal(scores, expected, rtol=1e-12, atol=0)


def count_reads(monkeypatch, before=lambda segment: None):
    """Return a Counter of the cases read from each file stem. `before` is called ahead of each read."""
    counts, original_read = Counter(), FileSegment.read

    def read_and_count(segment, positions):
        before(segment)
        values = original_read(segment, positions)
        counts.update([Path(segment.origin.label).stem] * len(positions["init"]))
        return values

    monkeypatch.setattr(FileSegment, "read", read_and_count)
    return counts
