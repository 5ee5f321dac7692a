"""`Evaluator`, which scores the output of a running model without writing its fields."""

import copy
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np
import pandas as pd
import xarray as xr

from verify.api import DurationLike, PathLike, SourceLike, TimeLike, report, score_store
from verify.core.diagnostics import Diagnostic, DiagnosticType
from verify.core.errors import InputError
from verify.engine.online.batches import ArrayLabels, convert_batch, remove_member_labels
from verify.engine.online.directories import SumsDirectory
from verify.engine.online.earth2studio import EvaluatorBackend
from verify.engine.online.host_copies import HostCopy, is_cuda_tensor
from verify.engine.online.memory_store import MemoryStore
from verify.engine.online.prefetching import BackgroundThread
from verify.engine.online.setup import EvaluatorSetup, parse_steps
from verify.engine.online.shared_gaps import MAX_RECENT_BYTES, SharedGaps
from verify.engine.online.state import EvaluatorState
from verify.engine.online.streams import SystemStream
from verify.recipe.python_values import convert_python_values
from verify.scoring.remarks import describe_infinite_values
from verify.store.assembly import CASES_UNMATCHED

if TYPE_CHECKING:
    from verify.reporting.notebook import Result


LeadsLike = DurationLike | Sequence[DurationLike] | slice | np.ndarray

# One batch is scored while the next is copied. A further update waits, which bounds the pinned memory.
MAX_PENDING_BATCHES = 2

MEMBERS_INCOMPLETE = DiagnosticType(
    "members_incomplete", "dropped", "{count} fields of {system} are not scored, because members are missing"
)
NON_FINITE_OUTPUT = DiagnosticType(
    "non_finite_output",
    "dropped",
    "{system} has values that are not finite in {count} fields ({infinite_count} infinite)",
)
VARIABLE_UNPAIRED = DiagnosticType("variable_unpaired", "dropped", "{system} is not scored yet: {reason}")
UNMATCHED_REMARK = (
    "{count:,} fields are dropped for all systems, because the systems were scored on different points or "
    "truths. If a system has gaps, update it first, alternate the systems, or set the key  coverage."
)


