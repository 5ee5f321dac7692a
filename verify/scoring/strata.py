"""Stratification of the sample in time: by season, month, year, hour or user-defined labels."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from verify.core.case_index import CaseIndex
from verify.core.diagnostics import DiagnosticType
from verify.recipe.strata import StrataKeys
from verify.scoring.sum_loading import select_init_times
from verify.scoring.time_labels import TimeLabels, read_time_labels
from verify.store.manifest import StoredVariable
from verify.store.reader import VariableSums

ALL = "all"
SEASONS = ("DJF", "MAM", "JJA", "SON")
MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")

UNLABELLED_CASES = DiagnosticType(
    "unlabelled_cases", "dropped", '{percent:.3g}% of the cases have no {name}, and count only under "all"'
)


@dataclass(frozen=True, eq=False)
class Stratum:
    label: str
    kind: str | None  # the name of the stratification, or None for the whole sample
    case_mask: np.ndarray  # (init, lead)


def load_stratifications(recipe: StrataKeys) -> list[str | TimeLabels]:
    """Return the name of each calendar stratification, and the labels of each user-defined one."""
    stratifications: dict[str, str | TimeLabels] = {}
    for entry in recipe.strata:
        if isinstance(entry, str):
            stratifications[entry] = entry
        else:
            stratifications |= {name: read_time_labels(name, path) for name, path in entry.items()}
    return list(stratifications.values())


def build_strata(variable: StoredVariable, stratifications: list[str | TimeLabels]) -> list[Stratum]:
    """Return the whole sample, followed by each stratum that contains a case."""
    shape = (len(variable.inits), len(variable.leads))
    strata = [Stratum(ALL, None, np.ones(shape, bool))]
    cases = CaseIndex.from_product(variable.init_times, variable.lead_times, np.zeros(1))
    init, valid = cases.init.reshape(shape), cases.valid_time.reshape(shape)
    for stratification in stratifications:
        if isinstance(stratification, str):
            strata += [
                Stratum(label, stratification, mask)
                for label, mask in _build_calendar_masks(stratification, init, valid).items()
            ]
            continue
        masks = stratification.get_case_masks(init, valid)
        strata += [Stratum(label, stratification.name, mask) for label, mask in masks.items()]
        if unlabelled_fraction := 1 - np.logical_or.reduce(list(masks.values())).mean():
            UNLABELLED_CASES.record_diagnostic(
                variable.name, percent=float(100 * unlabelled_fraction), name=stratification.name
            )
    label_counts = Counter(stratum.label for stratum in strata)
    return [
        replace(stratum, label=f"{stratum.kind} {stratum.label}")
        if label_counts[stratum.label] > 1 and stratum.kind
        else stratum
        for stratum in strata
        if stratum.case_mask.any()
    ]


def _build_calendar_masks(stratification: str, init: np.ndarray, valid: np.ndarray) -> dict[str, np.ndarray]:
    if stratification.endswith("hour"):
        times, template = (init, "{:02}Z run") if stratification == "init_hour" else (valid, "valid {:02}Z")
        hours = times.astype("M8[h]").astype(int) % 24
        return {template.format(hour): hours == hour for hour in np.unique(hours)}
    if stratification == "year_month":
        valid_months = valid.astype("M8[M]")
        return {str(month): valid_months == month for month in np.unique(valid_months)}
    years, months = np.divmod(valid.astype("M8[M]").astype(int), 12)
    if stratification == "year":
        return {str(1970 + year): years == year for year in np.unique(years)}
    names, numbers = (MONTHS, months) if stratification == "month" else (SEASONS, (months + 1) % 12 // 3)
    return {name: numbers == number for number, name in enumerate(names)}


def select_case_sums(stored: VariableSums, cases: np.ndarray) -> VariableSums:
    """Return the sums of the cases in the (init, lead) mask `cases`. Other cases are dropped or zeroed."""
    if cases.all():
        return stored
    init_mask = np.asarray(cases.any(axis=1))

    def select_cases(values: np.ndarray) -> np.ndarray:
        values = values[init_mask]
        values[~cases[init_mask]] = 0
        return values

    return VariableSums(
        select_init_times(stored.variable, init_mask),
        {key: sums.map_arrays(select_cases) for key, sums in stored.sums.items()},
    )
