"""Chooses one stored row for each system and case, so that all systems have the same sample."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from verify.store.identities import FORECAST_HASH, SAMPLE_HASH, TRUTH_HASH, UNKNOWN_HASH, hash_cases
from verify.store.parts import read_part

# Sorted fingerprints, and the time at which a run last used each.
TimedFingerprints = tuple[np.ndarray, np.ndarray]
HASH_COLUMNS = {"truth": TRUTH_HASH, "sample": SAMPLE_HASH, "forecast": FORECAST_HASH}
ROW_DTYPES: dict[str, Any] = {"system": np.int64, "init": "M8[s]", "time": np.int64} | dict.fromkeys(
    ("case", "fingerprint", *HASH_COLUMNS), np.uint64
)


def find_sorted(sorted_values: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Return the index of each of `queries` in `sorted_values`, or -1 if it is absent."""
    if not len(sorted_values):
        return np.full(len(queries), -1)
    # `searchsorted` is several times faster for sorted queries.
    order, indices = np.argsort(queries), np.empty(len(queries), np.intp)
    indices[order] = np.searchsorted(sorted_values, queries[order]).clip(max=len(sorted_values) - 1)
    return np.where(sorted_values[indices] == queries, indices, -1)


def read_row_table(
    paths: Iterable[Path], listed: Mapping[str, TimedFingerprints]
) -> tuple[pd.DataFrame, list[Path]]:
    """Return the identities of the distinct `listed` rows in the parts, and the damaged parts.

    The column `system` is an index into `listed`.
    """
    damaged_paths = []
    columns: dict[str, list[np.ndarray]] = {name: [np.zeros(0, dtype)] for name, dtype in ROW_DTYPES.items()}
    for path in paths:
        if (part := read_part(path, values=False)) is None:
            damaged_paths.append(path)
            continue
        case_hashes = hash_cases(part.cases)
        for system_index, (system, (fingerprints, times)) in enumerate(listed.items()):
            if not any(name == system for name, _ in part.sums):
                continue
            indices = find_sorted(fingerprints, part.fingerprints[system])
            rows = indices >= 0
            if (identities := part.identities.get(system)) is None:
                # Format 1 has no identities, so only the systems of one run are known to share a sample.
                identities = np.full((len(rows), len(HASH_COLUMNS)), UNKNOWN_HASH, np.uint64)
                identities[rows, SAMPLE_HASH] = times[indices[rows]]
            values = {name: identities[rows, column] for name, column in HASH_COLUMNS.items()} | {
                "system": np.full(rows.sum(), system_index),
                "init": part.cases.init[rows],
                "case": case_hashes[rows],
                "fingerprint": part.fingerprints[system][rows],
                "time": times[indices[rows]],
            }
            for name, array in values.items():
                columns[name].append(array)
    table = pd.DataFrame({name: np.concatenate(arrays) for name, arrays in columns.items()})
    return table.drop_duplicates("fingerprint"), damaged_paths


def select_newest_rows(table: pd.DataFrame) -> pd.DataFrame:
    return table.sort_values(["time", "fingerprint"]).drop_duplicates(["system", "case"], keep="last")


def select_comparable_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Return at most one row for each system and case, all with the same sample within a case.

    A system's newest forecast may have been summed on several samples, next to different systems. The
    sample that most systems have is chosen, and the newest of those.
    """
    if len(table.drop_duplicates(["case", "sample"])) == table["case"].nunique():
        return select_newest_rows(table) if table.duplicated(["system", "case"]).any() else table
    table = table.merge(select_newest_rows(table)[["system", "case", "forecast", "truth"]])
    table = table.sort_values(["time", "fingerprint"]).drop_duplicates(
        ["system", "case", "sample"], keep="last"
    )
    samples = table.groupby(["case", "sample"], as_index=False).agg(
        system_count=("system", "size"), time=("time", "max")
    )
    chosen = samples.sort_values(["system_count", "time", "sample"]).drop_duplicates("case", keep="last")
    return table.merge(chosen[["case", "sample"]])
