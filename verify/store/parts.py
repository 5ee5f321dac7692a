"""Reads and writes parts: immutable netCDF files of sums, named by variable key, days and checksum."""

import hashlib
import json
import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

import netCDF4
import numpy as np
from xarray.backends.locks import HDF5_LOCK

from verify.core.atomic_io import write_atomically
from verify.core.case_index import CaseIndex
from verify.core.errors import RunError
from verify.metrics.base import SAMPLE_KEY, CaseSums, Sums
from verify.store.day_ranges import InitDayRange
from verify.store.manifest import FORMAT_VERSION

# The names of format 1 have no range of days.
PART_FILENAME_PATTERN = re.compile(r"part-([0-9a-f]{16})-(?:(\d{8}-\d{8})-)?[0-9a-f]{16}\.nc")
# The attribute of `SumsBatch` for each prefix of a netCDF variable's name.
HASH_VARIABLES = {"stamp": "fingerprints", "identity": "identities", "input": "input_fingerprints"}


@dataclass(frozen=True, eq=False)
class SumsBatch:
    """The sums of some cases of one variable."""

    key: str  # the variable key
    cases: CaseIndex
    fingerprints: dict[str, np.ndarray]  # by system: a hash of everything that determines each case's sums
    sums: CaseSums  # empty where a statistic does not apply to a system
    # By system: the (case, 3) hashes of `verify.store.identities`. Empty in format 1.
    identities: dict[str, np.ndarray] = field(default_factory=dict)
    # By system: a hash of the files that each case was read from, which finds a row without reading them.
    input_fingerprints: dict[str, np.ndarray] = field(default_factory=dict)
    # As in `VariableDefinition`, in the order of the region axis. None in format 1.
    regions: dict[str, str] | None = None
    versions: dict[str, str] = field(default_factory=dict)  # as `VariableDefinition.statistics`

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for sums in self.sums.values() for array in vars(sums).values())

    def select_rows(self, system: str, rows: np.ndarray | slice) -> "SumsBatch":
        sums = {
            key: components.map_arrays(lambda array: array[rows])
            for key, components in self.sums.items()
            if key[0] == system
        }
        hashes = {
            name: {system: arrays[system][rows]} if system in (arrays := getattr(self, name)) else {}
            for name in HASH_VARIABLES.values()
        }
        return replace(self, cases=self.cases[rows], sums=sums, **hashes)  # type: ignore[arg-type]


def list_parts(sums_directory: Path) -> dict[str, list[Path]]:
    """Return the paths of all parts, by variable key."""
    paths_by_key = defaultdict(list)
    for path in sorted(sums_directory.iterdir()):
        if match := PART_FILENAME_PATTERN.fullmatch(path.name):
            paths_by_key[match[1]].append(path)
    return paths_by_key


def get_part_range(path: Path) -> InitDayRange:
    match = PART_FILENAME_PATTERN.fullmatch(path.name)
    return InitDayRange.from_text(match and match[2])


def select_parts(paths: list[Path], day_range: InitDayRange) -> list[Path]:
    return [path for path in paths if get_part_range(path).overlaps(day_range)]


def _compute_checksum(content: bytes | memoryview) -> str:
    return hashlib.sha1(content).hexdigest()[:16]


def write_part(sums_directory: Path, batches: list[SumsBatch]) -> Path:
    """Write `batches`, which must have the same variable, systems and statistics, as one part."""
    # HDF5 is not thread-safe, and worker threads may be reading through xarray.
    with HDF5_LOCK:
        # The file is built in memory: a single write suits a shared file system, and a full disk
        # then cannot cause an error inside HDF5.
        file = netCDF4.Dataset("part", "w", memory=0)
        try:
            _write_variables(file, batches)
        finally:
            content = file.close()
    day_range = InitDayRange.from_times(np.concatenate([batch.cases.init for batch in batches]))
    path = sums_directory / f"part-{batches[0].key}-{day_range}-{_compute_checksum(content)}.nc"
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)
    return path


