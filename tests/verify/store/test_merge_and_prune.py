"""Merging, pruning and compaction give the scores of one run, even if they are killed at any step."""

import itertools
import shutil
from pathlib import Path

import numpy as np
import pytest
from archives import DailyInputs, assert_same_scores, skip_output_files  # noqa: F401

import verify
from verify.store.archive import Archive
from verify.store.compaction import compact_store

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("skip_output_files")]


@pytest.fixture
def inputs(tmp_path):
    return DailyInputs(tmp_path)


def load_totals(directory, period="all"):
    """Return the squared errors by system and initial time, after the same-sample rule."""
    sums = verify.open_sums(directory, period=period)["t"]["Errors()"].squared
    return sums.sum(["lead", "level", "region"]).to_pandas().sort_index()


@pytest.mark.parametrize("seed", range(3))
def test_any_split_by_system_and_time_merged_in_any_order_equals_one_run(tmp_path, seed):
    rng, inputs = np.random.default_rng(seed), DailyInputs(tmp_path, seed)
    inputs.truth["t"].values[rng.random(inputs.truth.t.shape) < 0.05] = np.nan
    directories = []
    for systems in (["new"], ["old"]) if seed else (["new", "old"],):
        split = int(rng.integers(3, 10))
        for days in (range(split + int(rng.integers(3))), range(split, 12)):
            directories.append(tmp_path / f"part-{len(directories)}")
            inputs.run_days(days, systems, out=directories[-1])
    order = [directories[index] for index in rng.permutation(len(directories))]
    verify.merge(order[:2], out=tmp_path / "first")
    verify.merge([*order[1:], tmp_path / "first"], out=inputs.out)
    assert_same_scores(verify.report(inputs.out, baseline="old").scores, inputs.score_fields().scores)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("truth", 'the truth has different values of "t" in 8 of the 8 fields'),
        ("forecast", 'the system "new" has different values'),
        ("grid", "the grid differs"),
        ("units", "the setting units differs"),
        ("region", 'the region "box" has different points'),
    ],
)
def test_a_merge_names_the_difference_that_it_refuses(inputs, change, message):
    config = {"regions": {"box": {"lat": [0, 90]}}}
    inputs.run_days(range(2), **config)
    if change == "truth":
        inputs.truth["t"].values[:] += 1
    elif change == "forecast":
        inputs.forecasts["new"]["t"].values[1] += 1
    elif change == "grid":
        inputs.truth = inputs.truth.isel(lon=slice(None, None, 2))
    else:
        config |= {"units": {"t": "degC"}} if change == "units" else {"regions": {"box": {"lat": [-90, 0]}}}
    inputs.run_days(range(2), out=inputs.directory / "other", **config)
    with pytest.raises(verify.InputError, match=message):
        verify.merge([inputs.out, inputs.directory / "other"], out=inputs.directory / "merged")
    assert not (inputs.directory / "merged").exists()


def test_a_merge_keeps_the_evidence_that_a_system_lacks_a_run(inputs):
    gates = {"metrics": "rmse", "margin": "50%"}
    inputs.write_days(range(6))
    (inputs.directory / "new/02.nc").unlink()
    inputs.run_recipe(out=inputs.directory / "first", gates=gates)
    assert not inputs.run_days(range(6, 12), gates=gates).completeness.missing.any()
    verify.merge([inputs.directory / "first"], out=inputs.out)
    result = verify.report(inputs.out)
    np.testing.assert_allclose(result.completeness.query("system == 'new'").missing, 1 / 12)
    assert result.gates.rule.str.contains("missing").all()


def test_prune_discards_only_what_it_names(inputs):
    inputs.run_days(range(6))
    inputs.forecasts["new"]["t"].values[5] += 1
    inputs.run_days(range(5, 12))
    assert verify.prune(inputs.out).field_counts == {"new": 4}
    assert_same_scores(verify.report(inputs.out, period="all").scores, inputs.score_fields().scores)
    assert verify.prune(inputs.out, period=["2020-01-01", "2020-01-07"]).field_counts == {
        "new": 28,
        "old": 28,
    }
    expected = inputs.score_fields(period=["2020-01-08", "2020-01-12"]).scores
    assert_same_scores(verify.report(inputs.out).scores, expected)
    assert verify.prune(inputs.out, system="old").field_counts == {"old": 20}
    assert_same_scores(verify.report(inputs.out).scores, expected.query("system == 'new'"))
    with pytest.raises(verify.InputError, match='no sums of "old"'):
        verify.prune(inputs.out, system="old")
    assert_same_scores(inputs.run_recipe().scores, inputs.score_fields(period=["2020-01-06", "2020"]).scores)


class SimulatedKill(BaseException):
    pass


def run_until_step(monkeypatch, step, action):
    """Run `action`, and let no file be renamed or removed from its `step`-th attempt on."""
    steps = itertools.count()

    def wrap_method(method):
        def kill_or_call(*arguments, **keywords):
            if next(steps) >= step:
                raise SimulatedKill
            return method(*arguments, **keywords)

        return kill_or_call

    with monkeypatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(Path, name, wrap_method(getattr(Path, name)))
        try:
            action()
        except SimulatedKill:
            return False
    return True


@pytest.mark.parametrize("command", ["merge", "prune", "compaction"])
def test_a_kill_at_any_step_loses_nothing(inputs, monkeypatch, command):
    for days in (range(4), range(3, 8)):
        inputs.run_days(days)
    other, copy = inputs.directory / "other", inputs.directory / "copy"
    inputs.run_days(range(7, 12), out=other)
    monkeypatch.setattr("verify.store.compaction.MAX_SMALL_FILES", -1 if command == "compaction" else 8)
    action = {
        "merge": lambda: verify.merge([other], out=copy),
        "prune": lambda: verify.prune(copy, period=["2020-01-03", "2020-01-05"]),
        "compaction": lambda: compact_store(copy / "sums", Archive.from_directory(copy).head),
    }[command]
    before = load_totals(inputs.out)
    retained = before.drop(columns=before.columns[2:5]) if command == "prune" else before
    expected = retained.join(load_totals(other).iloc[:, 1:]) if command == "merge" else retained
    for step in itertools.count():
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(inputs.out, copy)
        if run_until_step(monkeypatch, step, action):
            break
        assert load_totals(copy)[retained.columns].equals(retained)
        action()
        assert load_totals(copy).equals(expected)
    assert step >= 3
    assert load_totals(copy).equals(expected)
