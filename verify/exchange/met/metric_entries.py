"""Chooses the recipe's `metrics` from the statistics that the imported lines give."""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from verify.core.diagnostics import DiagnosticType
from verify.core.errors import InputError
from verify.exchange.met.case_sums import ImportedSums
from verify.metrics.base import Metric, MetricSpec, Sums, get_registered_metrics
from verify.metrics.events import EventStatistic
from verify.recipe.metrics import parse_request

DEFAULT_METRICS = (
    *("rmse", "mae", "bias", "acc", "vector_rmse", "s1", "crps", "spread", "ssr"),
    *("csi", "pod", "far", "ets", "frequency_bias", "fss"),
)
ECDF_CRPS = {"crps": {"estimator": "ecdf"}}

METRIC_UNDETERMINED = DiagnosticType(
    "met_metric_undetermined", "skipped", "{metric} is omitted, because some lines lack the column for it"
)


def list_metric_entries(
    variables: Sequence[tuple[str, ImportedSums]],
    requested: Sequence[Any],
    stored_keys: Container[tuple[str, str]],
) -> list[Any]:
    """Return the `requested` metrics, or else the default ones, each for the variables that can have it.

    The name of an event's metric stands for all imported thresholds and windows. No default is added for
    the (variable name, statistic key) pairs in `stored_keys`, whose metrics an earlier import chose.

    Raises:
        InputError: No variable has the sums for one of `requested`.
    """
    entries = []
    for entry in requested or DEFAULT_METRICS:
        names_by_entry: dict[str, list[str]] = defaultdict(list)
        candidates = {}
        for name, imported in variables:
            for candidate in _iter_candidates(entry, imported):
                keys = [(name, spec.statistic.key) for spec in _list_specs(candidate, name)]
                if not requested and all(key in stored_keys for key in keys):
                    continue
                if (
                    candidate == {"crps": {}}
                    and not requested
                    and not _is_determined(candidate, name, imported)
                ):
                    candidate = ECDF_CRPS
                if _is_determined(candidate, name, imported):
                    candidates[repr(candidate)] = candidate
                    names_by_entry[repr(candidate)].append(name)
                elif _is_stored(candidate, name, imported):
                    METRIC_UNDETERMINED.record_diagnostic(name, metric=next(iter(candidate)))
        if requested and not candidates:
            raise InputError(
                f"metrics: {entry} cannot be computed from the imported lines. Remove it, or import the line "
                "type that docs/how-to/exchange.md lists for it."
            )
        entries += [
            {metric: dict(settings) | {"variables": list(dict.fromkeys(names_by_entry[text]))}}
            for text, candidate in candidates.items()
            for metric, settings in candidate.items()
        ]
    return entries


def _iter_candidates(entry: Any, imported: ImportedSums) -> Iterator[Any]:
    """Yield `entry` as a mapping from the metric's name to its settings, with the imported events."""
    if not isinstance(entry, str):
        yield (
            {name: settings or {} for name, settings in entry.items()}
            if isinstance(entry, Mapping)
            else entry
        )
        return
    metric: Metric | None = get_registered_metrics().get(entry.strip().lower())
    if metric is None or not issubclass(metric.statistic, EventStatistic):
        yield {entry.strip().lower(): {}}
        return
    thresholds = defaultdict(list)
    for statistic in imported.sums:
        if type(statistic) is metric.statistic:
            thresholds[vars(statistic)["below"], vars(statistic).get("window", 0)].append(
                vars(statistic)["threshold"]
            )
    for (below, window), values in sorted(thresholds.items()):
        settings = {"thresholds": sorted(values), "below": below}
        yield {metric.name: settings | {"windows": [window]} if window else settings}


def _list_specs(entry: Any, name: str) -> tuple[MetricSpec, ...]:
    try:
        request = parse_request(entry)
    except ValueError as error:
        raise InputError(f"metrics: {error}") from None
    return request.scores if name in (request.variables or [name]) else ()


def _is_stored(entry: Any, name: str, imported: ImportedSums) -> bool:
    specs = _list_specs(entry, name)
    return bool(specs) and all(spec.statistic in imported.sums for spec in specs)


def _is_determined(entry: Any, name: str, imported: ImportedSums) -> bool:
    """Return whether the variable has the statistics of `entry`, and no component that it reads is NaN."""
    if not _is_stored(entry, name, imported):
        return False
    for spec in _list_specs(entry, name):
        pooled: Sums = imported.sums[spec.statistic].map_arrays(lambda values: values.sum(axis=(0, 1, 2)))
        if np.isnan(spec(pooled)) and np.isfinite(spec(pooled.map_arrays(np.nan_to_num))):
            return False
    return True
