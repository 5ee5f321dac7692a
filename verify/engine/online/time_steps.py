"""Derives the time step of Aurora, which its batches do not record, from the first steps of a rollout."""

import copy
from dataclasses import dataclass, field

from verify.core.errors import InputError
from verify.engine.online.batches import NamedArrays
from verify.sources.model_outputs import TimesByStep, list_consistent_time_steps

# The number of valid times that are recorded to derive the time step, and later to check it.
MAX_RECORDED_TIMES = 1000

# A forecast, and its truth if that is passed with it.
BatchPair = tuple[NamedArrays, NamedArrays | None]


@dataclass(eq=False)
class TimeStepTracker:
    """Buffers the batches of one system until a single time step is consistent with their valid times."""

    system: str
    max_bytes: int
    time_step: int | None = None  # in seconds
    _times: TimesByStep = field(default_factory=dict)
    _batches: list[BatchPair] = field(default_factory=list)

    def submit_batch(self, forecast: NamedArrays, truth: NamedArrays | None) -> list[BatchPair]:
        """Return the batches that can be scored now."""
        variables = {**forecast.variables, **forecast.coordinates}
        if not {"rollout_step", "time"} <= variables.keys():
            return [(forecast, truth)]
        batches = [*self._batches, (forecast, truth)]
        arrays = (item for pair in batches for part in pair if part for item in part.variables.values())
        byte_count, times = sum(item.values.nbytes for item in arrays), self._times
        if self.time_step is None or sum(map(len, times.values())) < MAX_RECORDED_TIMES:
            step, seconds = int(variables["rollout_step"].values), variables["time"].values.astype("M8[s]")
            times = times | {step: times.get(step, set()).union(seconds.astype(int).ravel().tolist())}
        if self.time_step is None:
            candidates = list_consistent_time_steps(times)
            if len(candidates) != 1:
                if byte_count > self.max_bytes:
                    raise self._make_error()
                self._times = times
                self._batches.append(copy.deepcopy((forecast, truth)))
                return []
            (self.time_step,) = candidates
        self._times, self._batches = times, []
        return batches

    def check_time_step(self) -> None:
        """Raise InputError if batches are still buffered, or if later ones imply another time step."""
        candidates = list_consistent_time_steps(self._times)
        if self._batches or (candidates and self.time_step not in candidates):
            raise self._make_error()

    def _make_error(self) -> InputError:
        return InputError(
            f'Aurora does not record its time step, and the batches of "{self.system}" do not determine it. '
            f'Give the Evaluator  forecasts={{"{self.system}": {{"time_step": "6h"}}}}, or "12h" for the '
            "12-hour model."
        )