class Evaluator:
    """Scores forecasts batch by batch, and keeps only their sums. docs/reference/evaluator.md is the manual.

    Args:
        truth: The observations, as for `verify.compare`. Without it, each update passes its truth.
        out: A directory to which the sums are appended at intervals. Several processes may share it, and the
            cases that it already has are not scored again. Without it, no file is written.
        ensemble_size: The number of members, or that number by system. It is required only if the members
            of one case arrive in separate batches.
        steps: All lead times that the models produce, such as "6h to 10d every 6h". With it, fields that
            contribute to accumulations are released as early as possible.
        memory: The limit for the fields of one system that wait for other members, lead times or components.
        **keys: Any other recipe key, such as `metrics`, `regions` or `baseline`. Under `forecasts`, a system
            may have source keys such as `units` and `rename`, but no path.

    Raises:
        InputError: A key is invalid, or needs a second pass over the fields.

    Example:
        with verify.Evaluator(truth="era5.zarr", metrics=["rmse", "crps"]) as evaluator:
            for batch in rollout:
                evaluator.update("candidate", batch)
            result = evaluator.compute()
    """

    def __init__(
        self,
        *,
        truth: SourceLike | None = None,
        out: PathLike | None = None,
        ensemble_size: int | Mapping[str, int] | None = None,
        steps: LeadsLike | None = None,
        memory: str | int = "8GB",
        **keys: Any,
    ) -> None:
        self._setup = EvaluatorSetup.from_keys({"truth": truth, **keys}, ensemble_size, steps, memory)
        if self._setup.recipe.maps and (out is None or steps is None):
            raise InputError(
                "maps: the sums at each point are kept on disk, for a few of the model's lead times. Give "
                "the "
                'Evaluator  out  and  steps, like  steps="6h to 10d every 6h".'
            )
        self._directory = None if out is None else SumsDirectory(Path(out), self._setup)
        self._state = self._directory.read_saved_cases() if self._directory else EvaluatorState()
        self._streams: dict[str, SystemStream] = {}
        self._gaps = SharedGaps(min(MAX_RECENT_BYTES, self._setup.buffer_bytes))
        self._lock = threading.RLock()
        self._background = BackgroundThread("wxverify-evaluator")
        self._pending: deque[Future[None]] = deque()

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "An Evaluator cannot be pickled or copied. Create one in each process, and move its sums with "
            "get_state() and merge_state()."
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.close()

    def update(
        self,
        system: str,
        forecast: Any,
        *,
        truth: Any = None,
        dims: Sequence[str] | None = None,
        coords: Mapping[str, Any] | None = None,
        units: str | Mapping[str, str] | None = None,
    ) -> None:
        """Score a batch. A case that the system already has is ignored. The arrays may be reused afterwards.

        Args:
            system: The name of the model or checkpoint.
            forecast: A Dataset or DataArray with initial time and lead time coordinates, or a NumPy, PyTorch
                or JAX array. A CUDA tensor is scored in the background.
            truth: The truth of this batch, if the evaluator has no truth source. An array has the `dims`
                and `coords` of the forecast, without the members.
            dims: The name of each dimension of an array.
            coords: The coordinates of an array, as xarray takes them. "variable" names its variables.
            units: The units of the batch, or its units by variable. They apply to a truth array too.

        Raises:
            InputError: The batch is invalid, and nothing of it is counted. For a CUDA tensor, a later call
                raises the error.
        """
        if not isinstance(system, str):
            raise InputError(
                f"The first argument is a {type(system).__name__}, but must be the name of the system, like  "
                'update("candidate", batch).'
            )
        if truth is None and not self._setup.has_truth_source:
            raise InputError("There is no truth. Give the Evaluator  truth=source, or update()  truth=batch.")
        if truth is not None and self._setup.has_truth_source:
            raise InputError(
                "The Evaluator has a truth source, so update() takes no  truth. Remove one of them."
            )
        if not is_cuda_tensor(forecast):
            self._wait_for_batches()
            self._score_batch(system, forecast, truth, ArrayLabels(dims, coords, units))
            return
        self._wait_for_batches(MAX_PENDING_BATCHES - 1)
        arrays = [
            HostCopy.from_tensor(item) if is_cuda_tensor(item) else copy.deepcopy(item)
            for item in (forecast, truth)
        ]
        self._pending.append(
            self._background.submit_call(
                self._score_batch, system, *arrays, copy.deepcopy(ArrayLabels(dims, coords, units))
            )
        )

    def _score_batch(self, system: str, forecast: Any, truth: Any, labels: ArrayLabels) -> None:
        forecast, truth = (
            item.wait_for_tensor() if isinstance(item, HostCopy) else item for item in (forecast, truth)
        )
        with self._lock:
            stream = self._streams.get(system) or SystemStream(system, self._setup)
            name = stream.inputs.default_variable
            arrays = convert_batch(forecast, labels, name, f'the batch of "{system}"')
            if truth is not None:
                labels = remove_member_labels(labels, self._setup.get_source_config(system))
                if isinstance(truth, xr.Dataset | xr.DataArray):
                    labels = replace(labels, units=None)
                truth = convert_batch(truth, labels, name, "the truth of the batch")
            try:
                stream.score_batch(arrays, truth, self._state, self._gaps)
            except InputError as error:
                # The readers' remedies are written for a recipe.
                if f"under {system}".lower() in str(error).lower():
                    error.args = (
                        f'{error} In an Evaluator, that is  forecasts={{"{system}": {{key: value}}}}.',
                    )
                raise
            self._streams[system] = stream
            if self._directory:
                self._directory.write_tiles(self._state)
                if self._directory.is_save_due(self._state):
                    self._directory.save_sums(self._state)

    def _wait_for_batches(self, max_pending: int = 0) -> None:
        """Wait until at most `max_pending` background batches remain. A failed one raises its error."""
        while self._pending and (len(self._pending) > max_pending or self._pending[0].done()):
            self._pending.popleft().result()

    def as_io_backend(self, system: str) -> EvaluatorBackend:
        """Return an earth2studio `IOBackend` that scores what a workflow writes as the system `system`.

        Example:
            earth2studio.run.deterministic(times, 40, model, data, evaluator.as_io_backend("fcn"))
        """
        return EvaluatorBackend(partial(self._declare_system, system), partial(self.update, system))

    def _declare_system(self, system: str, ensemble_size: int | None, steps: np.ndarray | None) -> None:
        self._wait_for_batches()
        with self._lock:
            if system not in self._streams:
                self._streams[system] = SystemStream(system, self._setup.declare_axes(ensemble_size, steps))

    def compute(self, **changes: Any) -> "Result":
        """Return the scores of all cases so far. Updates may continue afterwards.

        With `out`, the result covers all sums in the directory, and the output files are written there.

        Args:
            **changes: Replacements for keys that do not affect the sums, such as `baseline`, `period` and
                `gates`, as for `verify.report`.

        Raises:
            InputError: No case has been scored, or a change is invalid.
        """
        self.flush()
        with self._lock:
            self._check_time_steps()
            notes, recipe = self._list_diagnostics(), self._setup.recipe
            systems = self._directory.list_systems() if self._directory else self._state.list_systems()
            if not systems:
                causes = " ".join(map(str, notes[:3])) or "Call update() with a case that the truth has."
                raise InputError(f"The Evaluator has scored no case. {causes}")
            # A baseline may be scored later than the others, but no gate can pass without it.
            if recipe.baseline in systems or recipe.gates:
                changes = {"baseline": recipe.baseline} | changes
            if recipe.gates:
                changes = {"gates": recipe.model_dump(mode="json")["gates"]} | changes
            if self._directory:
                changes.setdefault("period", recipe.period or "all")
                result = report(self._directory.path, **changes)
            else:
                store = MemoryStore(self._state, self._setup)
                result = replace(score_store(store, **convert_python_values(changes)), run_id=None)
            # The same-sample rule can drop these cases, so scoring alone would not mention them.
            infinite: dict[str, list[str]] = {}
            for note in (note for note in notes if note.fields.get("infinite_count")):
                infinite.setdefault(str(note.fields["system"]), []).append(note.variable)
            remarks = list(dict.fromkeys([*result.remarks, *describe_infinite_values(infinite)]))
            if count := sum(
                int(note.fields["count"]) for note in result.notes if note.code == CASES_UNMATCHED.code
            ):
                remarks.append(UNMATCHED_REMARK.format(count=count))
            return replace(result, notes=[*result.notes, *notes], remarks=remarks)

    def flush(self) -> None:
        """Wait for the background work, and save the sums if there is an output directory."""
        try:
            self._wait_for_batches()
        finally:
            with self._lock:
                if self._directory:
                    self._directory.save_sums(self._state)

    def _check_time_steps(self) -> None:
        for tracker in filter(None, (stream.time_step_tracker for stream in self._streams.values())):
            tracker.check_time_step()

    def _list_diagnostics(self) -> list[Diagnostic]:
        notes = [
            NON_FINITE_OUTPUT.make_diagnostic(
                variable, system=system, count=table.non_finite_count, infinite_count=table.infinite_count
            )
            for (variable, _, system), table in self._state.tables.items()
            if table.non_finite_count or table.infinite_count
        ]
        for system, stream in self._streams.items():
            for variable, count in stream.inputs.count_incomplete_fields().items():
                notes.append(MEMBERS_INCOMPLETE.make_diagnostic(variable, count=count, system=system))
            for variable, error in stream.progress.unpaired.items():
                if variable not in stream.progress.plans:
                    reason = str(
                        error or "the batches so far lack the variable, its truth or some of its members"
                    )
                    notes.append(VARIABLE_UNPAIRED.make_diagnostic(variable, system=system, reason=reason))
        return notes

    def list_cases(self, system: str) -> pd.DataFrame:
        """Return the `variable`, `init`, `lead` and `level` of each case of `system` that needs no update.

        These are the scored cases, and those that were received but that the truth lacks.
        """
        self._wait_for_batches()
        with self._lock:
            return self._state.list_cases(system)

    def has_forecast(self, system: str, init: TimeLike, leads: LeadsLike | None = None) -> bool:
        """Return whether the forecast from `init` is complete, so that a resumed job can skip it.

        Args:
            system: The name of the model or checkpoint.
            init: The initial time.
            leads: The lead times that the forecast must have. The default is from `steps` or `leads`.

        Raises:
            InputError: The lead times are not given here or to the evaluator.
        """
        recipe = self._setup.recipe
        expected = parse_steps(leads) if leads is not None else self._setup.list_scored_steps()
        try:
            time = pd.Timestamp(init).to_datetime64()
        except (TypeError, ValueError):
            raise InputError(f'init: {init!r} is not one time. Write it like "2020-01-31T12:00".') from None
        self._wait_for_batches()
        with self._lock:
            return self._state.has_forecast(system, time, expected, recipe.variables or ())

    def get_state(self) -> EvaluatorState:
        """Return a picklable copy of the sums, for `merge_state`. It omits what is saved in `out`."""
        self._wait_for_batches()
        with self._lock:
            self._check_time_steps()
            return copy.deepcopy(self._state)

    def merge_state(self, *states: EvaluatorState) -> None:
        """Add the cases of evaluators that have the same arguments. A case that several have counts once.

        Raises:
            InputError: A state has other metrics, regions, units or another grid. None is merged then.

        Example:
            states = [None] * torch.distributed.get_world_size()
            torch.distributed.all_gather_object(states, evaluator.get_state())
            evaluator.merge_state(*states)
        """
        for state in (state for state in states if not isinstance(state, EvaluatorState)):
            raise InputError(
                f"merge_state() got a {type(state).__name__}. Pass each result of get_state() as a separate "
                "argument, like  merge_state(*states)."
            )
        self._wait_for_batches()
        with self._lock:
            merged = copy.deepcopy(self._state)
            for state in states:
                merged.merge_state(state)
            self._state = merged

    def reset(self) -> None:
        """Forget all cases and buffered fields. Sums in `out` are kept, until a case is scored again."""
        try:
            self.flush()
        finally:
            with self._lock:
                self._state, self._streams = EvaluatorState(), {}
                self._gaps = SharedGaps(self._gaps.max_recent_bytes)

    def close(self) -> None:
        """Flush, and end the background threads. `compute` and `update` still work afterwards."""
        try:
            self.flush()
            self._check_time_steps()
        finally:
            self._background.stop_thread()
            self._setup.prefetch_thread.stop_thread()
