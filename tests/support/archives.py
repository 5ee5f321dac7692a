"""Synthetic daily input files that are written and deleted, as an operational system's are."""

import shutil

import pandas as pd
import pytest
import yaml
from builders import make_archive

import verify

CELL_KEYS = ["system", "metric", "level", "region", "lead"]


@pytest.fixture
def skip_output_files(monkeypatch):
    """Skip the card and the report, which take most of the time of a small run."""
    monkeypatch.setattr("verify.publishing.write_outputs", lambda *_: None)


def assert_same_scores(actual, expected, columns=("value", "lower", "upper", "n_times", "coverage")):
    actual, expected = (
        table.set_index(CELL_KEYS).sort_index()[list(columns)] for table in (actual, expected)
    )
    assert len(expected)
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-9, atol=0)


class DailyInputs:
    """Twelve initial times of the systems "new" and "old", with one file for each day."""

    def __init__(self, directory, seed=0):
        self.directory, self.out = directory, directory / "out"
        self.truth, self.forecasts = make_archive(seed, leads=2, members=2)

    def write_days(self, days, systems=("new", "old")):
        """Replace all input files by those of the initial times with the indices `days`."""
        for name in ("truth", *self.forecasts):
            shutil.rmtree(self.directory / name, ignore_errors=True)
            (self.directory / name).mkdir()
        if days:
            self.truth.isel(time=slice(min(days), max(days) + 3)).to_netcdf(self.directory / "truth/all.nc")
        for name in systems:
            for day in days:
                self.forecasts[name].isel(init=[day]).to_netcdf(self.directory / name / f"{day:02}.nc")

    def write_recipe(self, systems=("new", "old"), **config):
        defaults = {"truth": "truth", "forecasts": {name: name for name in systems}, "metrics": ["rmse"]}
        defaults |= {"regions": ["global"], "baseline": "old" if len(systems) > 1 else None}
        path = self.directory / "recipe.yaml"
        path.write_text(yaml.safe_dump(defaults | config, sort_keys=False))
        return path

    def run_recipe(self, systems=("new", "old"), out=None, period=None, **config):
        return verify.run(self.write_recipe(systems, **config), out or self.out, period=period, workers=1)

    def run_days(self, days, systems=("new", "old"), **config):
        self.write_days(days, systems)
        return self.run_recipe(systems, **config)

    def score_fields(self, **config):
        """Score all the fields in one run."""
        defaults = {"metrics": ["rmse"], "regions": ["global"], "baseline": "old", "workers": 1}
        return verify.compare(truth=self.truth, forecasts=self.forecasts, **defaults | config)
