"""Base classes of statistics and metrics, and the registry of built-in metrics.

A statistic reduces forecast and truth fields to sums that can be added over initial times. A metric is
a pure function of those sums after they have been added (pooled). To add a metric, define it with
`@metric` in any module of this package; the registry imports them all.
"""

import importlib
import pkgutil
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cache
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, TypeVar

import numpy as np

from regions.grids import Grid
from verify.core.auxiliary import AuxiliaryRequirement
from verify.core.field_batch import FieldBatch

if TYPE_CHECKING:
    from verify.metrics.sample import Sample

Array = np.ndarray
# A function of one `Sums` subclass.
SumsFunction = Callable[[Any], Array]
BoundsFunction = Callable[[Any, Any], tuple[Array | float, Array | float]]
MetricFunctionT = TypeVar("MetricFunctionT", bound=Callable[..., Array])


@dataclass(frozen=True)
class SumsComponent:
    """The declaration of one array of a `Sums` subclass."""

    serialized_name: str
    dims: tuple[str, ...]


def declare_component(serialized_name: str, *dims: str) -> Any:
    """Declare an array of a `Sums` subclass.

    Args:
        serialized_name: The name of the array in store files. The attribute must have the same name.
        dims: The names of the array's trailing dimensions, which follow (case, region).
    """
    return SumsComponent(serialized_name, dims)


class Sums(SimpleNamespace):
    """Named float64 arrays (components) that can be added over initial times.

    All components share their leading axes, which are (case, region) when a statistic returns them. A case
    is one initial time at one lead time and level. `vars(sums)` maps each component's name to its array,
    and code that handles any statistic builds a plain `Sums(**arrays)`. A subclass declares the components
    of one statistic:

        class RankSums(Sums):
            ranks: Array = declare_component("ranks", "rank")

    Attributes:
        component_dims: The trailing dimension names of each declared component.
    """

    component_dims: ClassVar[Mapping[str, tuple[str, ...]]] = {}

    def __init_subclass__(cls) -> None:
        component_dims = dict(cls.component_dims)
        for name, component in list(vars(cls).items()):
            if not isinstance(component, SumsComponent):
                continue
            if name != component.serialized_name:
                raise TypeError(
                    f'{cls.__name__}.{name} is stored as "{component.serialized_name}". Component names are '
                    "part of the store format, so renaming one requires a store migration."
                )
            component_dims[name] = component.dims
            # Reading a component that an instance does not have must raise AttributeError.
            delattr(cls, name)
        cls.component_dims = component_dims

    def map_arrays(self, transform: Callable[[Array], Array]) -> Self:
        """Return sums of the same type with `transform` applied to every component."""
        return type(self)(**{name: transform(values) for name, values in vars(self).items()})


# The store key of the sums that describe the sample itself, such as its weight and member count.
SAMPLE_KEY = "Sample"

# Sums with the axes (case, region, ...), by system name and statistic key.
CaseSums = dict[tuple[str, str], Sums]


@dataclass(frozen=True)
class Axis:
    """The coordinate values and units of a curve's dimension."""

    values: list[float]
    units: str


@dataclass(frozen=True)
class Curve:
    """An array-valued result for scores.nc, such as a spectrum or a rank histogram.

    Attributes:
        values: The result, with the leading axes of the pooled sums.
        axes: The names of the trailing dimensions.
        coordinates: The coordinates of those dimensions that depend on the system, such as ranks.
    """

    values: Array
    axes: tuple[str, ...]
    coordinates: Mapping[str, Axis] = field(default_factory=dict)


def format_setting(value: Any) -> str:
    """Format the value of a metric's setting for a label."""
    if isinstance(value, tuple):
        return ",".join(map(format_setting, value))
    return f"{value:.12g}" if isinstance(value, float) else str(value)


@dataclass(frozen=True)
class WorkingMemory:
    """The memory that a statistic needs, in bytes for each grid point and case of float32 fields.

    The engine itself counts the fields, an ensemble's mean and variance, and the masks of events.

    Attributes:
        scratch: Temporary arrays, which are freed when `compute_sums` returns.
        per_member: Further temporary arrays for each ensemble member.
        shared: Results that are cached on the sample once for all systems.
        per_system: Results that are cached on the sample for each system.
        per_system_member: Results that are cached on the sample for each member of each system.
        caches_events: Whether the masks of the statistic's events are cached on the sample.
    """

    scratch: float = 0
    per_member: float = 0
    shared: float = 0
    per_system: float = 0
    per_system_member: float = 0
    caches_events: bool = True


