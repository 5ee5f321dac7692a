import numpy as np
import pytest
import xarray as xr
from builders import save_archive

import verify
from verify.recipe.loading import load_recipe
from verify.scoring.results import compute_scores
from verify.sources.segment_reader import SegmentReader
from verify.store.reader import Store

FITTED = """\
  mix: {blend: [new, old], weights: optimal}
metrics: [rmse, csi: {thresholds: [p90, p80 local own]}]
"""


@pytest.fixture
def recipe(tmp_path):
    path = save_archive(tmp_path)
    path.write_text(path.read_text().replace("baseline: old\n", FITTED))
    return path


@pytest.mark.slow
def test_a_rerun_with_percentiles_and_fitted_weights_reads_no_field(recipe, tmp_path, monkeypatch):
    first = verify.run(recipe, tmp_path / "out")
    monkeypatch.setattr(SegmentReader, "read", lambda *_: pytest.fail("a field was read"))
    again = verify.run(recipe, tmp_path / "out")
    assert again.scores.equals(first.scores)
    assert again.notes == first.notes


@pytest.mark.slow
def test_case_studies_use_the_weights_that_the_run_has_fitted(recipe, tmp_path, monkeypatch):
    recipe.write_text(recipe.read_text() + "figures: {cases: [heaviest]}")
    verify.run_shard(recipe, tmp_path / "out", "1/1")
    monkeypatch.setattr(
        "verify.sampling.blend_fitting._compute_error_products", lambda *_: pytest.fail("fitted again")
    )
    verify.run(recipe, tmp_path / "out")
    assert list((tmp_path / "out/cases").glob("*.nc"))


@pytest.mark.parametrize("change", ["truth", "forecast", "units", "stated units", "period", "damage"])
@pytest.mark.slow
def test_cached_fits_are_invalidated_when_their_inputs_change(recipe, tmp_path, change):
    verify.run_shard(recipe, tmp_path / "out", "1/1")
    fit_files = sorted((tmp_path / "out/sums").glob("fit-*"))
    if change in ("truth", "forecast"):
        path = tmp_path / {"truth": "truth.nc", "forecast": "new.nc"}[change]
        (xr.load_dataset(path) + np.float32(1)).map(lambda t: t.assign_attrs(units="K")).to_netcdf(path)
    elif change == "stated units":
        recipe.write_text(recipe.read_text().replace("new.nc", "{path: new.nc, units: {t: degC}}"))
    elif change == "damage":
        for path in fit_files:
            path.write_bytes(path.read_bytes()[:100])
    else:
        line = {"units": "units: {t: degC}", "period": "period: [2020-01-03, 2020-01-12]"}[change]
        recipe.write_text(recipe.read_text() + line)
    verify.run_shard(recipe, tmp_path / "out", "1/1")
    again, fresh = compute_scores(Store(tmp_path / "out"), load_recipe(recipe)), verify.run(recipe)
    assert again.scores.value.values == pytest.approx(fresh.scores.value.values, rel=1e-12, nan_ok=True)
    assert again.notes == fresh.notes
    assert set((tmp_path / "out/sums").glob("fit-*")) >= set(fit_files) != set()
