"""Variable names and member labels that depend on all the GRIB files of a source."""

from collections import defaultdict
from dataclasses import replace
from itertools import product
from typing import get_args

import numpy as np

from verify.core.diagnostics import DiagnosticType
from verify.core.errors import InputError, format_list
from verify.core.variable_names import is_synonym
from verify.sources.formats.grib.arrays import GribArray
from verify.sources.formats.grib.products import ENSEMBLE_MEAN, MemberType
from verify.sources.scan_request import ScanRequest
from verify.sources.segments import FileSegment, ScanResult

DETERMINISTIC = "deterministic"
GribSegments = list[tuple[FileSegment, GribArray]]

ENSEMBLE_MEAN_SCORED = DiagnosticType(
    "grib_ensemble_mean_scored", "paired", "{source} has no members, so its ensemble mean is scored"
)


def resolve_identities(scans: list[ScanResult], request: ScanRequest) -> list[ScanResult]:
    """Return `scans` with unique member labels, and with one product under each variable's name."""
    segments = [
        (segment, segment.array)
        for scan in scans
        for segment in scan.segments
        if isinstance(segment.array, GribArray)
    ]
    updated = _label_members(segments) | _rename_deterministic_segments(segments)
    statistics = {segment.name: array for segment, array in segments if array.product.suffix}
    statistics |= {
        renamed.name: array
        for segment, array in segments
        if (renamed := updated.get(segment, segment)).name != segment.name
    }
    if not updated and not statistics:
        return scans

    rename = request.source.rename
    # A product that the recipe renames to its variable replaces that variable. It is not an extra member.
    replaced = {array.variable for name, array in statistics.items() if rename.get(name) == array.variable}
    plain_names = {segment.name for scan in scans for segment in scan.segments} | {
        name for scan in scans for name in scan.errors
    }
    plain_names -= statistics.keys()
    mean_variables = {
        name: array.variable
        for name, array in statistics.items()
        if array.product.suffix == ENSEMBLE_MEAN
        and not any(is_synonym(array.variable, other) for other in plain_names | replaced)
        and name not in (*rename, *(request.variables or ()))
    }

    resolved = []
    for scan in scans:
        scan_segments = [updated.get(segment, segment) for segment in scan.segments]
        scan_segments = [
            replace(segment, name=mean_variables.get(segment.name, segment.name))
            for segment in scan_segments
            if segment.name not in replaced
        ]
        names = dict.fromkeys(
            mean_variables.get(name, name)
            for name in [*scan.variable_names, *(segment.name for segment in scan_segments)]
        )
        diagnostics = [
            ENSEMBLE_MEAN_SCORED.make_diagnostic(mean_variables[name], source=request.name)
            for name in scan.variable_names
            if name in mean_variables
        ]
        resolved.append(
            replace(
                scan, segments=scan_segments, variable_names=list(names), notes=[*scan.notes, *diagnostics]
            )
        )
    if (
        not plain_names
        and not mean_variables
        and not statistics.keys() & {*rename, *(request.variables or ())}
    ):
        _add_missing_variable_errors(resolved, statistics, request)
    return resolved


def _add_missing_variable_errors(
    scans: list[ScanResult], statistics: dict[str, GribArray], request: ScanRequest
) -> None:
    """Explain why a source that has only statistics of a variable cannot be scored as that variable."""
    for variable in dict.fromkeys(array.variable for array in statistics.values()):
        names = [name for name, array in statistics.items() if array.variable == variable]
        scan = next(scan for scan in scans if names[0] in scan.variable_names)
        error = InputError(
            f"the source has only {format_list(names)}, not the variable itself. Add the files that have it. "
            f"To score a percentile or a probability, select it with  rename: {{{names[0]}: NAME}}  under "
            f"{request.name}; a probability also needs the key  probabilities."
        )
        scan.variable_names, scan.errors = [*scan.variable_names, variable], scan.errors | {variable: error}


def _list_cases(segment: FileSegment) -> set[tuple[int, int]]:
    """Return the segment's (initial time, lead time) pairs as integers."""
    return set(product(*(segment.coordinates[axis].astype(np.int64).tolist() for axis in ("init", "lead"))))


def _rename_deterministic_segments(segments: GribSegments) -> dict[FileSegment, FileSegment]:
    """Rename a deterministic forecast that has an ensemble for the same variable and case."""
    deterministic = [segment for segment, array in segments if array.member_type == DETERMINISTIC]
    names = {segment.name for segment in deterministic}
    ensemble_cases: dict[str, set[tuple[int, int]]] = defaultdict(set)
    for segment, array in segments:
        if array.member_type != DETERMINISTIC and segment.name in names:
            ensemble_cases[segment.name] |= _list_cases(segment)
    overlapping = {
        segment.name
        for segment in deterministic
        if segment.name in ensemble_cases and ensemble_cases[segment.name] & _list_cases(segment)
    }
    return {
        segment: replace(segment, name=f"{segment.name}_{DETERMINISTIC}")
        for segment in deterministic
        if segment.name in overlapping
    }


def _label_members(segments: GribSegments) -> dict[FileSegment, FileSegment]:
    """Where members of one run share a number, add the type to the label of all but the first type."""
    members = [(segment, array) for segment, array in segments if array.member_type != DETERMINISTIC]
    if len({array.member_type for _, array in members}) < 2:
        return {}
    types = defaultdict(set)
    for segment, array in members:
        for key in product(segment.coordinates["member"].tolist(), segment.coordinates["init"].tolist()):
            types[key].add(array.member_type)
    labels = {
        (member_type, number): f"-{number}" if member_type == "negative" else f"{member_type}_{number}"
        for (number, _), shared in types.items()
        for member_type in sorted(shared, key=get_args(MemberType).index)[1:]
    }
    updated = {}
    for segment, array in members if labels else ():
        numbers = segment.coordinates["member"].tolist()
        member = np.array([labels.get((array.member_type, number), number) for number in numbers])
        updated[segment] = replace(segment, coordinates=segment.coordinates | {"member": member})
    return updated
