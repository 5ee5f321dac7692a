"""The inputs, errors, state and output directory of an Evaluator."""

import gc
import pickle
import subprocess
import sys
import threading
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from builders import DAY, START, make_archive, make_forecast, make_truth
from streaming import assert_same_scores, stream_randomly

import verify
from verify.engine.online import retention
from verify.engine.online.host_copies import HostCopy

METRICS = ["rmse", "crps"]
GRID = {"lat": [0.0, 10.0], "lon": [0.0, 10.0, 20.0]}
ARRAY_LABELS = {"dims": ("lat", "lon"), "coords": {"init_time": START, "lead_time": DAY, **GRID}}


@pytest.fixture(scope="module")
def archive():
    return make_archive(inits=6, leads=2)


@pytest.fixture(scope="module")
def expected(archive):
    return verify.compare(truth=archive[0], forecasts=archive[1], metrics=METRICS, baseline="old")


def make_evaluator(archive, **keys):
    return verify.Evaluator(**{"truth": archive[0], "metrics": METRICS, "baseline": "old"} | keys)


def make_small_evaluator(day_count=1, **keys):
    return verify.Evaluator(truth=make_truth(np.ones((day_count, 2, 3)), **GRID), metrics=["bias"], **keys)


def test_arrays_name_their_variables_and_take_an_array_truth():
    coords = ARRAY_LABELS["coords"] | {"member": [0, 1], "variable": ["t", "q"]}
    forecast = np.array([[1.0, 10.0], [3.0, 30.0]])[..., None, None] * np.ones((2, 3))
    evaluator = verify.Evaluator(metrics=["bias"])
    evaluator.update(
        "model", forecast, truth=np.ones((2, 2, 3)), dims=("member", "variable", *GRID), coords=coords
    )
    assert evaluator.compute().to_flat_dict() == pytest.approx(
        {"model/t/all/bias/24h": 1, "model/q/all/bias/24h": 19}
    )


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_torch_tensors_are_scored_exactly(dtype):
    torch = pytest.importorskip("torch")
    evaluator = make_small_evaluator()
    tensor = torch.full((2, 3), 1.5, dtype=getattr(torch, dtype), requires_grad=True)
    evaluator.update("model", tensor, **ARRAY_LABELS)
    assert evaluator.compute().scores["value"].item() == pytest.approx(0.5, rel=1e-14)


def test_cuda_tensors_may_be_overwritten_after_the_update():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")
    with make_small_evaluator() as evaluator:
        tensor = torch.full((2, 3), 1.5, device="cuda")
        evaluator.update("model", tensor, **ARRAY_LABELS)
        tensor.zero_()
        assert evaluator.compute().scores["value"].item() == pytest.approx(0.5)


def test_a_background_batch_is_awaited_and_its_error_is_raised_later(monkeypatch):
    is_copied = threading.Event()
    event = SimpleNamespace(synchronize=is_copied.wait)
    monkeypatch.setattr("verify.evaluator.is_cuda_tensor", lambda data: data is not None)
    monkeypatch.setattr(HostCopy, "from_tensor", lambda array: HostCopy(array.copy(), event))
    with make_small_evaluator() as evaluator:
        try:
            # The update returns although its copy has not finished.
            evaluator.update("model", np.full((2, 3), 1.5), **ARRAY_LABELS)
            evaluator.update("model", np.ones((2, 4)), **ARRAY_LABELS)
        finally:
            is_copied.set()
        with pytest.raises(verify.InputError, match="length of its dimension"):
            evaluator.compute()
        assert evaluator.compute().scores["value"].item() == pytest.approx(0.5)


def test_a_cached_layout_follows_the_times_and_values_of_each_batch():
    evaluator = verify.Evaluator(
        truth=make_truth(np.arange(6.0)[:, None, None] + np.ones((2, 3)), **GRID), metrics=["mae"]
    )
    values = np.empty((2, 3))
    for day in [0, 3, 1, 5, 2, 4]:
        values[:] = day + 1.25
        coords = ARRAY_LABELS["coords"] | {"init_time": START + day * DAY}
        evaluator.update("model", values, dims=tuple(GRID), coords=coords)
    assert evaluator.compute().scores[["value", "n_times"]].iloc[0].tolist() == pytest.approx([0.25, 6])


def test_a_repeated_case_counts_once_within_and_across_batches():
    evaluator, first = make_small_evaluator(), make_forecast(np.full((2, 3), 2.0), **GRID)
    evaluator.update("model", xr.concat([first, first + 5], "init"))
    evaluator.update("model", first.copy(data={"t": first.t.values + 9}))
    assert evaluator.compute().scores[["value", "n_times"]].iloc[0].tolist() == pytest.approx([1, 1])


