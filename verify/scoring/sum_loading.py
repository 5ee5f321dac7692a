"""Loading of a variable's sums in subsets of levels that fit in memory."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from verify.store.manifest import StoredVariable
from verify.store.reader import Store, VariableSums

SUBSET_BYTES = 256 * 2**20
SUMS_PER_STATISTIC = 4


def select_init_times(variable: StoredVariable, mask: np.ndarray) -> StoredVariable:
    return variable.model_copy(update={"inits": np.array(variable.inits)[mask].tolist()})


def _select_levels(variable: StoredVariable, levels: slice) -> StoredVariable:
    availability = {name: [row[levels] for row in rows] for name, rows in variable.availability.items()}
    # A percentile threshold has a value for each level.
    statistics = {
        key: {
            name: replace(axis, values=axis.values[levels]) if name == "threshold" else axis
            for name, axis in axes.items()
        }
        for key, axes in variable.statistics.items()
    }
    changes = {"levels": variable.levels[levels], "availability": availability, "statistics": statistics}
    return variable.model_copy(update=changes)


def iter_level_subsets(store: Store, variable: StoredVariable, systems: list[str]) -> Iterator[VariableSums]:
    """Yield the sums of `systems` in subsets of levels of about `SUBSET_BYTES` each."""
    axis_lengths = [
        max([1, *(len(axis.values) for axis in axes.values())]) for axes in variable.statistics.values()
    ]
    cells_per_level = (
        len(variable.inits) * len(variable.leads) * len(variable.regions) * len(variable.availability)
    )
    levels_per_subset = max(
        1, SUBSET_BYTES // (8 * cells_per_level * SUMS_PER_STATISTIC * (1 + sum(axis_lengths)))
    )
    subsets = [
        _select_levels(variable, slice(start, start + levels_per_subset))
        for start in range(0, len(variable.levels), levels_per_subset)
    ]
    return map(partial(_select_systems, systems=systems), store.iter_sums(subsets))


def _select_systems(stored: VariableSums, systems: list[str]) -> VariableSums:
    return replace(stored, sums={key: sums for key, sums in stored.sums.items() if key[0] in systems})
