"""The presented form of a study, and the formatting that all studies share."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from scorecards.sections import Picture, Section, Table
from verify.core.output_directory import OutputDirectory
from verify.scoring.results import ScoringResult
from verify.studies.scope import FIELD_COLUMNS, MAX_FIELDS_SHOWN

COLUMN_TEMPLATES = {
    "truth": "against {}",
    "level": "{:g} hPa",
    "lead": "lead {}",
    "threshold": "threshold {:g}",
    "window": "window {:g}",
}


@dataclass(frozen=True, eq=False)
class Study:
    """The outcome of one study. Index it by a table's name to get that table as a DataFrame.

    Attributes:
        title: The heading of its section in the report.
        sentences: Its main findings.
        tables: Its tables, each with a `name`, a `caption` and its `rows`.
        pictures: Draws its figures. It is called only when a report is written.
        gates: The rows that it adds to `Result.gates`.
        files: Renders its additional text files, by their name in the output directory.

    Example:
        >>> verify.study("results", "groups", metrics="rmse")["disparity"]
    """

    title: str
    sentences: Sequence[str]
    tables: Sequence[Table] = ()
    pictures: Callable[[], Iterable[Picture]] = tuple
    gates: pd.DataFrame = field(default_factory=pd.DataFrame)
    files: Callable[[], dict[str, str]] = dict

    def __getitem__(self, name: str) -> pd.DataFrame:
        return {table.name: table.rows for table in self.tables}[name]

    def __repr__(self) -> str:
        table_names = ", ".join(table.name for table in self.tables)
        return "\n".join([self.title, *self.sentences, f"Tables: {table_names}"])


def build_study_sections(result: ScoringResult) -> Iterator[Section]:
    for study in result.studies.values():
        yield Section(study.title, "studies", study.sentences, study.tables, list(study.pictures()))


def write_study_files(result: ScoringResult, output_directory: OutputDirectory) -> None:
    files = {name: text for study in result.studies.values() for name, text in study.files().items()}
    for name, text in files.items():
        output_directory.write(name, text)
    output_directory.remove_stale_files("model-card.*", files)


def make_table(name: str, caption: str, rows: pd.DataFrame) -> Table:
    """Return a report table without the columns that are empty in every row."""
    return Table(name, caption, rows.dropna(axis="columns", how="all") if len(rows) else rows)


def iter_displayed_rows(table: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Yield the rows at the middle lead time of each of the first `MAX_FIELDS_SHOWN` fields."""
    if table.empty:
        return
    for _, rows in list(table.groupby(FIELD_COLUMNS, dropna=False, sort=False))[:MAX_FIELDS_SHOWN]:
        leads = rows["lead"].unique()
        yield rows[rows["lead"] == leads[len(leads) // 2]]


def format_cell(row: Mapping[Any, Any] | pd.Series, columns: list[str]) -> str:
    """Describe a cell by its values in `columns`, such as "t, 850 hPa, lead 2d"."""
    present = [name for name in columns if pd.notna(row.get(name)) and (name, row[name]) != ("region", "all")]
    return ", ".join(COLUMN_TEMPLATES.get(name, "{}").format(row[name]) for name in present)