def test_a_bad_batch_changes_nothing(archive, expected):
    evaluator, new = make_evaluator(archive), archive[1]["new"]
    evaluator.update("new", new.isel(init=0, lead=0))
    in_metres = new.assign(t=new.t.assign_attrs(units="m"))
    bad_batches = [
        ("new", new.isel(lon=slice(1, None)), "earlier batches"),
        ("new", in_metres, "was in K before"),
        ("new", new.rename(t="ozone"), "rename"),
        ("new", new.assign_coords(member=[3, 4, 5]), "ensemble_size"),
        ("new", new.t.values, "without labels"),
        ("old", in_metres, "K"),
        ("old", archive[1]["old"].isel(lon=slice(None, None, 2)), "regrid"),
        ("truth", new, "cannot name a system"),
    ]
    for system, batch, message in bad_batches:
        with pytest.raises(verify.InputError, match=message):
            evaluator.update(system, batch)
    assert len(evaluator.list_cases("new")) == 2
    for system, forecast in archive[1].items():
        evaluator.update(system, forecast)
    assert_same_scores(evaluator.compute(), expected)


@pytest.mark.parametrize(
    "keys",
    [
        {"metrics": [{"csi": {"thresholds": ["p95"]}}]},
        {"forecasts": {"mix": {"blend": ["a", "b"]}}},
        {"figures": ["cases"]},
        {"model_climatology": {"new": {"remove_bias": True}}},
    ],
)
def test_a_second_pass_is_refused_at_construction(archive, keys):
    with pytest.raises(verify.InputError, match=r"verify\.compare"):
        verify.Evaluator(truth=archive[0], **keys)


def test_systems_are_compared_on_their_common_cases(archive):
    truth, forecasts = archive
    evaluator = make_evaluator(archive)
    evaluator.update("new", forecasts["new"])
    assert evaluator.compute().scores["baseline"].isna().all()
    evaluator.update("old", partial := forecasts["old"].isel(init=slice(2, None)))
    offline = verify.compare(
        truth=truth, forecasts=forecasts | {"old": partial}, metrics=METRICS, baseline="old"
    )
    assert_same_scores(result := evaluator.compute(), offline)
    assert any(note.code == "cases_dropped" for note in result.notes)
    evaluator.reset()
    with pytest.raises(verify.InputError, match="no case"):
        evaluator.compute()


def test_infinite_output_is_shown_and_fails_a_gate(archive):
    diverged = archive[1]["new"].copy(deep=True)
    diverged["t"][:3, :, 0, :, 2] = np.inf
    evaluator = make_evaluator(archive, gates=[{"metrics": ["rmse"]}])
    evaluator.update("new", diverged)
    with pytest.raises(verify.InputError, match="old"):
        evaluator.compute()
    evaluator.update("old", archive[1]["old"])
    result = evaluator.compute()
    assert not result.gates["passed"].any()
    assert any("new has infinite values" in remark for remark in result.remarks)


def test_incomplete_ensembles_are_reported_and_their_buffers_are_bounded(archive):
    evaluator, new = make_evaluator(archive, ensemble_size=3, memory=3000), archive[1]["new"]
    evaluator.update("new", new.isel(init=0))
    evaluator.update("new", new.isel(init=1, member=0))
    with pytest.raises(verify.InputError, match="raise  memory"):
        evaluator.update("new", new.isel(member=1))
    notes = [note for note in evaluator.compute().notes if note.code == "members_incomplete"]
    assert [note.fields["count"] for note in notes] == [4]


def test_a_mean_whose_earlier_fields_were_released_asks_for_steps(monkeypatch):
    monkeypatch.setattr(retention, "PROVISIONAL_BYTES", 0)
    truth, forecasts = make_archive(inits=2, leads=4, members=1)
    evaluator = verify.Evaluator(truth=truth, window={"t": "2d"})
    with pytest.raises(verify.InputError, match="steps="):
        for lead in range(4):
            for init in range(2):
                evaluator.update("new", forecasts["new"].isel(init=init, lead=lead))


def test_pickled_states_merge_to_the_offline_scores(archive, expected):
    evaluators = [make_evaluator(archive) for _ in range(2)]
    for evaluator, inits in zip(evaluators, ([0, 2, 4, 5], [1, 3, 5]), strict=True):
        for system, forecast in archive[1].items():
            evaluator.update(system, forecast.isel(init=inits))
    evaluators[0].merge_state(pickle.loads(pickle.dumps(evaluators[1].get_state())))
    assert_same_scores(evaluators[0].compute(), expected)
    with pytest.raises(verify.InputError, match="different metrics"):
        other = make_evaluator(archive, metrics=["spread"])
        other.update("new", archive[1]["new"])
        other.merge_state(evaluators[1].get_state())