@dataclass(frozen=True)
class Statistic:
    """A reduction of forecast and truth fields to additive sums.

    A subclass is a frozen dataclass that sets the class attributes and implements `compute_sums`. Its
    dataclass fields are settings in the recipe, where `thresholds` and `windows` list values for the fields
    `threshold` and `window`. Field names are part of `key`, and therefore of the store format.

    Attributes:
        serialized_name: The name in store keys. It must not change when the class is renamed.
        sums_type: The `Sums` subclass that `compute_sums` returns. Methods whose argument is annotated
            `Any` here receive sums with its components.
        uses_all_systems: Whether one system's sums depend on the other systems' fields. The engine then
            provides those as `Sample.systems`, and recomputes the sums when any system changes.
        working_memory: The memory that `compute_sums` needs, from which blocks and workers are sized.
        version: The version of the algorithm. Increment it when a change alters the sums, so that the
            stored ones are recomputed and never combined with new ones.

    Example:
        @dataclass(frozen=True)
        class TruthAmounts(Statistic):
            serialized_name = "Amounts"
            sums_type = AmountSums

            def compute_sums(self, forecast, sample):
                values = sample.truth.values[sample.truth.rows[:, 0]]
                return AmountSums(weight=sample.weight, truth=sample.sum_by_region(values))
    """

    serialized_name: ClassVar[str]
    sums_type: ClassVar[type[Sums]] = Sums
    uses_all_systems: ClassVar[bool] = False
    version: ClassVar[int] = 1
    working_memory: ClassVar[WorkingMemory] = WorkingMemory(scratch=64, per_member=16)

    @property
    def key(self) -> str:
        """The name of the statistic, with its settings, in the store."""
        settings = ", ".join(f"{item.name}={getattr(self, item.name)}" for item in fields(self))
        return f"{self.serialized_name}({settings})"

    @property
    def component_dims(self) -> Mapping[str, tuple[str, ...]]:
        """The names of each component's dimensions after (case, region), by component name."""
        return self.sums_type.component_dims

    def resolve_stored(self, stored_keys: Container[str]) -> "Statistic":
        """Return this statistic, or its earlier definition if `stored_keys` has only the key of that one."""
        return self

    @property
    def auxiliary_requirements(self) -> tuple[AuxiliaryRequirement, ...]:
        """The fields that `compute_sums` reads in addition to forecast and truth, such as a climatology."""
        return ()

    def get_unsupported_reason(self, grid: Grid) -> str | None:
        """Return the reason why the statistic cannot be computed on `grid`, or None if it can."""
        return None

    def get_working_memory(self, grid: Grid) -> WorkingMemory:
        """Return `working_memory`. Override it where the memory depends on the grid or on a setting."""
        return self.working_memory

    def compute_sums(self, forecast: FieldBatch, sample: "Sample") -> Sums:
        """Reduce one system's fields to sums.

        Args:
            forecast: The system's members for each case of the block.
            sample: The truth, the regions and weights, and the points that are valid in every system.

        Returns:
            An instance of `sums_type` whose components have the leading axes (case, region).
        """
        raise NotImplementedError

    @classmethod
    def compute_variant_sums(
        cls, statistics: Sequence[Self], forecast: FieldBatch, sample: "Sample"
    ) -> list[Sums]:
        """Return the sums of several instances of this class. Override it where they can share work."""
        return [statistic.compute_sums(forecast, sample) for statistic in statistics]

    def find_informative(self, sums: Any) -> Array | None:
        """Return a mask of the sums that can distinguish two systems, or None if all of them can.

        For a statistic of an event, these are the sums in which the event was forecast or observed.
        """
        return None

    def prepare_for_pooling(self, sums: Any) -> Sums:
        """Return equivalent sums that can be added along axis 0 (initial time) without cancellation."""
        return sums

    def get_axes(self, grid: Grid) -> dict[str, Axis]:
        """Return the coordinates of the dimensions of the statistic's curves, by dimension name."""
        return {}

    def compute_curves(self, pooled: Any) -> dict[str, Curve]:
        """Return the array-valued results of the pooled sums, by their variable name in scores.nc."""
        return {}


@dataclass(frozen=True)
class Failure:
    """The treatment of a forecast that is too poor for a metric to have a finite value.

    Attributes:
        reason: The explanation that is shown for the cell.
        substitute: Returns the value that replaces the undefined one in gains and significance tests. It
            returns NaN where the sample, and not the forecast, is the cause.
    """

    reason: str
    substitute: SumsFunction


