"""The data classes with which diagnostics, case studies and studies add content to the report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SectionGroup = Literal["diagnostics", "case studies", "studies"]


@dataclass(frozen=True, eq=False)
class Picture:
    """A figure that is saved under figures/ and embedded in the report.

    Args:
        name: Any text. The file name is derived from it.
        caption: The text under the picture.
        content: A matplotlib Figure, or the bytes of an image file.
        cells: The card cells that show the picture when they are clicked, as columns of scores.csv
            with a value or a list of values each.
        format: The file format, which is "png" unless `content` is the bytes of a GIF.
        data: The table from which the figure was drawn. It is saved under tables/, and is not shown.
        anchor: A unique identifier in the report, to which the rows of a table can link.

    Example:
        >>> Picture("csi", "CSI by lead.", figure, cells={"variable": "rain", "metric": ["csi", "ets"]})
    """

    name: str
    caption: str
    content: "Figure | bytes"
    cells: Mapping[str, Any] = field(default_factory=dict)
    format: Literal["png", "gif"] = "png"
    data: pd.DataFrame | None = None
    anchor: str = ""


@dataclass(frozen=True, eq=False)
class Table:
    """A table that is saved under tables/ as CSV and shown in the report.

    Args:
        name: Any text. The file name is derived from it.
        caption: The text above the table.
        rows: The data. The index is omitted from both the file and the report.
        links: For each row, the `anchor` of the picture to which its first cell links, or an empty string.
    """

    name: str
    caption: str
    rows: pd.DataFrame
    links: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Section:
    """A titled part of the report.

    Args:
        title: The heading.
        group: The chapter that contains the section: "diagnostics", "case studies" or "studies".
        sentences: Paragraphs of plain text, which come first.
        tables: Tables, which come last.
        pictures: Figures.

    Example:
        >>> Section("Errors", sentences=["RMSE grows with lead time."], pictures=[picture])
    """

    title: str
    group: SectionGroup = "diagnostics"
    sentences: Sequence[str] = ()
    tables: Sequence[Table] = ()
    pictures: Sequence[Picture] = ()