def test_the_earth2studio_backend_scores_member_batches(archive, expected):
    evaluator = make_evaluator(archive)
    for system, forecast in archive[1].items():
        array = forecast.t.rename(init="time", lead="lead_time", member="ensemble")
        backend = evaluator.as_io_backend(system)
        backend.add_array({dim: array[dim].values for dim in array.dims}, ["t"])
        for members in ([0, 1], [2]):
            for lead in range(2):
                batch = array.isel(ensemble=members, lead_time=[lead])
                backend.write([batch.values], {dim: batch[dim].values for dim in batch.dims}, np.array(["t"]))
    assert_same_scores(evaluator.compute(), expected)


def test_a_truth_file_is_read_ahead_and_the_process_is_left_as_it_was(
    archive, expected, tmp_path, monkeypatch
):
    archive[0].to_netcdf(tmp_path / "truth.nc")
    monkeypatch.chdir(tmp_path)
    for name in ("freeze", "unfreeze"):
        monkeypatch.setattr(gc, name, lambda: pytest.fail("the garbage collector was changed"))
    before = threading.active_count(), gc.isenabled(), gc.get_threshold()
    with make_evaluator(archive, truth="truth.nc") as evaluator:
        for system, forecast in archive[1].items():
            for init, lead in np.ndindex(6, 2):
                evaluator.update(system, forecast.isel(init=init, lead=lead))
        assert any(thread.name.startswith("wxverify-truth") for thread in threading.enumerate())
        assert_same_scores(evaluator.compute(), expected)
    assert (threading.active_count(), gc.isenabled(), gc.get_threshold()) == before
    assert [path.name for path in tmp_path.iterdir()] == ["truth.nc"]


@pytest.mark.slow
def test_memory_grows_only_by_the_sums():
    regions = {f"east of {west}": {"lon": [west, 30]} for west in range(10)}
    evaluator, values, update_count = make_small_evaluator(400, regions=regions), np.ones((2, 3)), 100

    def update_days(days):
        for day in days:
            coords = ARRAY_LABELS["coords"] | {"init_time": START + day * DAY}
            evaluator.update("model", values, dims=tuple(GRID), coords=coords)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    update_days(range(10))
    tracemalloc.start()
    try:
        before, after = update_days(range(10, 30)), update_days(range(30, 30 + update_count))
    finally:
        tracemalloc.stop()
    # A case has four sums of errors and five of the sample in each region.
    assert after - before < 2 * update_count * len(regions) * 9 * 8


@pytest.mark.slow
def test_ranks_share_a_directory_and_a_job_resumes(archive, expected, tmp_path):
    keys = {"out": tmp_path / "scores", "steps": ["1d", "2d"]}
    first, second = make_evaluator(archive, **keys), make_evaluator(archive, **keys)
    stream_randomly(first, {"new": archive[1]["new"].isel(init=[0, 1, 2])}, ["init", "lead"], seed=0)
    second.update("new", archive[1]["new"].isel(init=[2, 3]))
    second.update("new", archive[1]["new"].isel(init=4, lead=0))
    first.flush()
    second.flush()
    # This update is lost with the job.
    second.update("new", archive[1]["new"].isel(init=5))
    with make_evaluator(archive, **keys) as resumed:
        inits = archive[1]["new"].init.values
        missing = [init for init in inits if not resumed.has_forecast("new", init)]
        assert missing == list(inits[4:])
        resumed.update("new", archive[1]["new"].sel(init=missing))
        resumed.update("old", archive[1]["old"])
        assert_same_scores(resumed.compute(), expected)
    assert len(pd.read_csv(tmp_path / "scores/scores.csv")) == len(expected.scores)


@pytest.mark.slow
def test_a_streamed_system_is_compared_with_one_from_a_run(archive, expected, tmp_path):
    verify.compare(truth=archive[0], forecasts={"old": archive[1]["old"]}, metrics=METRICS, out=tmp_path)
    with make_evaluator(archive, out=tmp_path) as evaluator:
        evaluator.update("new", archive[1]["new"])
        assert_same_scores(evaluator.compute(), expected)


RANK_SCRIPT = """
import pickle, sys
import torch.distributed as distributed
import verify

rank, directory = int(sys.argv[1]), sys.argv[2]
distributed.init_process_group("gloo", init_method=f"file://{directory}/rendezvous", rank=rank, world_size=2)
truth, forecasts = pickle.load(open(f"{directory}/archive.pickle", "rb"))
evaluator = verify.Evaluator(truth=truth, metrics=["rmse", "crps"], baseline="old")
for system, forecast in forecasts.items():
    for index in [[0, 2, 4, 5], [1, 3, 5, 0]][rank]:
        evaluator.update(system, forecast.isel(init=index))
states = [None, None]
distributed.all_gather_object(states, evaluator.get_state())
evaluator.merge_state(*states)
if rank == 0:
    pickle.dump(evaluator.get_state(), open(f"{directory}/state.pickle", "wb"))
distributed.destroy_process_group()
"""


