"""Adds the partial sums of MET's .stat files to a store. See docs/how-to/exchange.md."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from verify.core.diagnostics import Diagnostic, DiagnosticType, collect_diagnostics
from verify.core.errors import InputError, format_list, suggest_alternative
from verify.core.hashing import compute_digest
from verify.core.units import get_unit_conversion
from verify.core.validators import as_list
from verify.exchange.met.case_sums import CASE_COLUMNS, ImportedSums
from verify.exchange.met.line_labels import label_lines, parse_event
from verify.exchange.met.line_sums import CONVERTERS, LineSums, iter_line_sums, list_setting_columns
from verify.exchange.met.metric_entries import list_metric_entries
from verify.exchange.met.stat_files import HEADER_COLUMNS, StatLines, list_stat_files, read_stat_files
from verify.metrics.base import SAMPLE_KEY, Axis, Statistic
from verify.metrics.fractions import NeighborhoodFractions
from verify.recipe.loading import make_recipe
from verify.recipe.python_values import convert_python_values
from verify.recipe.schema import Recipe
from verify.store.appending import append_sums
from verify.store.archive import Archive
from verify.store.day_ranges import InitDayRange
from verify.store.definitions import build_definition
from verify.store.identities import hash_cases
from verify.store.manifest import SUMS_DIRECTORY, StoredVariable
from verify.store.parts import SumsBatch, list_parts, read_part, select_parts

PathLike = str | os.PathLike[str]

GRID_LABEL = "set of points that MET matched"
OWN_ANALYSIS = "own analysis"
# The recipe keys that do not depend on fields. An import keeps those of the previous one.
REPORT_KEYS = (
    *("baseline", "significance", "strata", "gates", "crossings", "overall", "lead_ranges", "title", "card"),
)

SAMPLE_RULE = DiagnosticType(
    "met_sample_rule",
    "paired",
    "The sums were imported from MET, whose lines do not prove that systems had the same points. A case is "
    "dropped for all systems if {columns} differs between them",
)
TOTALS_DIFFER = DiagnosticType(
    "met_totals_differ",
    "dropped",
    "{count:,} of {total_count:,} cases are dropped for all systems, because {columns} differs between them",
)


@dataclass(frozen=True)
class MetImport:
    """What `import_met` stored.

    Attributes:
        file_count: The number of files that were read.
        line_counts: The number of distinct imported lines, by line type.
        systems: The values of MODEL.
        notes: Diagnostics on the lines that were skipped and the cases that are dropped.
    """

    file_count: int
    line_counts: dict[str, int]
    systems: list[str]
    notes: list[Diagnostic]


def import_met(
    paths: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    metrics: str | Sequence[Any] | None = None,
    select: Mapping[str, str | Sequence[str]] | None = None,
    own_analysis: bool = False,
    **keys: Any,
) -> MetImport:
    """Add the partial sums of MET's .stat files to a store. `report` then scores them.

    Args:
        paths: Files, patterns or directories of MET 10 to 12. They are only read.
        out: The output directory. The sums of earlier imports are kept.
        metrics: Entries as in a recipe. The default is a standard set for each line type.
        select: The values to import, by header column, such as {"VX_MASK": ["FULL", "CONUS"]}.
        own_analysis: Whether each system was verified against its own analysis. OBTYPE and OBAR may then
            differ between systems.
        **keys: The recipe keys `baseline`, `significance`, `strata`, `gates`, `crossings`, `overall`,
            `lead_ranges`, `title` and `card`. The default is those of the previous import.

    Returns:
        The counts of files and lines, and the notes on what was skipped or dropped.

    Raises:
        InputError: A file is invalid, two lines conflict, or a metric needs other lines. Nothing is stored.

    Example:
        verify.import_met("met_output/**/*.stat", "scores", baseline="GFS")
        result = verify.report("scores")
    """
    for key in keys.keys() - set(REPORT_KEYS):
        raise InputError(
            f'"{key}" does not apply to imported sums. {suggest_alternative(key, ("metrics", *REPORT_KEYS))}'
        )
    output_directory = Path(out)
    archive = _open_earlier_imports(output_directory)
    locations = [paths] if isinstance(paths, str | os.PathLike) else paths
    selection = {name.upper(): list(map(str, as_list(values))) for name, values in (select or {}).items()}
    lines = read_stat_files(list_stat_files(map(Path, locations)), selection)
    compared_columns = "TOTAL" if own_analysis else "TOTAL or OBAR"
    with collect_diagnostics() as notes:
        items_by_variable, line_counts = _group_line_sums(lines, own_analysis)
        if not items_by_variable:
            reasons = "; ".join(map(str, notes[:3])) or "every TOTAL is 0"
            raise InputError(f"{format_list(lines.paths, 3)}: no line can be imported: {reasons}.")
        variables = []
        for (name, truth), items in sorted(items_by_variable.items()):
            imported = ImportedSums.from_line_sums(items, shares_truth=not own_analysis)
            variables.append((_describe_variable(name, truth, items, imported, compared_columns), imported))
            if count := imported.unmatched_count:
                TOTALS_DIFFER.record_diagnostic(
                    name, count=count, total_count=len(imported.cases), columns=compared_columns
                )
        stored_keys = {
            (item.name, key)
            for item in (archive.head.variables if archive else ())
            for key in item.statistics
        }
        named_sums = [(variable.name, imported) for variable, imported in variables]
        entries = list_metric_entries(named_sums, as_list(metrics or []), stored_keys)
    config = convert_python_values({key: value for key, value in keys.items() if value is not None})
    recipe = _build_recipe([item for item, _ in variables], config, entries, lines, archive)
    for variable, imported in variables if archive else ():
        _check_replaced_sums(variable, imported, archive)  # type: ignore[arg-type]
    batches = (batch for item in variables for batch in _iter_batches(*item, recipe))
    append_sums(output_directory, recipe, batches)
    systems = sorted({system for _, imported in variables for system in imported.systems})
    return MetImport(len(lines.paths), line_counts, systems, notes)


def _open_earlier_imports(output_directory: Path) -> Archive | None:
    sums_directory = output_directory / SUMS_DIRECTORY
    if not any(any(sums_directory.glob(pattern)) for pattern in ("index-*", "wxverify-manifest.json")):
        return None
    archive = Archive.from_directory(output_directory)
    if any(variable.grid != GRID_LABEL for variable in archive.head.variables):
        raise InputError(
            f"{output_directory} has sums that were computed from fields, on another sample than MET's. "
            "Choose another output directory."
        )
    return archive


def _group_line_sums(
    lines: StatLines, own_analysis: bool
) -> tuple[dict[tuple[str, str], list[LineSums]], dict[str, int]]:
    """Return the sums by variable name and truth, and the number of lines of each type."""
    items: dict[tuple[str, str], list[LineSums]] = defaultdict(list)
    line_counts = {}
    for line_type in (line_type for line_type in CONVERTERS if line_type in lines.tables):
        table = label_lines(lines, line_type)
        table = table.assign(truth=OWN_ANALYSIS if own_analysis else table["OBTYPE"])
        table = _drop_repeated_lines(table, line_type, lines)
        if len(table):
            line_counts[line_type] = len(table)
        for (name, truth), group in table.groupby(["variable", "truth"], observed=True):
            items[str(name), str(truth)] += iter_line_sums(group, line_type)
    return items, line_counts


def _drop_repeated_lines(table: pd.DataFrame, line_type: str, lines: StatLines) -> pd.DataFrame:
    """Keep one of several identical lines, and raise `InputError` if lines for the same sums differ."""
    keys = ["MODEL", "variable", "truth", "VX_MASK", *CASE_COLUMNS, *list_setting_columns(line_type)]
    if "FCST_THRESH" in keys:
        # Spellings such as >=5 and ge5.0 denote one event.
        spellings = {parse_event(text): text for text in table["FCST_THRESH"].unique()}
        canonical = {text: spellings[parse_event(text)] for text in table["FCST_THRESH"].unique()}
        table = table.assign(FCST_THRESH=table["FCST_THRESH"].map(canonical).astype("category"))
    if not table.duplicated(keys).any():
        return table
    values = [name for name in table if name not in (*HEADER_COLUMNS, *keys, "file", "line")]
    table = table.drop_duplicates([*keys, *values])
    if not (is_conflict := table.duplicated(keys, keep=False)).any():
        return table
    first, second = (row for _, row in table[is_conflict].sort_values(keys).head(2).iterrows())
    differing = [name for name in HEADER_COLUMNS[1:] if name in table and first[name] != second[name]]
    cause = f"They differ in {format_list(differing)}. " if differing else ""
    remedy = (
        f"Import one kind with  --select {differing[0]}={first[differing[0]]}."
        if differing
        else "Remove one. To replace stored sums, import the newer file on its own."
    )
    raise InputError(
        f"{lines.format_location(first)} and {lines.format_location(second)} give different {line_type} sums "
        f"of {first['variable']} for the same system, time and region. {cause}{remedy}"
    )


def _find_units(name: str, items: Sequence[LineSums]) -> str | None:
    spellings = sorted({units for item in items for units in item.lines["FCST_UNITS"].unique()} - {"NA"})
    if any(get_unit_conversion(units, spellings[0]) != (1, 0) for units in spellings[1:]):
        raise InputError(
            f"{name} has the FCST_UNITS {format_list(spellings)}, and sums in different units cannot be "
            f"combined. Import one with  --select FCST_UNITS={spellings[0]}, or correct that column."
        )
    return spellings[0] if spellings else None


def _get_axes(statistic: Statistic) -> dict[str, Axis]:
    if isinstance(statistic, NeighborhoodFractions):
        return {"window": Axis([int(statistic.window)], "cells"), "window_km": Axis([np.nan], "km")}
    return {}


def _describe_variable(
    name: str, truth: str, items: Sequence[LineSums], imported: ImportedSums, compared_columns: str
) -> StoredVariable:
    """Return the variable's metadata, without its cases."""
    return StoredVariable(
        name=name,
        key=f"{compute_digest('MET', name, truth):016x}",
        units=_find_units(name, items),
        grid=GRID_LABEL,
        inits=[],
        leads=[],
        lead_unit="s",
        levels=[],
        regions=dict.fromkeys(imported.regions, 1.0),
        availability={system: [] for system in imported.systems},
        statistics={statistic.key: _get_axes(statistic) for statistic in imported.sums},
        notes=[SAMPLE_RULE.make_diagnostic("", columns=compared_columns)],
        truth=truth,
        own_analyses=[] if imported.shares_truth else imported.systems,
    )


