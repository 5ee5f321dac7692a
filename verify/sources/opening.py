"""Opening one source of a recipe: its files are scanned, and the segments of each variable form a `Field`."""

import logging
import math
from collections import defaultdict
from dataclasses import dataclass, field, replace

from verify.core.accumulation import format_accumulation_period
from verify.core.conventions import UNSPECIFIED_CONVENTION, infer_convention
from verify.core.credentials import redact_url
from verify.core.diagnostics import Diagnostic, DiagnosticType, collect_diagnostics, record_diagnostics
from verify.core.errors import InputError
from verify.core.fields import Field, StorageInfo
from verify.core.level_names import parse_level_name
from verify.core.units import integrate_rate_units
from verify.core.variable_names import match_variable_names, suggest_variable
from verify.recipe.durations import parse_accumulation_period
from verify.recipe.sources import SourceConfig
from verify.sources.channel_cache import ChannelArray
from verify.sources.discovery import find_source_paths
from verify.sources.limits import MAX_CASES, MAX_GRID_POINTS, MAX_MEMBERS, check_size
from verify.sources.model_outputs import derive_aurora_step
from verify.sources.scan_request import ScanRequest
from verify.sources.scanning import scan_locations
from verify.sources.segment_merger import SegmentMerger, select_members
from verify.sources.segment_reader import SegmentReader
from verify.sources.segments import FileSegment, ScanResult
from verify.sources.single_levels import add_single_levels
from verify.sources.variable_aliases import find_variable_aliases

logger = logging.getLogger(__name__)

VARIABLE_NAME_MATCHED = DiagnosticType("variable_name_matched", "paired", '{source} calls it "{stored_name}"')
VARIABLE_ALIAS_MERGED = DiagnosticType(
    "variable_alias_merged", "paired", 'some files of {source} call it "{stored_name}"'
)


@dataclass(frozen=True)
class OpenedSource:
    """The lazy fields of one source, keyed by the recipe's variable names."""

    label: str
    variable_names: list[str]  # including those that were not requested
    fields: dict[str, Field]
    # The error of each variable that cannot be interpreted. It is raised only if the variable is scored.
    errors: dict[str, InputError]
    notes: tuple[Diagnostic, ...] = ()
    file_count: int = 0
    is_truth: bool = False
    # The variable of each array whose name, such as z500, was read as a level.
    level_arrays: dict[str, str] = field(default_factory=dict)


def open_source(
    name: str, source: SourceConfig, requested: list[str] | None, *, is_truth: bool
) -> OpenedSource:
    """Scan the source `name` and return the `requested` variables, or all variables if that is None."""
    paths = [path for path in source.path if isinstance(path, str)]
    label = f'the {"function" if source.function else "dataset"} given as "{name}"'
    if paths:
        label = f"{redact_url(paths[0])} and others" if len(paths) > 1 else redact_url(paths[0])
    locations = [path for path in source.path if not isinstance(path, str)]
    any_file = source.function is not None
    locations += dict.fromkeys(
        location for path in paths for location in find_source_paths(path, name, any_file=any_file)
    )
    logger.info("Scanning %s: %s (%d locations)", name, label, len(locations))
    scans = list(scan_locations(locations, ScanRequest(name, source, requested, is_truth)))
    if time_step := derive_aurora_step(scans, name, label):
        source = source.model_copy(update={"time_step": time_step})
        scans = list(scan_locations(locations, ScanRequest(name, source, requested, is_truth)))
    scans = [add_single_levels(scan, requested or ()) for scan in scans]
    if not any(scan.variable_names for scan in scans) and (
        skipped := [diagnostic for scan in scans for diagnostic in scan.notes]
    ):
        raise InputError(f"{label}: no file can be read. {skipped[0].text}.")

    with collect_diagnostics() as diagnostics:
        variables, errors = _resolve_variable_names(name, label, source, scans, requested)
        fields, errors = _build_fields(name, label, source, scans, requested, variables, errors)
    logger.debug("Opened %s: fields %s, errors in %s", name, list(fields), list(errors))
    return OpenedSource(
        label,
        list(dict.fromkeys(variables.values())),
        fields,
        errors,
        tuple(dict.fromkeys(diagnostics)),
        sum(scan.origin.path is not None for scan in scans),
        is_truth,
        {array: variables[stored] for scan in scans for array, stored in scan.level_arrays.items()},
    )


