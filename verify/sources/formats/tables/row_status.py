"""Rejection of a table's rows by their quality flags, and their replacement by corrections."""

from dataclasses import replace

import numpy as np
import pandas as pd

from verify.core.errors import InputError
from verify.core.variable_names import is_related
from verify.kernels.counting_sort import find_duplicate_rows
from verify.recipe.sources import LAST_ROW, SourceConfig
from verify.sources.formats.tables.arrays import RaggedRows, RejectedRows
from verify.sources.formats.tables.numbers import is_blank, is_same_value

# The role of a flag column is this prefix followed by its name in the recipe.
FLAG_ROLE_PREFIX, CORRECTION_ROLE = "flag ", "correction"


def list_status_columns(source: SourceConfig) -> dict[str, str]:
    """Return the configured name of each column of flags or correction numbers, by role."""
    columns = {FLAG_ROLE_PREFIX + name: name for name in source.flags}
    if source.corrections not in (None, LAST_ROW):
        columns[CORRECTION_ROLE] = str(source.corrections)
    return columns


def apply_row_status(
    rows: RaggedRows, slots: pd.DataFrame, labels: pd.DataFrame, variable: str, source: SourceConfig
) -> tuple[RaggedRows, list[RejectedRows]]:
    """Return `rows` without superseded rows and with infinity for flagged ones, and a record of both.

    Among the rows of one slot and point, an accepted row takes precedence over a flagged one.
    """
    assert rows.label is not None
    details = _describe_flags(labels, variable, source)
    is_flagged = (details != "")[rows.label]
    duplicates, groups = _group_duplicates(rows)
    ranks = _rank_corrections(labels)[rows.label[duplicates]]
    order = np.lexsort((duplicates, ranks, ~is_flagged[duplicates], groups))
    duplicates, groups = duplicates[order], groups[order]
    winners = duplicates[np.searchsorted(groups, groups, "right") - 1]
    is_dropped = (duplicates != winners) & (is_flagged[duplicates] | bool(source.corrections))
    differs = (rows.values[duplicates] != rows.values[winners]).any(axis=1)
    superseded = np.sort(duplicates[is_dropped & differs & ~is_flagged[duplicates]])

    def build_record(reason: str, detail: str, indices: np.ndarray) -> RejectedRows:
        slot = np.searchsorted(rows.starts, indices, "right") - 1
        times, levels = slots["init"].to_numpy("M8[s]")[slot], slots["level"].to_numpy()[slot]
        return RejectedRows(reason, detail, times, levels, rows.point[indices], rows.values[indices, 0])

    flagged = np.flatnonzero(is_flagged)
    flagged_details = details[rows.label[flagged]]
    records = [
        build_record("flagged", detail, flagged[flagged_details == detail])
        for detail in sorted(set(flagged_details))
    ]
    if len(superseded):
        records.append(build_record("superseded", "replaced by a corrected report", superseded))
    rows.values[flagged] = np.inf
    return replace(rows, label=None).drop_rows(np.sort(duplicates[is_dropped])), records


def _describe_flags(labels: pd.DataFrame, variable: str, source: SourceConfig) -> np.ndarray:
    """Return the rejecting flag of each label as text, or an empty string if it is accepted."""
    details = np.full(len(labels), "", object)
    names = (variable, source.rename.get(variable, variable))
    for column, rule in source.flags.items():
        if rule.variables and not any(is_related(name, other) for name in names for other in rule.variables):
            continue
        cells = labels[FLAG_ROLE_PREFIX + column]
        for cell in cells.unique():
            is_listed = any(
                is_same_value(cell, value) or (is_blank(cell) and not value)
                for value in rule.accept or rule.reject
            )
            if is_listed != bool(rule.accept):
                details[(cells == cell).to_numpy()] = f"{column} is {cell or 'empty'}"
    return details


def _rank_corrections(labels: pd.DataFrame) -> np.ndarray:
    """Order the correction column as numbers, or else as text such as CCA or ISO times. Empty is lowest."""
    if CORRECTION_ROLE not in labels:
        return np.zeros(len(labels))
    cells = labels[CORRECTION_ROLE].mask(labels[CORRECTION_ROLE].map(is_blank))
    numbers = pd.to_numeric(cells, errors="coerce")
    if numbers.count() < cells.count() and cells.str.match(r"\d\d?[-/.]\d\d?[-/.]\d").any():
        raise InputError(
            "the dates in the column of  corrections  are ambiguous. Write them like 2020-01-31."
        )
    return (numbers if numbers.count() == cells.count() else cells).rank(na_option="top").to_numpy()


def _group_duplicates(rows: RaggedRows) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the rows that share a slot and point with another, and a key of that pair."""
    previous_offsets = np.zeros(len(rows.point), np.int32)
    find_duplicate_rows(rows.starts, rows.point, rows.points, previous_offsets)
    later = np.flatnonzero(previous_offsets)
    indices = np.union1d(later, later - previous_offsets[later])
    return indices, np.searchsorted(rows.starts, indices, "right") * rows.points + rows.point[indices]
