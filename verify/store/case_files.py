"""The fields of case studies, saved in `cases/` so that a report needs no input file."""

import shutil
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xarray as xr

from regions.grids import Grid
from verify.core.atomic_io import write_atomically
from verify.core.errors import InputError
from verify.core.hashing import compute_digest
from verify.core.output_directory import OutputDirectory
from verify.store.grid_serialization import deserialize_grid
from verify.store.manifest import StoredVariable
from verify.store.reader import Store

ENCODING = {name: {"zlib": True, "complevel": 1} for name in ("fields", "scored")}
CASE_READ_ERRORS = (OSError, ValueError, RuntimeError, KeyError)


@dataclass(frozen=True, eq=False)
class CaseRequest:
    """The fields to extract for one initial time: the truth and the first member of each system."""

    variable: StoredVariable
    level_index: int
    systems: list[str]
    init: np.datetime64
    lead_indices: np.ndarray
    reasons: str = ""


# Returns the serialized grid and `fields`, with dimensions (lead_position, source, point).
CaseReadFunction = Callable[[CaseRequest], xr.Dataset]


@dataclass(frozen=True, eq=False)
class SavedCase:
    init: np.datetime64
    reasons: str
    grid: Grid
    fields: xr.DataArray  # (lead_position, source, point); the first source is the truth


def save_cases(store: Store, requests: Iterable[CaseRequest], read_case: CaseReadFunction) -> None:
    """Replace the files in `cases/` by those of `requests`, after archiving the previous ones."""
    output_directory, names = OutputDirectory(store.path.parent), []
    _archive_case_files(store)
    counts: Counter[str] = Counter()
    for request in requests:
        dataset = read_case(request)
        dataset.attrs |= {"reasons": request.reasons, "sums": _hash_current_sums(store, request.variable)}
        stem = _format_stem(request.variable, request.level_index)
        names.append(f"cases/{stem}-{counts[stem]:02}.nc")
        counts[stem] += 1
        with output_directory.open_for_writing(names[-1]) as path:
            dataset.to_netcdf(path, engine="netcdf4", encoding=ENCODING)
    output_directory.remove_stale_files("cases/*", names)


def load_saved_cases(store: Store, variable: StoredVariable, level_index: int) -> list[SavedCase]:
    """Return the saved cases that belong to the current sums and to the initial times of `variable`."""
    stem, sums_digest = _format_stem(variable, level_index), _hash_current_sums(store, variable)
    current_paths = sorted(store.path.parent.glob(f"cases/{stem}-[0-9][0-9].nc"))
    archived_paths = sorted(store.path.glob(f"case-{stem}-{sums_digest}-*.nc"))
    cases = _read_case_files(current_paths, variable, sums_digest)
    return cases or _read_case_files(archived_paths, variable, sums_digest)


def _archive_case_files(store: Store) -> None:
    """Copy the files in `cases/` into the store, because their inputs may no longer exist."""
    for path in store.path.parent.glob("cases/*-[0-9][0-9].nc"):
        try:
            dataset = xr.load_dataset(path, engine="netcdf4")
            content_digest = compute_digest(dataset["init"].to_numpy(), dataset["fields"].to_numpy())
            name = f"case-{path.stem.rpartition('-')[0]}-{dataset.attrs['sums']}-{content_digest:016x}.nc"
        except CASE_READ_ERRORS:
            continue
        if not (store.path / name).exists():
            with write_atomically(store.path / name) as temporary_path:
                shutil.copyfile(path, temporary_path)


def _format_stem(variable: StoredVariable, level_index: int) -> str:
    return f"{variable.key}-{level_index}"


def _hash_current_sums(store: Store, variable: StoredVariable) -> str:
    """Return a digest that changes with the inputs, so that old fields are never shown with new scores."""
    return f"{compute_digest(store.get_fingerprints(variable.key)):016x}"


def _read_case_files(paths: list[Path], variable: StoredVariable, sums_digest: str) -> list[SavedCase]:
    cases = []
    for path in paths:
        try:
            dataset = xr.load_dataset(path, engine="netcdf4")
            init = dataset["init"].to_numpy().astype("M8[s]").flat[0]
        except CASE_READ_ERRORS:
            raise InputError(f"{path} is damaged. Remove the file, and run the recipe again.") from None
        if dataset.attrs["sums"] == sums_digest and init in variable.init_times:
            cases.append(
                SavedCase(init, dataset.attrs["reasons"], deserialize_grid(dataset), dataset["fields"])
            )
    return cases
