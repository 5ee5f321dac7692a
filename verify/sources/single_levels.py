"""Extraction of one pressure level as a variable of its own, for a recipe that lists a name such as z500."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from verify.core.case_index import NO_LEVEL
from verify.core.level_names import is_height_name, parse_level_name
from verify.core.variable_names import match_variable_names
from verify.sources.segments import ScanResult


def add_single_levels(scan: ScanResult, requested: Collection[str]) -> ScanResult:
    """Return `scan` with a variable for each of the `requested` names that denotes one of its levels."""
    for name in requested:
        parts = parse_level_name(name)
        if parts is None or name in scan.variable_names or is_height_name(name):
            continue
        if not parts.is_certain and name not in scan.level_labels:
            continue
        variable = match_variable_names([parts.variable], scan.variable_names)[0].get(
            parts.variable, parts.variable
        )
        segments = []
        for segment in (segment for segment in scan.segments if segment.name == variable):
            if (indices := np.flatnonzero(segment.coordinates["level"] == parts.level)).size:
                part = segment.select_indices("level", indices) if "level" in segment.dims else segment
                coordinates = part.coordinates | {"level": np.array([NO_LEVEL])}
                segments.append(replace(part, name=name, coordinates=coordinates))
        errors = {name: scan.errors[variable]} if variable in scan.errors else {}
        if segments or errors:
            scan = replace(
                scan,
                variable_names=[*scan.variable_names, name],
                segments=scan.segments + segments,
                errors=scan.errors | errors,
            )
    return scan
