"""Every command on a store of release 0.1.0 that has maps, spectra, case fields and studies."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import xarray as xr
from archives import skip_output_files  # noqa: F401
from builders import run_cli
from released_inputs import DAY_COUNT, STORED_DAY_COUNT, write_inputs

import verify
from verify.scoring.maps.tile_reader import load_tiles_by_lead

pytestmark = pytest.mark.slow

RELEASED = Path(__file__).parents[2] / "stores/format-1-figures"
SOURCES = ["truth", "new", "old"]


@pytest.fixture
def directory(tmp_path):
    return shutil.copytree(RELEASED, tmp_path / "released")


def snapshot_files(directory):
    """Return each file's content, and all modification times, which also reveal a temporary file."""
    paths = [directory, *directory.rglob("*")]
    return {path: (path.is_file() and path.read_bytes(), path.stat().st_mtime_ns) for path in paths}


def get_values(scores):
    return scores.set_index(["system", "metric"])["value"].to_dict()


def count_mapped_inits(result):
    (tiles,) = load_tiles_by_lead(result.store, result.store.manifest.variables[0], result.recipe).values()
    return len(tiles.inits)


def test_a_report_reproduces_the_released_outputs_and_only_reads_the_store(directory, tmp_path):
    before, out = snapshot_files(directory), tmp_path / "report"
    result = verify.report(directory, out=out, period="all")
    assert snapshot_files(directory) == before
    assert get_values(result.scores) == pytest.approx(get_values(pd.read_csv(RELEASED / "scores.csv")))
    for path in RELEASED.glob("tables/*.csv"):
        expected = pd.read_csv(path).select_dtypes("number")
        actual = pd.read_csv(out / "tables" / path.name)[expected.columns]
        pd.testing.assert_frame_equal(actual, expected, check_dtype=False)
    xr.testing.assert_allclose(
        *(xr.load_dataset(root / "maps/t2m-24h.nc")["rmse"] for root in (out, RELEASED))
    )
    figures = {
        "spectra-t2m",
        "case-t2m-2020-01-04-0000",
        "blending-t2m",
        "map-t2m-24h",
        "error-parts-t2m-lead-24h",
    }
    assert figures <= {path.stem for path in out.glob("figures/*.png")}


def test_monitor_only_reads_the_store(directory, tmp_path):
    before = snapshot_files(directory)
    assert not run_cli("monitor", directory, "--out", tmp_path / "monitor")
    assert snapshot_files(directory) == before
    assert len(pd.read_csv(tmp_path / "monitor/tables/time_series.csv")) >= 2 * STORED_DAY_COUNT


@pytest.mark.usefixtures("skip_output_files")
def test_a_prune_keeps_the_other_times(directory):
    expected = verify.report(directory, out=directory.parent / "report", period="2020-01-02,2020-01-04")
    assert verify.prune(directory, period="2020-01-01").field_counts == {"new": 1, "old": 1}
    result = verify.report(directory)
    assert get_values(result.scores) == pytest.approx(get_values(expected.scores))
    assert (set(result.scores.n_times), count_mapped_inits(result)) == ({3}, 3)


@pytest.mark.usefixtures("skip_output_files")
@pytest.mark.parametrize("command", ["run", "merge"])
def test_later_days_extend_the_scores_maps_and_studies(directory, tmp_path, command):
    expected = verify.run(write_inputs(tmp_path / "all", range(DAY_COUNT)), workers=1)
    recipe = write_inputs(tmp_path / "later", range(STORED_DAY_COUNT, DAY_COUNT))
    if command == "run":
        result = verify.run(recipe, directory, period="all", same_source=SOURCES, workers=1)
    else:
        verify.run(recipe, later := tmp_path / "later/out", workers=1)
        before = snapshot_files(directory), snapshot_files(later)
        verify.merge([directory, later], tmp_path / "merged")
        result = verify.report(tmp_path / "merged")
        verify.report(later, out=tmp_path / "report")
        assert (snapshot_files(directory), snapshot_files(later)) == before
    scores = result.scores.set_index("metric")
    assert get_values(result.scores)["new", "rmse"] == pytest.approx(
        get_values(expected.scores)["new", "rmse"]
    )
    assert (set(scores.n_times["rmse"]), count_mapped_inits(result)) == ({DAY_COUNT}, DAY_COUNT)
    # The released spectra have no correction for gaps, so they are not added to the new ones.
    assert set(scores.n_times["psd"]) == {DAY_COUNT - STORED_DAY_COUNT}
    for study, table in (("blending", "error_correlations"), ("why", "error_parts")):
        pd.testing.assert_frame_equal(result.studies[study][table], expected.studies[study][table])
