"""Merges of stores whose truths have no field in common, so that only their paths can be compared."""

import pytest
from archives import DailyInputs, skip_output_files  # noqa: F401

import verify
from verify.store.truth_comparison import has_related_truth_paths

pytestmark = pytest.mark.usefixtures("skip_output_files")


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("jan.nc", "feb.nc", True),
        ("2020-01.nc", "2020-02.nc", True),
        ("winter.zarr", "summer.zarr", True),
        ("obs/jan.nc", "obs/feb.nc", True),
        ("era5/2025/*.nc", "era5-2026.zarr", True),
        ("local/obs.nc", "remote/obs.nc", True),
        ("local/2020.nc", "remote/2020.nc", True),
        ("era5.nc", "ifs_analysis.nc", False),
        ("era5/*.nc", "ifs_analysis/*.nc", False),
        ("era5/2020-01.nc", "ifs_analysis/2020-02.nc", False),
    ],
)
@pytest.mark.parametrize("second_root", ["/home/project", "/scratch/cluster"])
def test_paths_are_related_unless_they_name_different_data_sets(first, second, second_root, expected):
    sources = [
        {"truth": f"{root}/{path}", "model": f"{root}/model/*.nc"}
        for root, path in (("/home/project", first), (second_root, second))
    ]
    assert has_related_truth_paths(*sources) is expected


def sum_disjoint_periods(directory, truth_paths):
    """Return the output directories of two runs of two initial times. A path of None passes a Dataset."""
    inputs, directories = DailyInputs(directory), [directory / "out-1", directory / "out-2"]
    for start, path, out in zip((0, 6), truth_paths, directories, strict=True):
        truth = inputs.truth.isel(time=slice(start, start + 4))
        forecast = inputs.forecasts["new"].isel(init=slice(start, start + 2))
        if path:
            path = directory / path
            path.parent.mkdir(exist_ok=True)
            truth.to_netcdf(path)
            forecast.to_netcdf(path.parent / f"model-{start}.nc")
            truth, forecast = path, path.parent / f"model-{start}.nc"
        verify.compare(truth=truth, forecasts={"new": forecast}, metrics="rmse", out=out, workers=1)
    return directories


@pytest.mark.slow
@pytest.mark.parametrize(
    "truth_paths",
    [
        ("jan.nc", "feb.nc"),
        ("laptop/2020-01.nc", "cluster/2020-02.nc"),
        ("laptop/era5.nc", "cluster/era5.nc"),
        (None, None),
        (None, "era5.nc"),
    ],
)
def test_a_merge_accepts_consecutive_files_and_datasets(tmp_path, truth_paths):
    verify.merge(sum_disjoint_periods(tmp_path, truth_paths), tmp_path / "merged")
    assert set(verify.report(tmp_path / "merged").scores.n_times) == {4}


@pytest.mark.slow
def test_a_merge_refuses_differently_named_truths_and_names_the_remedy(tmp_path):
    directories = sum_disjoint_periods(tmp_path, ("era5.nc", "ifs_analysis.nc"))
    with pytest.raises(verify.InputError, match=r"era5\.nc and .*ifs_analysis\.nc.*--same-source truth"):
        verify.merge(directories, tmp_path / "merged")
    assert not (tmp_path / "merged").exists()
