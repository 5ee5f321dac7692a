"""Gaps in one system remove the same points from all systems, as in an offline run."""

import numpy as np
import pytest
import xarray as xr
from builders import make_archive
from streaming import assert_same_scores

import verify


@pytest.fixture(scope="module")
def archive():
    truth, forecasts = make_archive(inits=3, leads=2)
    forecasts["third"] = forecasts["old"].copy(data={"t": forecasts["old"].t.values + 1})
    forecasts["new"]["t"][:, :, 1, :, 2, 3] = np.nan
    forecasts["third"]["t"][1, 0, :, 0, 4] = np.nan
    return truth, forecasts


def list_updates(order):
    systems = ["old", "new", "third"]
    return {
        "whole": [(system, {}) for system in systems],
        "steps": [(name, {"init": i, "lead": j}) for i, j in np.ndindex(3, 2) for name in systems],
        "rollouts": [(name, {"init": i, "lead": j}) for i in range(3) for name in systems for j in range(2)],
    }[order]


@pytest.mark.parametrize(
    ("order", "keys"),
    [
        ("whole", {"conditions": {"warm": {"variable": "t", "min": 270}}}),
        ("steps", {"baseline": "persistence"}),
        ("rollouts", {"window": {"t": "2d"}}),
    ],
)
def test_systems_that_arrive_close_together_match_the_offline_run(archive, order, keys):
    truth, forecasts = archive
    keys = {"truth": truth, "metrics": ["rmse", "crps"]} | keys
    evaluator = verify.Evaluator(**keys)
    for system, indices in list_updates(order):
        batch = forecasts[system].isel(indices).copy(deep=True)
        evaluator.update(system, batch)
        batch["t"][:] = 0
    assert_same_scores(evaluator.compute(), verify.compare(forecasts=forecasts, **keys))


def test_a_truth_that_is_passed_with_the_batches_is_kept_for_rescoring(archive):
    truth, forecasts = archive
    evaluator = verify.Evaluator(metrics=["rmse"])
    for system, indices in list_updates("rollouts"):
        batch = forecasts[system].isel(indices)
        evaluator.update(system, batch, truth=truth.sel(time=(batch.init + batch.lead).values))
    assert_same_scores(
        evaluator.compute(), verify.compare(truth=truth, forecasts=forecasts, metrics=["rmse"])
    )


@pytest.mark.slow
def test_saved_sums_are_revised(archive, tmp_path):
    keys = {"truth": archive[0], "metrics": ["rmse"], "baseline": "persistence"}
    with verify.Evaluator(out=tmp_path, **keys) as evaluator:
        for system, _ in list_updates("whole"):
            evaluator.update(system, archive[1][system])
            evaluator.flush()
        assert_same_scores(evaluator.compute(), verify.compare(forecasts=archive[1], **keys))


def test_only_gaps_that_arrive_after_the_fields_are_released_drop_cases(archive):
    truth, forecasts = archive
    results = {}
    for systems in (("new", "old"), ("old", "new")):
        evaluator = verify.Evaluator(truth=truth, metrics=["rmse"])
        for system in systems:
            for index in range(3):
                evaluator.update(system, forecasts[system].isel(init=index))
        results[systems[0]] = evaluator.compute()
    sources: dict[str, xr.Dataset] = {name: forecasts[name] for name in ("new", "old")}
    assert_same_scores(results["new"], verify.compare(truth=truth, forecasts=sources, metrics=["rmse"]))
    # Only the first forecast of "old" was kept. Each of the other two has two leads and two levels.
    assert "8 fields are dropped for all systems" in repr(results["old"])