def _build_fields(
    name: str,
    label: str,
    source: SourceConfig,
    scans: list[ScanResult],
    requested: list[str] | None,
    variables: dict[str, str],
    name_errors: dict[str, InputError],
) -> tuple[dict[str, Field], dict[str, InputError]]:
    """Return a field or an error for each requested variable. `variables` maps stored to recipe names."""
    errors = dict(name_errors)
    _check_config_names(name, source, label, variables, scans)
    mergers: dict[str, SegmentMerger] = defaultdict(SegmentMerger)
    for scan in scans:
        record_diagnostics(
            *(
                replace(diagnostic, variable=variables.get(diagnostic.variable, diagnostic.variable))
                for diagnostic in scan.notes
            )
        )
        causes = dict(scan.errors)
        for segment in scan.segments:
            variable = variables[segment.name]
            try:
                if (requested is None or variable in requested) and variable not in errors:
                    mergers[variable].add_segment(_apply_source_config(segment, variable, source))
            except InputError as error:
                causes[segment.name] = error
        for stored_name, cause in causes.items():
            errors.setdefault(
                variables[stored_name], InputError(f'{scan.origin.label}: "{stored_name}": {cause}')
            )

    fields = {}
    for variable in variables.values():
        if variable in errors or (requested is not None and variable not in requested):
            continue
        if segments := mergers[variable].segments:
            fields[variable] = _build_field(
                name, label, variable, select_members(segments, source.members, label)
            )
            mergers[variable].record_conversions(name, variable)
        else:
            remedy = (
                f"Check  select  under {name}." if source.select else "Check that the files are complete."
            )
            errors[variable] = InputError(f'{label}: "{variable}" has no values. {remedy}')
    return fields, errors


def _resolve_variable_names(
    name: str, label: str, source: SourceConfig, scans: list[ScanResult], requested: list[str] | None
) -> tuple[dict[str, str], dict[str, InputError]]:
    """Return the recipe's name for each stored name, and an error for each ambiguous variable."""
    variables = {
        stored_name: source.rename.get(stored_name, stored_name)
        for scan in scans
        for stored_name in scan.variable_names
    }
    renamed = {variables[stored_name] for stored_name in variables if stored_name in source.rename}
    candidates = [stored_name for stored_name in variables if stored_name not in source.rename]
    aliases = find_variable_aliases(candidates, scans, requested or ())
    candidates = [stored_name for stored_name in candidates if stored_name not in aliases]
    matches, ambiguous = match_variable_names(
        [variable for variable in requested or () if variable not in renamed], candidates
    )
    variables |= {stored_name: variable for variable, stored_name in matches.items()}
    variables |= {stored_name: variables[first] for stored_name, first in aliases.items()}
    for variable, stored_name in matches.items():
        VARIABLE_NAME_MATCHED.record_diagnostic(variable, source=name, stored_name=stored_name)
    for alias in aliases:
        VARIABLE_ALIAS_MERGED.record_diagnostic(variables[alias], source=name, stored_name=alias)
    errors = {}
    for variable, alternatives in ambiguous.items():
        errors[variable] = InputError(
            f'{label}: it is not clear whether "{variable}" is {" or ".join(alternatives)}. '
            f"Add  rename: {{{alternatives[0]}: {variable}}}  under {name}, or name the variables to verify."
        )
        variables[variable] = variable
    return variables, errors