def _build_recipe(
    variables: list[StoredVariable],
    keys: dict[str, Any],
    metrics: list[Any],
    lines: StatLines,
    archive: Archive | None,
) -> Recipe:
    """Return the recipe of the report. Its sources and masks name MET's files, and are never opened."""
    earlier = archive.head.recipe if archive else {}
    variables = [*(archive.head.variables if archive else ()), *variables]
    source = os.path.commonpath([path.absolute() for path in lines.paths])
    systems = [*earlier.get("forecasts", ()), *(name for item in variables for name in item.availability)]
    truths = [str(variable.truth) for variable in variables]
    if shared_names := set(systems) & set(truths):
        raise InputError(
            f'"{min(shared_names)}" is both a MODEL and an OBTYPE. If each system was verified against its '
            "own analysis, add  --own-analysis. Otherwise, correct one of the columns."
        )
    config = {key: earlier[key] for key in REPORT_KEYS if key in earlier} | keys
    config |= {
        "metrics": list({repr(item): item for item in (*earlier.get("metrics", ()), *metrics)}.values()),
        "truths": dict.fromkeys(truths, source),
        "forecasts": dict.fromkeys(systems, source),
        "regions": {name: {"mask": source} for variable in variables for name in variable.regions},
    }
    return make_recipe(config, Path.cwd())


