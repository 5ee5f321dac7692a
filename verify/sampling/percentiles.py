"""Resolution of percentile thresholds to values, in a separate pass before any sums are computed."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from functools import partial

import numpy as np

from verify.core.case_index import NO_LEVEL, CaseIndex
from verify.core.diagnostics import DiagnosticType
from verify.core.errors import InputError, format_list
from verify.core.field_batch import FieldBatch, Precision
from verify.core.fields import Field
from verify.core.fit_cache import FitCache
from verify.core.quantiles import compute_column_quantiles, compute_streamed_quantiles
from verify.kernels.validity import MAX_VALID_MAGNITUDE
from verify.metrics.events import Percentile
from verify.pairing.pairs import PairedFields

logger = logging.getLogger(__name__)

BATCH_BYTES = 32 * 2**20
# A local percentile needs all values of a point in memory, so the grid is read in slabs of this size.
SLAB_BYTES, MAX_SLABS = 512 * 2**20, 16

# Threshold values with one row per level, by threshold text and system. The system None is the truth.
ResolvedThresholds = dict[tuple[str, str | None], FieldBatch]

PERCENTILES_DEFERRED = DiagnosticType(
    "percentiles_deferred", "converted", "{percentiles} of {source}: computed in a first pass of the run"
)
PERCENTILE_VALUE = DiagnosticType("percentile_value", "converted", "{name} is {value}")
PERCENTILE_RANGE = DiagnosticType(
    "percentile_range", "converted", "{name} ranges from {minimum} to {maximum}"
)
PERCENTILE_RANGE_WITH_GAPS = DiagnosticType(
    "percentile_range_with_gaps",
    "converted",
    "{name} ranges from {minimum} to {maximum}; {point_count:,} points have none and are excluded",
)


@dataclass(eq=False)
class PercentileSample:
    """The values of one source at one level, at the scored points where the truth is valid."""

    field: Field
    truth: Field
    cases: CaseIndex
    scored_points: np.ndarray  # (point,)
    # `iter_batches` sets these two attributes.
    precision: Precision = Precision()  # noqa: RUF009
    has_values: bool = False

    @property
    def inputs(self) -> list[tuple[Field, CaseIndex]]:
        """The fields and cases that are read, which determine whether a cached result is still valid."""
        forecast_inputs = [] if self.field is self.truth else [(self.field, self.cases)]
        return [(self.truth, self.cases.to_valid_time()), *forecast_inputs]

    def iter_batches(self, wet: bool) -> Iterator[np.ndarray]:
        """Yield (field, point) arrays with NaN at excluded values. `wet` excludes values up to 0."""
        batch_size = max(1, BATCH_BYTES // (8 * self.field.member_count * len(self.scored_points)))
        for start in range(0, len(self.cases), batch_size):
            cases = self.cases[start : start + batch_size]
            batch = truth = self.truth.reader.read(cases.to_valid_time())
            if self.field is not self.truth:
                batch = self.field.reader.read(cases)
            self.precision = batch.precision
            case, member = np.nonzero(batch.rows >= 0)
            values = batch.values[batch.rows[case, member]]
            observed = (np.abs(truth.values) < MAX_VALID_MAGNITUDE) & self.scored_points
            is_included = observed[truth.rows[case, 0]] & (np.abs(values) < MAX_VALID_MAGNITUDE)
            self.has_values |= bool(is_included.any())
            if wet:
                is_included &= values > batch.precision.compute_tolerance(0.0)
            yield np.where(is_included, values, np.nan)

    def compute_quantiles(self, probabilities: list[float], *, wet: bool, local: bool) -> np.ndarray:
        """Return the quantiles with the shape (quantile, point) if `local`, and (quantile, 1) otherwise."""
        if not len(self.cases):
            return np.full((len(probabilities), len(self.scored_points) if local else 1), np.nan)
        if not local:
            quantiles = compute_streamed_quantiles(
                lambda: (values[~np.isnan(values)] for values in self.iter_batches(wet)), probabilities
            )
            return quantiles[:, None]
        point_count = len(self.scored_points)
        width, slab_quantiles = math.ceil(point_count / self.count_slabs()), []
        for start in range(0, point_count, width):
            slab = np.concatenate(
                [values[:, start : start + width].copy() for values in self.iter_batches(wet)]
            )
            slab_quantiles.append(compute_column_quantiles(slab, probabilities))
        return np.concatenate(slab_quantiles, axis=1)

    def count_slabs(self) -> int:
        """Return the number of passes that local percentiles need, or raise if it exceeds the limit."""
        point_count, field_count = len(self.scored_points), len(self.cases) * self.field.member_count
        slab_count = math.ceil(8 * point_count * field_count / SLAB_BYTES)
        if slab_count > MAX_SLABS:
            raise InputError(
                f'{self.field.origin}: "{self.field.variable}" has {point_count * field_count:,} values, '
                f"too many for local percentiles ({SLAB_BYTES * MAX_SLABS // 8:,} at most). "
                "Use a climatology."
            )
        return slab_count


def _build_level_sample(
    pair: PairedFields, system: str | None, level: int, scored_points: np.ndarray
) -> PercentileSample:
    schedule = pair.schedule
    paired = schedule.is_paired[..., level] & (
        True if system is None else schedule.availability[system][:, level]
    )
    cases = CaseIndex.from_product(schedule.inits, schedule.leads, schedule.levels[[level]])[paired.ravel()]
    # A truth field counts once for all leads that verify at its time, unless it accumulates from the init.
    if system is None and not isinstance(pair.truth.accumulation_period, str):
        cases = cases[np.unique(cases.valid_time, return_index=True)[1]]
    return PercentileSample(
        pair.truth if system is None else pair.systems[system], pair.truth, cases, scored_points
    )


def _fit_quantiles(
    samples: list[PercentileSample], probabilities: list[float], wet: bool, local: bool
) -> tuple[np.ndarray, ...]:
    """Return (quantile, level, 1 or point) values, a mask of the levels with data, and the precision."""
    logger.info("Computing percentiles of %s in %s", samples[0].field.variable, samples[0].field.source)
    quantiles = np.stack(
        [sample.compute_quantiles(probabilities, wet=wet, local=local) for sample in samples], axis=1
    )
    has_values = np.array([sample.has_values for sample in samples])
    return quantiles, has_values, np.array(astuple(samples[has_values.argmax()].precision))


def resolve_percentiles(
    pair: PairedFields, thresholds: list[str], scored_points: np.ndarray, fits: FitCache
) -> ResolvedThresholds:
    """Compute the values of percentile `thresholds`, such as "p90 wet", or load them from `fits`.

    A dry run only checks the size limit, and returns no thresholds.
    """
    groups: dict[tuple[str | None, bool, bool], list[Percentile]] = defaultdict(list)
    for percentile in map(Percentile.from_text, thresholds):
        for system in [None, *(pair.systems if percentile.own else ())]:
            groups[system, percentile.wet, percentile.local].append(percentile)
    resolved: ResolvedThresholds = {}
    for (system, wet, local), percentiles in groups.items():
        probabilities = [0.0, *(percentile.percent / 100 for percentile in percentiles)]
        samples = [
            _build_level_sample(pair, system, level, scored_points)
            for level in range(len(pair.schedule.levels))
        ]
        if fits.is_dry_run:
            for sample in samples if local else ():
                sample.count_slabs()
            PERCENTILES_DEFERRED.record_diagnostic(
                pair.variable, percentiles=format_list(percentiles), source=samples[0].field.source
            )
            continue
        (minimum, *quantiles), has_values, precision_fields = fits.get_or_fit(
            ("percentiles", pair.variable, pair.truth.source, system, wet, local),
            [field_input for level in samples for field_input in level.inputs],
            (probabilities, scored_points),
            partial(_fit_quantiles, samples, probabilities, wet, local),
        )
        precision = Precision(*precision_fields.tolist())
        for percentile, values in zip(percentiles, quantiles, strict=True):
            # A threshold at the minimum makes every value an event, unless the dry values were excluded.
            values = np.where(wet | (values > minimum), values, np.nan)
            _report_thresholds(
                percentile, values[has_values], samples[0].field, pair.schedule.levels[has_values]
            )
            resolved[str(percentile), system] = FieldBatch(
                values, np.arange(len(samples))[:, None], precision
            )
            # A point that has no threshold in one system is excluded for all systems.
            resolved[str(percentile), None].values[np.isnan(values) & has_values[:, None]] = np.nan
    return resolved


def _report_thresholds(percentile: Percentile, values: np.ndarray, field: Field, levels: np.ndarray) -> None:
    """Record the threshold at each level as a diagnostic, or raise InputError if it is undefined."""
    for level, row in zip(levels, values, strict=True):
        name = f"{percentile} of {field.source}" + ("" if level == NO_LEVEL else f" at {level:g} hPa")
        defined, units = row[~np.isnan(row)], f" {field.units}" if field.units else ""
        if not len(defined):
            cause = "no value is above 0" if percentile.wet else "it equals the minimum value"
            raise InputError(
                f'{field.origin}: "{field.variable}": {name} gives no threshold, because {cause}. '
                f"Choose a higher percentile, p{percentile.percent:g} wet for values above 0, or a number."
            )
        maximum, undefined_count = f"{defined.max():.6g}{units}", len(row) - len(defined)
        value_range = {"name": name, "minimum": f"{defined.min():.6g}", "maximum": maximum}
        if not percentile.local:
            PERCENTILE_VALUE.record_diagnostic(field.variable, name=name, value=maximum)
        elif undefined_count:
            PERCENTILE_RANGE_WITH_GAPS.record_diagnostic(
                field.variable, **value_range, point_count=undefined_count
            )
        else:
            PERCENTILE_RANGE.record_diagnostic(field.variable, **value_range)
