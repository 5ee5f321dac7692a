"""The fraction of the possible sample that is missing in each cell, attributed to its source.

The same-sample rule removes a system's missing values from every score, so gates measure them here:
whole fields from the manifest's inventory, and points and members from the `Sample` sums.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from verify.core.case_index import NO_LEVEL, CaseIndex, format_duration
from verify.core.diagnostics import collect_diagnostics
from verify.core.errors import format_list
from verify.core.inventory import Inventory
from verify.metrics.base import SAMPLE_KEY, Sums
from verify.recipe.periods import get_period_bounds
from verify.recipe.schema import Recipe
from verify.scoring.strata import ALL, Stratum, build_strata
from verify.scoring.time_labels import TimeLabels
from verify.store.manifest import StoredVariable
from verify.store.reader import VariableSums

FIELD_KEYS = ["system", "variable", "truth", "level", "lead", "stratum"]
KEYS = [*FIELD_KEYS, "region"]
SHARES = ["missing", "missing_members", "infinite", "missing_truth"]
FIELD_COUNTS = ["available", "absent", "paired", "expected", "unobserved"]
POINT_SHARES = ["missing_points", "missing_members", "infinite"]
DAY_SECONDS = 86_400


def _divide_or_zero(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Return the quotient, or 0 where `denominator` is 0."""
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.inf))


def _build_frame(
    variable: StoredVariable, system: str, stratum: str, columns: dict[str, np.ndarray]
) -> pd.DataFrame:
    """Flatten (lead, level) or (lead, level, region) arrays to labelled rows."""
    shape = next(iter(columns.values())).shape
    lead, level, *region = np.indices(shape).reshape(len(shape), -1)
    levels = np.array(variable.levels, float)
    labels = {
        "system": system,
        "variable": variable.name,
        "truth": variable.truth or "",
        "level": np.where(levels == NO_LEVEL, np.nan, levels)[level],
        "lead": np.array([format_duration(step) for step in variable.lead_times], object)[lead],
        "stratum": stratum,
    }
    if region:
        labels["region"] = np.array(list(variable.regions), object)[region[0]]
    return pd.DataFrame(labels | {name: values.ravel() for name, values in columns.items()})


def _find_expected_truth(variable: StoredVariable, observed: np.ndarray) -> np.ndarray:
    """Return an (init, lead, level) mask of the cases on the truth's own levels and time steps.

    A daily truth is not incomplete for lacking the valid times of 6-hourly forecasts.
    """
    cases = CaseIndex.from_product(variable.init_times, variable.lead_times, np.zeros(1))
    valid = cases.valid_time.astype("M8[s]").astype(np.int64).reshape(observed.shape[:2])
    times = np.unique(valid[observed.any(axis=2)])
    expected = (valid - times[0]) % max(np.gcd.reduce(times - times[0]), 1) == 0
    if times[-1] - times[0] >= 2 * DAY_SECONDS:
        expected &= np.isin(valid % DAY_SECONDS, times % DAY_SECONDS)
    return np.asarray(expected[..., None] & observed.any(axis=(0, 1)))