def _check_replaced_sums(variable: StoredVariable, imported: ImportedSums, archive: Archive) -> None:
    """Refuse to replace a system's case by one with fewer regions or statistics."""
    paths = list_parts(archive.path)[variable.key]
    case_hashes = hash_cases(imported.cases)
    for path in select_parts(paths, InitDayRange.from_times(imported.cases.init)):
        if (part := read_part(path, values=False)) is None:
            continue
        lost = [f"the region {name}" for name in part.regions or () if name not in variable.regions]
        lost += dict.fromkeys(key for _, key in part.sums if key not in (SAMPLE_KEY, *variable.statistics))
        for system, has_case in zip(imported.systems, imported.has_case, strict=True) if lost else ():
            if system in part.fingerprints and np.isin(hash_cases(part.cases), case_hashes[has_case]).any():
                raise InputError(
                    f"{archive.path.parent}: these lines would replace stored cases of {system} for "
                    f"{variable.name}, but lack {format_list(lost, 3)}. Import all files of those times in "
                    "one command, or first discard the stored cases with  wxverify prune."
                )


def _iter_batches(
    variable: StoredVariable, imported: ImportedSums, recipe: Recipe
) -> Iterator[tuple[StoredVariable, SumsBatch]]:
    definition = build_definition(recipe, variable, statistics=())
    for regions, batch in imported.iter_batches(variable.key):
        inits, leads, levels = map(np.unique, (batch.cases.init, batch.cases.lead, batch.cases.level))
        availability = np.zeros((len(leads), len(levels)), bool)
        availability[leads.searchsorted(batch.cases.lead), levels.searchsorted(batch.cases.level)] = True
        changes = {
            "inits": inits.astype(np.int64).tolist(),
            "leads": leads.astype(np.int64).tolist(),
            "levels": levels.tolist(),
            "regions": dict.fromkeys(regions, 1.0),
            "availability": dict.fromkeys(batch.identities, availability.tolist()),
            # MET identifies a region only by its name.
            "definition": definition.model_copy(update={"regions": dict.fromkeys(regions, "VX_MASK:")}),
        }
        yield variable.model_copy(update=changes), batch
