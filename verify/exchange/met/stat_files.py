"""Reads the lines with partial sums from the .stat files of MET 10 to 12."""

import csv
import glob
import gzip
import io
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from verify.core.errors import InputError, format_list, suggest_alternative

HEADER_COLUMNS = (
    "VERSION", "MODEL", "DESC", "FCST_LEAD", "FCST_VALID_BEG", "FCST_VALID_END", "OBS_LEAD", "OBS_VALID_BEG",
    "OBS_VALID_END", "FCST_VAR", "FCST_UNITS", "FCST_LEV", "OBS_VAR", "OBS_UNITS", "OBS_LEV", "OBTYPE",
    "VX_MASK", "INTERP_MTHD", "INTERP_PNTS", "FCST_THRESH", "OBS_THRESH", "COV_THRESH", "ALPHA", "LINE_TYPE",
)  # fmt: skip
UNUSED_COLUMNS = ("OBS_LEAD", "OBS_VALID_BEG", "OBS_VALID_END", "COV_THRESH", "ALPHA")
# The columns of MET 10 that follow the header columns. Later versions only append columns.
REQUIRED_COLUMNS = {
    "SL1L2": "TOTAL FBAR OBAR FOBAR FFBAR OOBAR MAE",
    "SAL1L2": "TOTAL FABAR OABAR FOABAR FFABAR OOABAR MAE",
    "VL1L2": "TOTAL UFBAR VFBAR UOBAR VOBAR UVFOBAR UVFFBAR UVOOBAR F_SPEED_BAR O_SPEED_BAR",
    "GRAD": "TOTAL FGBAR OGBAR MGBAR EGBAR S1 S1_OG FGOG_RATIO DX DY",
    "CTC": "TOTAL FY_OY FY_ON FN_OY FN_ON",
    "NBRCNT": "TOTAL FBS FBS_BCL FBS_BCU FSS FSS_BCL FSS_BCU AFSS AFSS_BCL AFSS_BCU UFSS UFSS_BCL UFSS_BCU "
    "F_RATE F_RATE_BCL F_RATE_BCU O_RATE O_RATE_BCL O_RATE_BCU",
    "ECNT": "TOTAL N_ENS CRPS CRPSS IGN ME RMSE SPREAD ME_OERR RMSE_OERR SPREAD_OERR SPREAD_PLUS_OERR CRPSCL "
    "CRPS_EMP CRPSCL_EMP CRPSS_EMP",
}
# The appended columns that are used. They are NaN in the lines of MET 10.
OPTIONAL_COLUMNS = {"ECNT": "CRPS_EMP_FAIR SPREAD_MD MAE"}
VERSION_PATTERN = re.compile(r"V(10|11|12)\.\S*")
FILE_PATTERNS = ("*.stat", "*.stat.gz")
# Lines are converted to columns in chunks, because their text takes several times as much memory.
CHUNK_LINE_COUNT = 50_000


@dataclass(frozen=True, eq=False)
class StatLines:
    """The lines of some files.

    Attributes:
        tables: By line type: MET's columns, `file` (an index into `paths`) and `line` (from 1). The header
            columns are categorical text, and "NA" in the other columns is NaN.
    """

    paths: list[Path]
    tables: dict[str, pd.DataFrame]

    def format_location(self, row: pd.Series) -> str:
        return f"{self.paths[row['file']]}, line {row['line']}"


@dataclass(eq=False)
class _LineBuffer:
    """The text of some lines of one type and column count."""

    texts: list[str] = field(default_factory=list)
    file_indices: list[int] = field(default_factory=list)
    line_numbers: list[int] = field(default_factory=list)


def list_stat_files(locations: Iterable[Path]) -> list[Path]:
    """Expand patterns, and search directories recursively."""
    paths: list[Path] = []
    for location in (location.expanduser() for location in locations):
        matches = [location] if location.exists() else map(Path, glob.glob(str(location), recursive=True))  # noqa: PTH207
        matched_paths = []
        for match in matches:
            is_directory = match.is_dir()
            matched_paths += (
                [path for name in FILE_PATTERNS for path in match.rglob(name)] if is_directory else [match]
            )
        if not matched_paths:
            raise InputError(f"{location}: no such file, or no .stat file in it. Check the path.")
        paths += sorted(matched_paths)
    return list(dict.fromkeys(paths))


