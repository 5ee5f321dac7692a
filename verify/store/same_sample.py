"""Applies the same-sample rule to stored sums where a system's whole field is missing.

A system that has no value for a lead time and level at any initial time, as when xarray has padded a short
forecast with NaN, is excluded from that row. Otherwise the case is dropped for all systems. A block of
work cannot distinguish the two, so the decision is made here, when all sums of a variable are loaded.
"""

import numpy as np

from verify.core.case_index import NO_LEVEL, format_duration
from verify.core.diagnostics import DiagnosticType
from verify.core.errors import format_list
from verify.metrics.base import SAMPLE_KEY, CaseSums, Sums
from verify.metrics.conditions import is_sample_key
from verify.store.manifest import StoredVariable

SYSTEM_EXCLUDED = DiagnosticType(
    "system_without_values",
    "dropped",
    "{system} is excluded from the lead times at which it has no value: {rows}",
)


def apply_same_sample_rule(variable: StoredVariable, sums: CaseSums) -> StoredVariable:
    """Zero the dropped cases of `sums` in place, and return `variable` without the excluded rows."""
    samples = {system: sample for (system, key), sample in sums.items() if key == SAMPLE_KEY}
    if not any(sample.lacking.any() for sample in samples.values()):
        return variable
    excluded_rows, is_dropped = resolve_missing_systems(samples)
    for (_, key), components in sums.items():
        # The truth's weight and each system's missing weight remain, because coverage is computed from them.
        for name, values in vars(components).items():
            if not is_sample_key(key) or name not in ("truth_weight", "lacking", "infinite"):
                values[is_dropped] = 0
    for system in variable.availability:
        if system in excluded_rows and (rows := excluded_rows[system]).any():
            samples[system].lacking[:, rows] = samples[system].truth_weight[:, rows] = 0
            variable = exclude_system_rows(variable, system, rows)
    return variable


def resolve_missing_systems(samples: dict[str, Sums]) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Return each system's excluded (lead, level) rows, and the (init, lead, level) cases dropped for all."""
    is_scored = {system: sample.weight.any(axis=-1) for system, sample in samples.items()}
    is_any_scored = np.logical_or.reduce(list(is_scored.values()))
    excluded_rows, is_dropped = {}, np.zeros_like(is_any_scored)
    for system, sample in samples.items():
        is_missing = is_any_scored & ~is_scored[system] & sample.lacking.any(axis=-1)
        has_values = (sample.lacking < sample.truth_weight).any(axis=(0, -1))
        excluded_rows[system] = is_missing.any(axis=0) & ~has_values
        is_dropped |= is_missing & ~excluded_rows[system]
    return excluded_rows, is_dropped


def exclude_system_rows(variable: StoredVariable, system: str, rows: np.ndarray) -> StoredVariable:
    """Return `variable` with `system` unavailable in the (lead, level) mask `rows`, and a diagnostic."""
    levels_by_leads: dict[str, list[str]] = {}
    for level, lead_mask in zip(variable.levels, rows.T, strict=True):
        if lead_mask.any():
            lead_list = format_list(map(format_duration, variable.lead_times[lead_mask]))
            level_labels = levels_by_leads.setdefault(lead_list, [])
            if level != NO_LEVEL:
                level_labels.append(f"{level:g}")
    description = "; ".join(
        f"{leads} at {format_list(levels)} hPa" if levels else leads
        for leads, levels in levels_by_leads.items()
    )
    diagnostic = SYSTEM_EXCLUDED.make_diagnostic(variable.name, system=system, rows=description)
    availability = variable.availability | {system: (variable.availability[system] & ~rows).tolist()}
    return variable.model_copy(update={"availability": availability, "notes": [*variable.notes, diagnostic]})
