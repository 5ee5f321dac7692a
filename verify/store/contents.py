"""Lists what a store holds, from its index alone."""

from dataclasses import dataclass

import numpy as np

from verify.store.archive import Archive
from verify.store.day_ranges import InitDayRange
from verify.store.manifest import StoredVariable


@dataclass(frozen=True, eq=False)
class SystemContents:
    system: str
    variables: list[str]
    inits: np.ndarray
    is_current: bool  # whether the sums have the definitions and sources of the head


def list_contents(archive: Archive) -> list[SystemContents]:
    """Return each system's sums that a report reaches, followed by those of other recipes."""
    entries = archive.read_entries(InitDayRange())
    current = {
        (item.entry, head.key, system)
        for head in archive.head.variables
        for item in archive.match_entries(head, entries)[0]
        for system in item.variable.availability
    }
    groups: dict[tuple[bool, str], tuple[dict[str, None], set[int]]] = {}
    for entry in entries:
        for variable in entry.manifest.variables:
            for system in variable.availability:
                names, inits = groups.setdefault(
                    ((entry, variable.key, system) in current, system), ({}, set())
                )
                names[variable.name] = None
                inits.update(_list_system_inits(variable, system))
    return [
        SystemContents(system, list(names), np.array(sorted(inits), "M8[s]"), is_current)
        for (is_current, system), (names, inits) in sorted(groups.items(), key=lambda item: not item[0][0])
        if inits
    ]


def _list_system_inits(variable: StoredVariable, system: str) -> list[int]:
    inventory = variable.inventory
    if inventory is None or system not in inventory.systems:
        return variable.inits
    has_cases = inventory.decode_mask(inventory.systems[system]).any(axis=(1, 2))
    return list(np.intersect1d(np.array(inventory.inits)[has_cases], variable.inits).tolist())
