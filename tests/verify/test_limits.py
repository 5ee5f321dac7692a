import netCDF4
import numpy as np
import pytest
from builders import make_forecast, make_truth, run_cli, save_archive

import verify
from verify.recipe.loading import make_recipe
from verify.sources.segment_reader import SegmentReader


def write_declared_shape(path, coordinate_dims=None, **sizes):
    """Write a file that declares a variable and stores none of its values."""
    with netCDF4.Dataset(path, "w") as file:
        for dim, size in ({"time": 1, "lat": 2, "lon": 2} | sizes).items():
            file.createDimension(dim, size)
        file.createVariable("time", "f8", ["time"], zlib=True).units = "days since 2020-01-02"
        file["time"][0] = 0
        for dim, name in (("lat", "latitude"), ("lon", "longitude")):
            file.createVariable(name, "f4", coordinate_dims or [dim], zlib=True)
        file.createVariable("t", "f4", list(file.dimensions), zlib=True).units = "K"
    return path


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ({"lat": 100_000, "lon": 200_000}, "100,000 × 200,000 grid points"),
        ({"lat": 100_000, "lon": 200_000, "coordinate_dims": ["lat", "lon"]}, "200,000 grid points"),
        ({"time": 2 * 10**9}, 'along "time"'),
        ({"member": 10**9}, 'along "member"'),
        ({"level": 10**9}, 'along "level"'),
    ],
)
def test_an_oversized_source_is_refused(tmp_path, sizes, message):
    path = write_declared_shape(tmp_path / "large.nc", **sizes)
    with pytest.raises(verify.InputError, match=f"large.nc.*{message}, and the limit is"):
        verify.compare(truth=path, forecasts={"model": make_forecast([1])})


def test_an_oversized_mask_is_refused(tmp_path):
    path = write_declared_shape(tmp_path / "large.nc", lat=100_000, lon=200_000)
    with pytest.raises(verify.InputError, match="grid points, and the limit is"):
        verify.compare(
            truth=make_truth([1]), forecasts={"m": make_forecast([1])}, regions={"a": {"mask": path}}
        )


@pytest.mark.parametrize(
    "metrics",
    [
        [{"csi": {"thresholds": range(10**12)}}],
        [{"csi": {"thresholds": np.arange(100_000)}}],
        [{"fss": {"thresholds": range(1000), "windows": range(1, 1000, 2)}}],
        [{"csi": {"thresholds": range(start, start + 1000)}} for start in range(0, 100_000, 1000)],
    ],
)
def test_too_many_thresholds_are_refused(tmp_path, metrics):
    with pytest.raises(verify.InputError, match="the limit is"):
        make_recipe({"truth": "a.nc", "forecasts": {"b": "b.nc"}, "metrics": metrics}, tmp_path)


def test_a_recipe_file_can_have_1000_thresholds_but_not_100000(tmp_path, capsys):
    for count, status in ((1000, 0), (100_000, 2)):
        recipe = save_archive(tmp_path, f"metrics: [csi: {{thresholds: {list(range(count))}}}]")
        assert run_cli("check", recipe) == status
    assert "line 6: thresholds: the limit is 2,000" in capsys.readouterr().err


def test_check_reads_no_field_for_percentiles_or_optimal_weights(tmp_path, monkeypatch):
    recipe = save_archive(tmp_path)
    keys = "  mix: {blend: [new, old], weights: optimal}\nmetrics: [csi: {thresholds: [p90, p80 local own]}]"
    recipe.write_text(recipe.read_text().replace("baseline: old\n", keys))
    monkeypatch.setattr(SegmentReader, "read", lambda *_: pytest.fail("a field was read"))
    text = str(verify.check(recipe))
    assert "p90 of truth: computed in a first pass" in text
    assert "the weights of mix are fitted in a first pass" in text
