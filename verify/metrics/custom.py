"""User-defined metrics: NumPy functions that return one term for each point."""

import json
import pickle
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

import numpy as np

from regions.grids import Grid
from verify.core import plugins
from verify.core.errors import InputError
from verify.core.field_batch import FieldBatch
from verify.metrics.base import Array, Metric, Statistic, Sums, WorkingMemory, declare_component
from verify.metrics.member_summaries import compute_ensemble_mean
from verify.metrics.sample import Sample

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])
# The function attribute that stores the arguments of `own_metric`.
METRIC_ATTRIBUTE = "wxverify_metric"


def own_metric(
    *,
    better: Literal["lower", "higher"] | float | None,
    units: str = "{}",
    label: str | None = None,
    root: bool = False,
    members: bool = False,
) -> Callable[[FunctionT], FunctionT]:
    """Declare `function(forecast, truth)` as a metric: the weighted mean of the terms that it returns.

    The function receives the valid points of one field as flat float64 arrays, and returns one term for
    each point. If it returns two arrays, the metric is the ratio of their means. Its other arguments are
    settings in the recipe.

    Args:
        better: "lower", "higher" (1 is perfect), a target value, or None for no verdict.
        units: The units of the metric, in which "{}" stands for those of the variable.
        label: The name on the scorecard. The default is the function's name.
        root: Whether to take the square root after pooling, as RMSE does.
        members: Whether `forecast` has the axes (member, point). Otherwise it is the ensemble mean.

    Returns:
        A decorator that marks the function and returns it.

    Example:
        @verify.own_metric(better="lower", root=True)
        def my_rmse(forecast, truth):
            return (forecast - truth) ** 2
    """

    def declare_metric(function: FunctionT) -> FunctionT:
        arguments = {"better": better, "units": units, "label": label, "root": root, "members": members}
        setattr(function, METRIC_ATTRIBUTE, arguments)
        return function

    return declare_metric


class CustomFunction:
    """A user's function, or a reference that is loaded on first use. Scoring stored sums never loads it."""

    def __init__(self, source: Callable[..., Any] | str, digest: str) -> None:
        self._source, self.digest = source, digest

    def load_function(self) -> Callable[..., Any]:
        if isinstance(self._source, str):
            from verify.core.code_hashing import hash_code

            if not plugins.is_reference(self._source):
                raise InputError(
                    f"metrics: {self._source} was passed from Python, so it cannot be loaded by name. "
                    "Pass it again."
                )
            function = plugins.load_reference(self._source)
            if hash_code(function) != self.digest:
                raise InputError(
                    f"{self._source} has changed since this recipe was written. "
                    "To use the current code, remove  summed_as  from its entry under metrics."
                )
            self._source = function
        return self._source

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle a file's function by value, because a worker's copy of the file may be missing or edited."""
        import cloudpickle

        if callable(self._source) and self._source.__module__.startswith(plugins.FILE_MODULE_PREFIX):
            cloudpickle.register_pickle_by_value(sys.modules[self._source.__module__])
        return _deserialize_function, (cloudpickle.dumps(self._source), self.digest)


def _deserialize_function(source: bytes, digest: str) -> CustomFunction:
    return CustomFunction(pickle.loads(source), digest)


class CustomSums(Sums):
    terms: Array = declare_component("terms")  # Σw times the function's first array
    divisor: Array = declare_component("divisor")  # Σw times its second array, or Σw


@dataclass(frozen=True)
class CustomTerms(Statistic):
    """The weighted sums of a user's terms. `digest` is the hash of the function's code."""

    serialized_name = "OwnTerms"
    sums_type = CustomSums
    working_memory = WorkingMemory(scratch=64, per_member=32)
    name: str
    digest: str
    members: bool
    options: str  # JSON
    code: CustomFunction = field(compare=False)

    @property
    def key(self) -> str:
        return f"OwnTerms({self.name}, code={self.digest}, members={self.members}, {self.options})"

    def get_unsupported_reason(self, grid: Grid) -> None:
        # Loaded before any field is read, so that a missing file stops the run at once.
        self.code.load_function()

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> CustomSums:
        batch = forecast if self.members else compute_ensemble_mean(forecast, sample)
        terms = np.zeros((2, len(sample.mask_indices), sample.valid.shape[1]))
        for case in np.flatnonzero(sample.weight.any(axis=1)):
            valid = sample.valid[sample.mask_indices[case]].view(bool)
            points = slice(None) if valid.all() else valid
            members = batch.values[batch.rows[case, : batch.member_counts[case]]][:, points].astype(
                np.float64
            )
            truth = sample.truth.values[sample.truth.rows[case, 0], points].astype(np.float64)
            for out, values in zip(
                terms, self._compute_terms(members if self.members else members[0], truth), strict=True
            ):
                out[case, points] = values
        return CustomSums(terms=sample.sum_by_region(terms[0]), divisor=sample.sum_by_region(terms[1]))

    def _compute_terms(self, forecast: Array, truth: Array) -> tuple[Any, Any]:
        """Call the user's function, and return its numerator and denominator terms."""
        function = self.code.load_function()
        origin = f'{function.__code__.co_filename}: the metric "{self.name}"'
        try:
            with np.errstate(all="ignore"):
                returned = function(forecast, truth, **json.loads(self.options))
        except Exception as error:
            raise InputError(
                f"{origin} raised {type(error).__name__}: {error}. The arguments were a forecast of "
                f"shape {forecast.shape} and a truth of shape {truth.shape}."
            ) from error
        arrays = [np.ma.asarray(array) for array in (returned if isinstance(returned, tuple) else [returned])]
        if len(arrays) not in (1, 2) or any(
            array.shape != truth.shape or array.dtype.kind not in "biuf" for array in arrays
        ):
            shapes = " and ".join(str(array.shape) for array in arrays)
            raise InputError(
                f"{origin} must return one number for each point, in one array or two, but for "
                f"{len(truth)} points it returned the shape {shapes}. "
                "Do not average the terms in the function."
            )
        terms, *divisor = (np.ma.filled(array.astype(np.float64, copy=False), np.nan) for array in arrays)
        return terms, divisor[0] if divisor else 1.0


def _compute_ratio(sums: CustomSums) -> Array:
    return np.where(np.isfinite(sums.divisor), sums.terms / sums.divisor, np.nan)


def _compute_root_ratio(sums: CustomSums) -> Array:
    return np.sqrt(_compute_ratio(sums))


def build_custom_metric(name: str, *, better: Any, units: str, label: str, root: bool) -> Metric:
    return Metric(
        name=name,
        compute=_compute_root_ratio if root else _compute_ratio,
        statistic=CustomTerms,
        better=better,
        units=units,
        label=label,
        bounds=(0 if root else -np.inf, np.inf),
        undefined_reason="the function gave NaN or infinity, or a divisor of 0",
        scale=None,
        is_stepwise=False,
    )