@dataclass(frozen=True)
class Metric:
    """A function of pooled sums, with the metadata that `metric` documents."""

    name: str
    compute: Callable[..., Array]
    statistic: type[Statistic]
    better: Literal["lower", "higher"] | float | None
    units: str
    label: str
    bounds: tuple[float, float]
    undefined_reason: str
    scale: SumsFunction | None
    is_stepwise: bool
    caveat: SumsFunction | None = None
    perfect: SumsFunction | None = None
    failure: Failure | None = None
    sample_bounds: BoundsFunction | None = None

    def get_units(self, units: str | None) -> str | None:
        """Return the units of the metric for a variable in `units`."""
        if "{}" not in self.units:
            return self.units
        return units and self.units.replace("({})", units if units.isalpha() else "({})").replace("{}", units)


_METRICS: dict[str, Metric] = {}


def metric(
    statistic: type[Statistic],
    *,
    better: Literal["lower", "higher"] | float | None,
    units: str = "{}",
    label: str | None = None,
    bounds: tuple[float, float] = (0, np.inf),
    undefined: str = "undefined for this sample",
    scale: SumsFunction | None = None,
    stepwise: bool = False,
    caveat: SumsFunction | None = None,
    perfect: SumsFunction | None = None,
    failure: Failure | None = None,
    sample_bounds: BoundsFunction | None = None,
) -> Callable[[MetricFunctionT], MetricFunctionT]:
    """Register a function of pooled sums as a metric that recipes can name.

    The function's name is the metric's name, its keyword-only arguments are settings in the recipe, and its
    docstring is its entry in docs/reference/metric-reference.md. Multiplying all sums by one factor
    must not change its value.

    Args:
        statistic: The statistic whose sums the function takes.
        better: "lower", "higher" (1 is perfect, unless `perfect` is given), a target value, or None for a
            metric with no verdict.
        units: A template in which "{}" is the variable's units, or "[name]" for the units of that axis of
            the statistic.
        label: The name on the scorecard. The default is the function's name in upper case.
        bounds: The lowest and highest possible value.
        undefined: The explanation that is shown where the function gives NaN or infinity.
        scale: For a metric with a target, returns the baseline's value that gains are divided by
            (default 1).
        stepwise: Whether the metric is piecewise constant. Such a metric cannot be linearized, so it is
            tested by resampling.
        caveat: Returns a remark for each value, or an empty string where there is none.
        perfect: For "higher", returns the value of a perfect forecast where that depends on the sample.
        failure: The treatment of a forecast that is too poor to have a finite value.
        sample_bounds: Returns bounds narrower than `bounds`, from the statistic and its pooled sums.

    Returns:
        A decorator that registers the function and returns it unchanged.

    Example:
        @metric(PointErrors, better="lower")
        def mae(errors: ErrorSums) -> Array:
            return errors.absolute / errors.weight
    """

    def register_metric(compute: MetricFunctionT) -> MetricFunctionT:
        name = compute.__name__
        _METRICS[name] = Metric(
            name=name,
            compute=compute,
            statistic=statistic,
            better=better,
            units=units,
            label=label or name.upper(),
            bounds=bounds,
            undefined_reason=undefined,
            scale=scale,
            is_stepwise=stepwise,
            caveat=caveat,
            perfect=perfect,
            failure=failure,
            sample_bounds=sample_bounds,
        )
        return compute

    return register_metric


@cache
def _import_metric_modules() -> None:
    package = importlib.import_module("verify.metrics")
    for module in pkgutil.iter_modules(package.__path__, "verify.metrics."):
        importlib.import_module(module.name)


def get_registered_metrics() -> dict[str, Metric]:
    """Return all built-in metrics by name."""
    _import_metric_modules()
    return _METRICS


@dataclass(frozen=True)
class MetricSpec:
    """A metric with a value for every setting: one scorecard row for each variable and level.

    Calling it with pooled sums returns the score, with NaN where that is not finite.

    Attributes:
        options: The keyword arguments of the metric's function.
        variant: A label for the settings, other than threshold and window, that differ from their defaults.
    """

    metric: Metric
    statistic: Statistic
    options: tuple[tuple[str, Any], ...] = ()
    variant: str = ""

    def __call__(self, sums: Sums) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            values = self.metric.compute(sums, **dict(self.options))
        return np.where(np.isfinite(values), values, np.nan)

    def compute_comparable(self, sums: Sums) -> Array:
        """Return the score, with the metric's substitute where the forecast is too poor to have one."""
        values = self(sums)
        if self.metric.failure is None:
            return values
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(np.isnan(values), self.metric.failure.substitute(sums), values)

    def get_bounds(self, pooled: Sums) -> tuple[Array | float, Array | float]:
        """Return the lowest and highest possible value in each cell."""
        if self.metric.sample_bounds is None:
            return self.metric.bounds
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.metric.sample_bounds(self.statistic, pooled)
