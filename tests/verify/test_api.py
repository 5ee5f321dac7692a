"""The public namespace, and the Python values that `verify.compare` accepts."""

import datetime
import subprocess
import sys
from importlib import metadata, resources
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from builders import make_archive

import verify
from verify.api import OUTPUT_MODULES, SCORING_MODULES
from verify.recipe.python_values import convert_python_values

DAY = datetime.timedelta(days=1)


def test_the_namespace_lists_every_public_name():
    assert {*verify.__all__, "__version__"} <= set(dir(verify))
    assert all(getattr(verify, name).__name__ == name for name in verify.__all__)
    assert verify.__version__ == metadata.version("wxverify")


@pytest.mark.parametrize("package", ["verify", "regions", "scorecards"])
def test_each_package_declares_its_type_annotations(package):
    assert resources.files(package).joinpath("py.typed").is_file()


@pytest.mark.slow
def test_the_engine_starts_before_scoring_and_plotting_are_imported():
    code = "import sys, verify.api; print(*{'scipy.special', 'matplotlib', 'scorecards'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("leads", [DAY, np.timedelta64(90, "m"), pd.Timedelta("-6h"), "2d"], ["24h", "90min", "-6h", "2d"]),
        ("leads", np.array([1, 2], "m8[Y]"), ["12mo", "24mo"]),
        ("leads", slice(DAY, "5d", DAY / 2), "24h to 5d every 12h"),
        ("window", {"rain": DAY}, {"rain": "24h"}),
        ("period", slice(np.datetime64("2020-01"), np.datetime64("2020-03-01")), ["2020-01", "2020-03-01"]),
        ("period", [np.datetime64("2020-01-01T06", "ns")], ["2020-01-01T06:00:00"]),
        ("period", [pd.Timestamp("2020-01-01 06:00+02:00")], ["2020-01-01T04:00:00"]),
    ],
)
def test_python_values_become_recipe_notation(key, value, expected):
    assert convert_python_values({key: value}) == {key: expected}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"leads": slice(None, DAY)}, "leads: .* open end"),
        ({"period": slice("2020", "2021", DAY)}, "period: .* has a step"),
        ({"leads": np.timedelta64(1500, "ms")}, "leads: .* whole number"),
        ({"leads": np.timedelta64("NaT", "s")}, "leads: .* whole number"),
        ({"regions": make_archive()[0].lat > 0}, "regions: a mask needs a region name"),
    ],
)
def test_ambiguous_python_values_are_refused(config, message):
    with pytest.raises(verify.InputError, match=message):
        verify.compare(truth="truth.nc", forecasts={"new": "new.nc"}, **config)


def test_compare_selects_by_slices_arrays_and_a_mask():
    truth, forecasts = make_archive(members=1)
    is_equator = (truth.t.isel(time=0, level=0, drop=True).notnull()) & (truth.lat == 0)
    scores = verify.compare(
        truth=truth,
        forecasts={"new": forecasts["new"]},
        metrics=["bias"],
        period=slice(truth.time.values[2], truth.time.values[5]),
        leads=slice(2 * DAY, 3 * DAY),
        levels=truth.level[:1],
        regions={"equator": is_equator},
    ).scores
    forecast, observed = forecasts["new"].t.values[2:6, :, 0, 0, 3].astype(float), truth.t.values[:, 0, 3]
    expected = [(forecast[:, 1] - observed[4:8]).mean(), (forecast[:, 2] - observed[5:9]).mean()]
    assert scores[["region", "lead_hours", "n_times"]].values.tolist() == [
        ["equator", 48, 4],
        ["equator", 72, 4],
    ]
    assert scores.value.tolist() == pytest.approx(expected, rel=1e-9)


def test_every_preloaded_module_exists():
    # The executor ignores a failed preload, so a stale name would only show as a slower run.
    assert [name for name in (*SCORING_MODULES, *OUTPUT_MODULES) if not find_spec(name)] == []