def _apply_source_config(segment: FileSegment, variable: str, source: SourceConfig) -> FileSegment:
    """Return `segment` with the source's keys `units`, `accumulation` and `missing` applied."""
    levels = segment.coordinates["level"].tolist()
    # A key such as z500 applies to the array of that level.
    units_by_level = (
        units
        for name, units in source.units.items()
        if (parts := parse_level_name(name)) and (parts.variable, [parts.level]) == (segment.name, levels)
    )
    if units := next(units_by_level, None) or source.units.get(variable) or source.units.get(segment.name):
        segment = replace(segment, units=units)
    elif segment.origin.format == "grib" and segment.cell_method == "sum":
        # An accumulation multiplies the parameter's units by seconds (WMO code table 4.10).
        segment = replace(segment, units=integrate_rate_units(segment.units))
    for name in (segment.name, variable):
        if segment.convention == UNSPECIFIED_CONVENTION:
            segment = replace(segment, convention=infer_convention(name, segment.units))
    if period := source.accumulation.get(variable) or source.accumulation.get(segment.name):
        segment = replace(segment, accumulation_period=parse_accumulation_period(period))
    if source.missing is not None or segment.origin.format == "table":
        segment = replace(segment, packing=segment.packing.add_missing_codes(source.missing or []))
    return segment


def _check_config_names(
    name: str, source: SourceConfig, label: str, variables: dict[str, str], scans: list[ScanResult]
) -> None:
    """Raise InputError if the source's configuration names a variable or coordinate that no file has."""
    valid_names = [*variables, *variables.values()]
    for key in ("rename", "units", "accumulation"):
        for variable in getattr(source, key):
            is_level = key == "units" and any(variable in scan.level_arrays for scan in scans)
            if not is_level and variable not in (variables if key == "rename" else valid_names):
                raise InputError(
                    f'{label} has no variable "{variable}", which {name}: {key} names. '
                    f"{suggest_variable(variable, valid_names)}"
                )
    used_keys = {key for scan in scans for key in scan.used_keys}
    for key in ("select", "coordinates"):
        if unknown := [coordinate for coordinate in getattr(source, key) if coordinate not in used_keys]:
            raise InputError(
                f'{label} has no coordinate "{unknown[0]}", which {name}: {key} names. Check its spelling.'
            )


def _estimate_decoding_bytes(segment: FileSegment, item_size: int) -> int:
    """Count a chunk's compressed and decoded bytes, and the unshuffled copy that formats but Zarr make."""
    if not segment.origin.path:
        return 0
    chunk_size = math.prod(map(segment.array.get_chunk_size, segment.array.dims))
    return (2 if segment.chunk_files else 3) * chunk_size * item_size


def _build_field(source: str, label: str, variable: str, segments: list[FileSegment]) -> Field:
    first, subject = segments[0], f'{label}: "{variable}"'
    check_size(subject, first.grid.shape, "grid points", MAX_GRID_POINTS)
    reader = SegmentReader(segments)
    check_size(subject, [len(reader.members)], "members", MAX_MEMBERS)
    segments_by_period = defaultdict(list)
    for segment in segments:
        segments_by_period[format_accumulation_period(segment.accumulation_period)].append(segment)
    period_variants = [
        _build_field(source, label, variable, group)
        for group in segments_by_period.values()
        if len(segments_by_period) > 1
    ]
    storage = StorageInfo(
        chunks=(first.get_chunk_size("init"), first.get_chunk_size("lead"), first.get_chunk_size("level")),
        field_bytes=math.prod(first.grid.shape) * reader.dtype.itemsize,
        is_fork_safe=all(segment.array.is_fork_safe for segment in segments),
        shares_chunks=isinstance(first.array, ChannelArray),
        decoding_bytes=_estimate_decoding_bytes(first, reader.dtype.itemsize),
    )
    axes = (
        reader.get_axis_values("init"),
        reader.get_axis_values("lead"),
        reader.get_axis_values("level"),
    )
    check_size(subject, map(len, axes), "initial times, lead times and levels", MAX_CASES)
    return Field(
        source,
        label,
        variable,
        first.units,
        None if period_variants else first.accumulation_period,
        first.grid,
        *axes,
        len(reader.members),
        storage,
        reader,
        member_names=tuple(map(str, reader.members)),
        cell_method=first.cell_method,
        period_variants=tuple(period_variants),
        grid_relative=first.grid_relative,
        height=first.height,
        convention=first.convention,
    )
