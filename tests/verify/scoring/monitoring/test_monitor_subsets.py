"""Monitoring of conditions, levels, regions, several truths and imported sums."""

import numpy as np
import pandas as pd
import pytest
from builders import START, make_archive
from met_files import compute_scalar_means, format_line, write_stat_file

import verify
from verify.engine.resources import Resources
from verify.engine.runner import compute_recipe_sums
from verify.recipe.loading import make_recipe
from verify.reporting import monitor_sections
from verify.scoring.monitoring.results import compute_monitoring
from verify.scoring.overrides import apply_recipe_overrides
from verify.store.archive import open_store

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def monitored(tmp_path_factory):
    """Return the fields and the result, with a fault of "new" at 850 hPa in the south on the last day."""
    directory = tmp_path_factory.mktemp("subsets")
    truth, forecasts = make_archive(inits=40, leads=1, members=1)
    forecasts["new"]["t"][-1, :, :, 1, :3] += 8
    config = {
        "truths": {"first": truth, "second": truth + 0.5},
        "forecasts": forecasts,
        "baseline": "old",
        "metrics": ["rmse"],
        "weights": "equal",
        "regions": [{"north": {"lat": [10, 90]}}, {"south": {"lat": [-90, -10]}}],
        "conditions": {"cold": {"variable": "t", "max": 270}},
        "monitor": {"conditions": ["all", "cold"], "levels": [850], "dates": {"upgrade": "2020-01-20"}},
    }
    recipe = make_recipe(config, directory)
    compute_recipe_sums(recipe, directory, Resources.from_options(1, None, None), show_progress=False)
    return truth, forecasts, compute_monitoring(open_store(directory, period="all"), recipe)


@pytest.mark.parametrize(("truth_name", "offset"), [("first", 0), ("second", 0.5)])
def test_each_subset_has_its_own_series(monitored, truth_name, offset):
    truth, forecasts, result = monitored
    observed = truth["t"].to_numpy()[1:, 1, :3] + offset
    squares = (forecasts["new"]["t"].to_numpy()[:, 0, 0, 1, :3] - observed) ** 2
    rows = result.time_series.query(
        f"system == 'new' and truth == '{truth_name}' and level == 850 and region == 'south'"
    )
    for condition, is_selected in (("all", True), ("cold", observed <= 270)):
        expected = np.sqrt(squares.mean(axis=(1, 2), where=is_selected))
        np.testing.assert_allclose(rows.loc[rows["condition"] == condition, "value"], expected, rtol=1e-5)


def test_a_fault_in_one_level_and_region_raises_an_alert_for_each_truth(monitored):
    alerts = monitored[2].active_alerts.query("kind == 'outlier'")
    assert set(zip(alerts["system"], alerts["truth"], strict=True)) == {("new", "first"), ("new", "second")}


def test_the_page_draws_each_condition_from_its_own_rows(monitored, monkeypatch):
    result, drawn = monitored[2], []
    assert set(result.changes["condition"]) == set(result.period_means["condition"]) == {"all", "cold"}
    monkeypatch.setattr(monitor_sections, "plot_time_series", lambda rows, **_: drawn.append(rows))
    monkeypatch.setattr(monitor_sections, "render_png", lambda *_: b"")
    section = monitor_sections._build_period_section(result, {})
    assert ["cold" in picture.caption for picture in section.pictures] == [False, True] * 2
    assert [len(rows) for rows in drawn] == [4] * 4  # two systems and two months


def test_imported_sums_raise_alerts(tmp_path):
    rng, lines = np.random.default_rng(0), []
    for day in range(30):
        for system in ("new", "old"):
            error = (3 if (system, day) == ("new", 29) else 1) * np.exp(0.03 * rng.standard_normal())
            if (system, day) != ("old", 20):
                means = compute_scalar_means([error, -error], [0, 0])
                lines.append(format_line("SL1L2", means, day, MODEL=system))
    verify.import_met([write_stat_file(tmp_path / "a.stat", lines)], tmp_path / "out", baseline="old")
    store = open_store(tmp_path / "out", period="all")
    alerts = compute_monitoring(store, apply_recipe_overrides(store.manifest, tmp_path / "out", {})).alerts
    days = (pd.to_datetime(alerts["init"]) - START).dt.days
    expected = {("old", 20, "missing_run"), ("new", 29, "outlier")}
    assert set(zip(alerts["system"], days, alerts["kind"], strict=True)) == expected