@pytest.mark.slow
def test_two_torch_distributed_ranks_give_the_offline_scores(archive, expected, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    (tmp_path / "archive.pickle").write_bytes(pickle.dumps(archive))
    ranks = [subprocess.Popen([sys.executable, "-c", RANK_SCRIPT, str(rank), tmp_path]) for rank in range(2)]
    try:
        assert [rank.wait(timeout=300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    evaluator = make_evaluator(archive)
    evaluator.merge_state(pickle.loads((tmp_path / "state.pickle").read_bytes()))
    assert_same_scores(evaluator.compute(), expected)


@pytest.mark.slow
def test_maps_match_those_of_a_run(archive, tmp_path):
    keys = {"metrics": ["rmse"], "baseline": "old", "maps": {"leads": ["2d"]}}
    verify.compare(truth=archive[0], forecasts=archive[1], out=tmp_path / "run", **keys)
    with make_evaluator(archive, out=tmp_path / "streamed", steps=["1d", "2d"], **keys) as evaluator:
        for seed, (system, forecast) in enumerate(archive[1].items()):
            stream_randomly(evaluator, {system: forecast}, ["init", "lead"], seed)
            evaluator.flush()
        evaluator.compute()
    paths = sorted((tmp_path / "run/maps").glob("*.nc"))
    assert paths
    for path in paths:
        streamed = xr.load_dataset(tmp_path / "streamed/maps" / path.name)
        xr.testing.assert_allclose(streamed, xr.load_dataset(path), rtol=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_jax_arrays_are_scored_exactly_unless_they_are_traced(dtype):
    jax = pytest.importorskip("jax")
    evaluator, array = make_small_evaluator(), jax.numpy.full((2, 3), 1.5, dtype)
    with pytest.raises(verify.InputError, match="outside of jit"):
        jax.jit(lambda traced: evaluator.update("model", traced, **ARRAY_LABELS))(array)
    evaluator.update("model", array, **ARRAY_LABELS)
    assert evaluator.compute().scores["value"].item() == pytest.approx(0.5, rel=1e-14)


def test_units_apply_to_a_data_array_and_a_lead_time_can_be_text():
    evaluator = make_small_evaluator(2)
    evaluator.update("model", make_forecast(np.zeros((2, 3)), **GRID).t.drop_attrs(), units="degC")
    coords = ARRAY_LABELS["coords"] | {"lead_time": "2d"}
    evaluator.update("model", np.zeros((2, 3)), dims=tuple(GRID), coords=coords, units="degC")
    assert evaluator.compute().to_flat_dict() == pytest.approx(
        {"model/t/all/bias/24h": 272.15, "model/t/all/bias/48h": 272.15}
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"system": xr.Dataset()}, "first argument"),
        ({"forecast": np.ones((2, 3), complex)}, "no real numbers"),
        ({"coords": [1, 2]}, "wrong type"),
        ({"coords": ARRAY_LABELS["coords"] | {"init_time": np.datetime64("NaT")}}, "NaT"),
        ({"coords": ARRAY_LABELS["coords"] | {"lead_time": 24}}, 'lead_units.*forecasts={"m"'),
        ({"units": {"temp": "degC"}}, "names of the batch"),
    ],
)
def test_invalid_arguments_of_an_update_are_named(changes, message):
    with pytest.raises(verify.InputError, match=message):
        make_small_evaluator().update(**{"system": "m", "forecast": np.ones((2, 3))} | ARRAY_LABELS | changes)


def test_invalid_arguments_of_other_calls_are_named(tmp_path):
    evaluator = make_small_evaluator(memory=1e9)
    with pytest.raises(verify.InputError, match="no such file"):
        verify.Evaluator(truth=tmp_path / "absent.zarr")
    with pytest.raises(verify.InputError, match="separate argument"):
        evaluator.merge_state([evaluator.get_state()])
    with pytest.raises(verify.InputError, match="not one time"):
        evaluator.has_forecast("model", "soon", "1d")
    with pytest.raises(TypeError, match="get_state"):
        pickle.dumps(evaluator)


@pytest.mark.slow
def test_stored_cases_are_scored_again_for_a_new_condition(archive, tmp_path):
    with make_evaluator(archive, out=tmp_path) as evaluator:
        evaluator.update("new", archive[1]["new"])
    assert make_evaluator(archive, out=tmp_path).has_forecast("new", START, "1d")
    conditions = {"warm": {"variable": "t", "min": 270}}
    assert not make_evaluator(archive, out=tmp_path, conditions=conditions).has_forecast("new", START, "1d")
