"""Writes the store fixture of the current format from synthetic fields.

Run it as `python tests/stores/make_store.py`. The fixture of a released format is never regenerated.
"""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import verify
from verify.store.manifest import FORMAT_VERSION, MANIFEST_FILENAME

RECIPE = """
truth: truth.nc
forecasts: {new: new.nc, old: old.nc}
baseline: old
metrics: [rmse, bias, {csi: {thresholds: [1]}}]
"""
TIMES = pd.date_range("2020-01-01", periods=13)
SPACE = {axis: (axis, [0.0, 1.0], {"units": "km"}) for axis in "yx"}


def write_inputs(directory):
    """The truth is [0, 0, 2, 2]. On day n of 12, "new" is n / 10 too warm and "old" n / 5."""
    truth, days = np.array([[0.0, 0.0], [2.0, 2.0]]), np.arange(1, 13)[:, None, None, None]
    field = (("time", "y", "x"), np.broadcast_to(truth, (13, 2, 2)), {"units": "K"})
    xr.Dataset({"t": field}, {"time": TIMES} | SPACE).to_netcdf(directory / "truth.nc")
    coords = {"init": TIMES[:12], "lead": [pd.Timedelta(days=1)]} | SPACE
    for name, errors in {"new": days / 10, "old": days / 5}.items():
        xr.Dataset({"t": (list(coords), truth + errors, {"units": "K"})}, coords).to_netcdf(
            directory / f"{name}.nc"
        )
    (directory / "recipe.yaml").write_text(RECIPE)


store = Path(__file__).with_name(f"format-{FORMAT_VERSION}")
shutil.rmtree(store, ignore_errors=True)
with tempfile.TemporaryDirectory() as temporary_directory:
    write_inputs(Path(temporary_directory))
    for shard in ("1/2", "2/2"):
        verify.run_shard(Path(temporary_directory, "recipe.yaml"), store, shard)
    manifest = store / "sums" / MANIFEST_FILENAME
    content = json.loads(manifest.read_text("utf-8").replace(f"{temporary_directory}/", ""))
    manifest.write_text(json.dumps(content, indent=1, ensure_ascii=False) + "\n", "utf-8")
for lock in store.glob("sums/*.lock"):
    lock.unlink()