def _write_variables(file: netCDF4.Dataset, batches: list[SumsBatch]) -> None:
    first_batch = batches[0]
    file.setncatts({"wxverify_format": FORMAT_VERSION, "key": first_batch.key})
    file.setncatts({name: json.dumps(getattr(first_batch, name)) for name in ("regions", "versions")})
    pending, case_count = [], sum(len(batch.cases) for batch in batches)

    def define_variable(
        name: str, arrays: list[np.ndarray], dims: tuple[str, ...] = ("case",), /, **attrs: str
    ) -> None:
        values = np.concatenate(arrays)
        values = values.astype(np.int64) if values.dtype.kind in "mM" else values
        if dims[0] != "case":
            values = values.reshape(len(arrays) // len(batches), case_count, *values.shape[1:])
        for dim, size in zip(dims, values.shape, strict=True):
            if dim not in file.dimensions:
                file.createDimension(dim, size)
        variable = file.createVariable(name, values.dtype, dims, fill_value=False)
        variable.setncatts(attrs)
        pending.append((variable, values))

    define_variable("init", [batch.cases.init for batch in batches], units="seconds since 1970-01-01")
    define_variable(
        "lead",
        [batch.cases.lead for batch in batches],
        unit=np.datetime_data(first_batch.cases.lead.dtype)[0],
    )
    define_variable("level", [batch.cases.level for batch in batches])
    for system_index, system in enumerate(first_batch.fingerprints):
        statistic_keys = json.dumps([statistic for name, statistic in first_batch.sums if name == system])
        for prefix, attribute in HASH_VARIABLES.items():
            if system in getattr(first_batch, attribute):
                arrays = [getattr(batch, attribute)[system] for batch in batches]
                attrs = {"statistics": statistic_keys} if prefix == "stamp" else {}
                dims = ("case", "hash")[: arrays[0].ndim]
                define_variable(f"{prefix}{system_index}", arrays, dims, system=system, **attrs)
    # A netCDF variable costs a millisecond to write and to read, so components of one shape share one.
    components_by_layout = defaultdict(list)
    for (system, statistic), sums in first_batch.sums.items():
        for name, values in vars(sums).items():
            components_by_layout[values.shape[2:], values.dtype].append((system, statistic, name))
    for index, ((shape, _), components) in enumerate(components_by_layout.items()):
        arrays = [
            getattr(batch.sums[system, statistic], name)
            for system, statistic, name in components
            for batch in batches
        ]
        dims = (f"component{index}", "case", "region", *(f"axis{k}_{size}" for k, size in enumerate(shape)))
        define_variable(f"stack{index}", arrays, dims, components=json.dumps(components))
    for variable, values in pending:
        variable[:] = values


def read_part(path: Path, *, values: bool = True) -> SumsBatch | None:
    """Return a part's content, or None if the file is damaged or missing.

    With `values=False`, only cases and hashes are read, and every `Sums` is empty.
    """
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise RunError(
            f"{path}: cannot be read ({error.strerror}). Try again, or remove the file."
        ) from error
    # The checksum is verified first, because HDF5 can crash on a damaged file.
    if not path.stem.endswith(_compute_checksum(content)):
        return None
    with HDF5_LOCK, netCDF4.Dataset("part", memory=content) as file:
        if file.wxverify_format > FORMAT_VERSION:
            raise RunError(f"{path} was written by a newer wxverify. Upgrade, or choose another directory.")
        file.set_auto_maskandscale(False)
        leads = file["lead"][:].astype(f"m8[{file['lead'].unit}]")
        cases = CaseIndex(file["init"][:].astype("M8[s]"), leads, file["level"][:])
        labels = {
            name: json.loads(file.getncattr(name)) for name in {"regions", "versions"} & {*file.ncattrs()}
        }
        part = SumsBatch(file.key, cases, {}, {}, **labels)
        for name, variable in file.variables.items():
            if attribute := HASH_VARIABLES.get(name.rstrip("0123456789")):
                getattr(part, attribute)[variable.system] = variable[:]
            if name.startswith("stamp"):
                part.sums.update({(variable.system, key): Sums() for key in json.loads(variable.statistics)})
        for name, variable in file.variables.items() if values else ():
            if name.startswith("stack"):
                for (system, statistic, component), array in zip(
                    json.loads(variable.components), variable[:], strict=True
                ):
                    setattr(part.sums[system, statistic], component, array)
            elif name.startswith("sum"):  # format 1 has a variable for each component
                setattr(part.sums[variable.system, variable.statistic], variable.sum, variable[:])
    for (_, statistic), sums in part.sums.items():
        if values and statistic == SAMPLE_KEY and not hasattr(sums, "infinite"):
            # Release 0.1.0 counted infinite values under `lacking` alone.
            sums.infinite = np.zeros_like(sums.lacking)
    return part