def read_stat_files(paths: list[Path], selection: Mapping[str, Sequence[str]]) -> StatLines:
    """Read the lines of the supported types whose header columns have the values in `selection`."""
    for column in selection:
        if column not in HEADER_COLUMNS:
            raise InputError(
                f'select: "{column}" is not a header column. {suggest_alternative(column, HEADER_COLUMNS)}'
            )
    filters = [(HEADER_COLUMNS.index(column), set(values)) for column, values in selection.items()]
    seen_values: dict[int, set[str]] = defaultdict(set)
    buffers: dict[tuple[str, int], _LineBuffer] = defaultdict(_LineBuffer)
    chunks: dict[str, list[pd.DataFrame]] = defaultdict(list)
    for file_index, path in enumerate(paths):
        for number, words in _iter_lines(path):
            for index, _ in filters:
                seen_values[index].add(words[index])
            if any(words[index] not in values for index, values in filters):
                continue
            key = words[len(HEADER_COLUMNS) - 1], len(words)
            buffer = buffers[key]
            buffer.texts.append(" ".join(words))
            buffer.file_indices.append(file_index)
            buffer.line_numbers.append(number)
            if len(buffer.texts) == CHUNK_LINE_COUNT:
                chunks[key[0]].append(_parse_lines(buffers.pop(key), *key, paths))
    for key, buffer in buffers.items():
        chunks[key[0]].append(_parse_lines(buffer, *key, paths))
    for index, values in filters if seen_values else ():
        if unknown := values - seen_values[index]:
            raise InputError(
                f'select: no line has {HEADER_COLUMNS[index]} = "{min(unknown)}". '
                f"{suggest_alternative(min(unknown), sorted(seen_values[index]))}"
            )
    if not chunks:
        raise InputError(
            f"{format_list(paths, 3)}: no selected line has a type among {format_list(REQUIRED_COLUMNS)}. "
            "Set those to STAT in the output_flag of MET's configuration."
        )
    return StatLines(paths, {line_type: concatenate_tables(chunks[line_type]) for line_type in chunks})


def concatenate_tables(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate tables with the same columns, so that categorical columns stay categorical."""
    columns = {
        name: pd.api.types.union_categoricals([table[name] for table in tables])
        if isinstance(dtype, pd.CategoricalDtype)
        else np.concatenate([table[name] for table in tables])
        for name, dtype in tables[0].dtypes.items()
    }
    return pd.DataFrame(columns)


def _iter_lines(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the words of each line of a supported type."""
    header_count, versions = len(HEADER_COLUMNS), set()
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                words = line.split(None, header_count)
                # Stat-Analysis writes a line JOB_LIST: before the lines that it filters.
                if not words or words[0].lstrip("\ufeff") in ("VERSION", "JOB_LIST:", "FILTER:"):
                    continue
                if words[0] not in versions and not VERSION_PATTERN.fullmatch(words[0]):
                    raise InputError(
                        f'{path}, line {number}: the line starts with "{words[0][:30]}", not with a version '
                        "from V10 to V12. Give the .stat files of MET 10, 11 or 12."
                    )
                versions.add(words[0])
                if len(words) <= header_count:
                    raise InputError(
                        f"{path}, line {number}: the line has only {len(words)} columns, so the file is "
                        "truncated. Write it again, or remove the line."
                    )
                if words[-2] in REQUIRED_COLUMNS:
                    yield number, words[:-1] + words[-1].split()
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        raise InputError(f"{path} cannot be read as text ({error}). Give MET's .stat files.") from None


def _parse_lines(buffer: _LineBuffer, line_type: str, column_count: int, paths: list[Path]) -> pd.DataFrame:
    def format_location(index: int) -> str:
        return f"{paths[buffer.file_indices[index]]}, line {buffer.line_numbers[index]}"

    required = REQUIRED_COLUMNS[line_type].split()
    if column_count < len(HEADER_COLUMNS) + len(required):
        raise InputError(
            f"{format_location(0)}: {column_count - len(HEADER_COLUMNS)} values follow {line_type}, but "
            f"{len(required)} are expected, so the file is truncated. Write it again, or remove the line."
        )
    numeric = required + OPTIONAL_COLUMNS.get(line_type, "").split()
    textual = [name for name in HEADER_COLUMNS if name not in UNUSED_COLUMNS]
    names = [*HEADER_COLUMNS, *numeric, *(f"unused_{index}" for index in range(column_count))][:column_count]
    table = pd.read_csv(
        io.StringIO("\n".join(buffer.texts)),
        sep=" ",
        names=names,
        usecols=[name for name in names if name in textual or name in numeric],
        dtype=dict.fromkeys(textual, object),
        keep_default_na=False,
        na_values={name: ["NA", "nan", "-nan", "-9999"] for name in numeric},
        quoting=csv.QUOTE_NONE,
        low_memory=False,
    ).reindex(columns=[*textual, *numeric])
    for name in numeric:
        values = pd.to_numeric(table[name], errors="coerce").astype(float)
        if len(invalid := np.flatnonzero(values.isna() & table[name].notna())):
            raise InputError(
                f'{format_location(invalid[0])}: {name} is "{table[name].iloc[invalid[0]]}", which is not a '
                "number. Write the file again, or remove the line."
            )
        table[name] = values
    table = table.astype(dict.fromkeys(textual, "category"))
    return table.assign(file=buffer.file_indices, line=buffer.line_numbers)