def _count_runs_beyond_forecasts(
    variable: StoredVariable, inventory: Inventory, period: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Count, by lead, the runs in `period` before the first and after the last run of any forecast.

    The runs continue at the median interval, and count if they are also valid in `period`.
    Returns all of them, and those that are valid within the truth's time span.
    """
    inits, leads = np.array(inventory.inits), variable.lead_times.astype("m8[s]").astype(np.int64)
    start, stop = (bound.astype(np.int64) for bound in get_period_bounds(period))
    step = int(np.median(np.diff(inits))) if len(inits) > 1 else DAY_SECONDS

    def count_runs(first: np.ndarray, last: np.ndarray) -> np.ndarray:
        before = (inits[0] - first) // step - np.maximum(-((last - inits[0]) // step), 1) + 1
        after = (last - inits[-1]) // step - np.maximum(-((inits[-1] - first) // step), 1) + 1
        return np.asarray(np.maximum(before, 0) + np.maximum(after, 0))

    first, last = np.full(len(leads), start), stop - 1 - leads
    truth_first, truth_last = (time - leads for time in inventory.truth_span)
    return count_runs(first, last), count_runs(np.maximum(first, truth_first), np.minimum(last, truth_last))


def count_fields(
    variable: StoredVariable, recipe: Recipe, stratifications: list[str | TimeLabels]
) -> Iterator[pd.DataFrame]:
    """Yield `FIELD_COUNTS` for each candidate and stratum, including fields that were never paired."""
    if (inventory := variable.inventory) is None:
        yield from _count_legacy_fields(variable, recipe, stratifications)
        return
    variable = variable.model_copy(update=inventory.model_dump(include={"inits", "leads", "levels"}))
    observed = inventory.decode_mask(inventory.truth)
    masks = {name: inventory.decode_mask(encoded) for name, encoded in inventory.systems.items()}
    offered = np.logical_or.reduce([masks[name] for name in masks if name in recipe.forecasts])
    empty_mask = np.zeros_like(offered)
    for name, blend in recipe.blends.items():
        masks[name] = np.logical_and.reduce([masks.get(part, empty_mask) for part in blend.parts])
    paired = offered & observed
    for mask in masks.values():
        paired &= mask | ~mask.any(axis=0)
    baseline = masks.get(recipe.baseline or "", empty_mask)
    available = offered & observed & (baseline | ~baseline.any(axis=0))
    expected = offered & _find_expected_truth(variable, observed)
    in_period = recipe.is_in_period(variable.init_times)
    with collect_diagnostics():
        strata = build_strata(variable, stratifications)
    for stratum in strata:
        selected = (stratum.case_mask & in_period[:, None])[..., None]
        extra_runs = extra_observed = extra_available = np.zeros(offered.shape[1:], int)
        if recipe.period and stratum.label == ALL:
            counts = _count_runs_beyond_forecasts(variable, inventory, recipe.period)
            extra_runs, extra_observed = (count[:, None] * paired.any(axis=0) for count in counts)
            if recipe.baseline not in (*recipe.forecasts, *recipe.blends):
                # Persistence and climatology exist wherever the truth does.
                extra_available = extra_observed
        shared = {
            "available": (selected & available).sum(axis=0) + extra_available,
            "paired": (selected & paired).sum(axis=0),
            "expected": (selected & expected).sum(axis=0) + extra_runs,
            "unobserved": (selected & expected & ~observed).sum(axis=0) + extra_runs - extra_observed,
        }
        for system in recipe.systems:
            absent = (selected & available & ~masks.get(system, empty_mask)).sum(axis=0) + extra_available
            yield _build_frame(variable, system, stratum.label, shared | {"absent": absent})


def describe_absent_runs(variables: list[StoredVariable], recipe: Recipe) -> Iterator[str]:
    """Yield a sentence for the initial times that some forecasts lack, which `coverage` does not include."""
    counts: dict[tuple[str, int, int], list[str]] = defaultdict(list)
    for variable in variables:
        if (inventory := variable.inventory) is None:
            continue
        observed = inventory.decode_mask(inventory.truth)
        in_period = recipe.is_in_period(np.array(inventory.inits, "M8[s]"))
        has_runs = {
            name: (inventory.decode_mask(encoded) & observed).any(axis=(1, 2)) & in_period
            for name, encoded in inventory.systems.items()
            if name in recipe.forecasts
        }
        total_count = int(np.count_nonzero(np.logical_or.reduce(list(has_runs.values()))))
        for name, mask in has_runs.items():
            if 0 < (count := int(mask.sum())) < total_count:
                counts[name, total_count - count, total_count].append(variable.name)
    for system in dict.fromkeys(key[0] for key in counts):
        _, absent_count, total_count = key = max(
            (key for key in counts if key[0] == system), key=lambda key: key[1]
        )
        names = (
            "" if len(counts[key]) == len(variables) else f" of {format_list(dict.fromkeys(counts[key]), 3)}"
        )
        yield f"{system} lacks {absent_count:,} of {total_count:,} initial times{names}; they are dropped."


def _count_legacy_fields(
    variable: StoredVariable, recipe: Recipe, stratifications: list[str | TimeLabels]
) -> Iterator[pd.DataFrame]:
    """Assign the variable's overall fractions of absent fields to each cell, for lack of an inventory."""
    # A manifest of release 0.1.0 records absent fields only in its diagnostics.
    fractions = {
        note.fields["source"]: int(note.fields["dropped_count"]) / int(note.fields["total_count"])
        for note in variable.notes
        if note.code == "cases_dropped"
    }
    with collect_diagnostics():
        strata = build_strata(variable, stratifications)
    for stratum in strata:
        for system in recipe.systems:
            absent, unobserved = fractions.get(system, 0.0), fractions.get("the truth", 0.0)
            counts = dict(zip(FIELD_COUNTS, (1, absent, 1 - absent, 1, unobserved), strict=True))
            columns = {name: np.full(variable.shape[1:], count, float) for name, count in counts.items()}
            yield _build_frame(variable, system, stratum.label, columns)


@dataclass(frozen=True, eq=False)
class _CaseWeights:
    """Weights of one system against the baseline, as (init, lead, level, region)."""

    available: np.ndarray  # where the truth and the baseline have a value
    missing: np.ndarray  # the part of `available` at which the system has no finite value
    missing_members: np.ndarray  # the fraction of members lost, beyond the baseline's fraction


def _compute_member_fraction(sample: Sums) -> np.ndarray:
    return _divide_or_zero(sample.members, sample.members.max(axis=(0, 1, 3), keepdims=True))


def _compare_samples(
    variable: StoredVariable,
    samples: dict[str, Sums],
    system: str,
    baseline: str | None,
    truth_weight: np.ndarray,
) -> _CaseWeights:
    """Return the weights that `system` misses, relative to the truth and `baseline`."""
    sample, reference = samples[system], samples.get(baseline or "")
    baseline_missing = reference.lacking if reference else 0.0
    available = truth_weight - baseline_missing
    # Exact unless a third system also has gaps in the same field; then it is an upper bound.
    missing = np.minimum(sample.lacking, available - sample.weight)
    for name in samples.keys() - {system, baseline}:
        # A case that a third system lacks entirely has no common weight to subtract.
        dropped = (samples[name].lacking >= truth_weight) & (sample.weight == 0)
        missing = np.where(dropped, sample.lacking - baseline_missing, missing)
    missing = np.where(np.array(variable.availability[system])[..., None], np.maximum(missing, 0), available)
    expected_fraction = 1.0 if reference is None else _compute_member_fraction(reference)
    lost = np.maximum(expected_fraction - _compute_member_fraction(sample), 0) * (sample.weight > 0)
    return _CaseWeights(available, missing, lost)


def measure_points(stored: VariableSums, recipe: Recipe, strata: list[Stratum]) -> Iterator[pd.DataFrame]:
    """Yield the shares of points and members that are missing or infinite within the paired fields."""
    samples = {system: sums for (system, key), sums in stored.sums.items() if key == SAMPLE_KEY}
    if not samples:
        return
    truth_weight = np.maximum.reduce([sample.truth_weight for sample in samples.values()])
    for system, sample in samples.items():
        weights = _compare_samples(stored.variable, samples, system, recipe.baseline, truth_weight)
        if stored.unmatched is not None:
            # A case whose sums are not comparable is no evidence for any system.
            weights = replace(weights, missing=np.where(stored.unmatched, weights.available, weights.missing))
        for stratum in strata:

            def sum_cases(values: np.ndarray, cases: np.ndarray = stratum.case_mask) -> np.ndarray:
                return np.asarray(values.sum(axis=0, where=cases[..., None, None]))

            columns = {
                "missing_points": _divide_or_zero(sum_cases(weights.missing), sum_cases(weights.available)),
                "missing_members": _divide_or_zero(
                    sum_cases(weights.missing_members), sum_cases(sample.weight > 0)
                ),
                "infinite": _divide_or_zero(sum_cases(sample.infinite), sum_cases(truth_weight)),
                "observed": sum_cases(truth_weight > 0),
            }
            yield _build_frame(stored.variable, system, stratum.label, columns)


def _list_domain_gaps(variable: StoredVariable, recipe: Recipe) -> Iterator[tuple[str, str, float]]:
    """Yield each system and region, with the share of the region outside the system's domain."""
    is_forecast = recipe.baseline in recipe.forecasts and recipe.baseline in variable.availability
    gaps = variable.domain_gaps.get(str(recipe.baseline) if is_forecast else "", {})
    for system in recipe.systems:
        sources = recipe.blends[system].parts if system in recipe.blends else [system]
        shares = [gaps.get(source, {}) for source in sources]
        for region in dict.fromkeys([*variable.regions, *(name for share in shares for name in share)]):
            yield system, region, max(share.get(region, 0.0) for share in shares)


def build_completeness_table(
    variables: list[StoredVariable],
    recipe: Recipe,
    stratifications: list[str | TimeLabels],
    points: list[pd.DataFrame],
) -> pd.DataFrame:
    """Return `SHARES`, as fractions, for every system and cell that the sources offered."""
    frames = []
    for variable in variables:
        fields = pd.concat(count_fields(variable, recipe, stratifications))
        regions = pd.DataFrame(_list_domain_gaps(variable, recipe), columns=["system", "region", "outside"])
        frames.append(fields.merge(regions, on="system").assign(exact=variable.inventory is not None))
    table = pd.concat(frames)
    if points:
        table = table.merge(pd.concat(points), "left", KEYS)
    table = table.reindex(columns=[*KEYS, *FIELD_COUNTS, "exact", "outside", *POINT_SHARES, "observed"])
    table = table.fillna(dict.fromkeys(POINT_SHARES, 0.0))
    # A truth field that exists but has no value in the region is as absent as one that does not exist.
    empty = (table["paired"] - table["observed"]).clip(lower=0).where(table["exact"]).fillna(0)
    missing = table["absent"] + table["missing_points"] * table["paired"]
    missing += table["outside"] * (table["available"] - missing)
    missing_truth = _divide_or_zero((table["unobserved"] + empty).to_numpy(), table["expected"].to_numpy())
    return table.assign(
        missing=np.minimum(_divide_or_zero(missing.to_numpy(), table["available"].to_numpy()), 1),
        missing_truth=missing_truth if recipe.period else 0.0,
    )[[*KEYS, *SHARES]].reset_index(drop=True)
