"""Build panels: the labelled rectangles of cells of which every layout consists."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from scorecards.card.cells import CardCells
from scorecards.style import FULL_COVERAGE

COVERAGE_LABEL = "coverage, %"
LabelTuple = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Panel:
    """A grid of cells whose columns are lead times, grouped in blocks."""

    heading: str  # names the system
    caption: str  # names what all cells share, such as a region
    rows: list[LabelTuple]
    blocks: list[LabelTuple]  # one or two lines of text for each block
    leads: list[str]  # the column labels within each block
    grid: np.ndarray  # (row, block, lead): row indices of the table of scores, or -1 for no data
    is_coverage: np.ndarray  # (row,): True where a row shows coverage instead of scores
    is_best: np.ndarray  # (row, block, lead): True for the best system of a league column

    def split_panel(self, max_rows: int, max_blocks: int, max_leads: int) -> Iterator["Panel"]:
        """Yield the non-empty parts of about equal size that respect the three limits."""
        sizes = zip(self.grid.shape, (max_rows, max_blocks, max_leads), strict=True)
        for rows, blocks, leads in itertools.product(*(_split_evenly(*size) for size in sizes)):
            if (self.grid[rows, blocks, leads] >= 0).any():
                yield replace(
                    self,
                    rows=self.rows[rows],
                    blocks=self.blocks[blocks],
                    leads=self.leads[leads],
                    grid=self.grid[rows, blocks, leads],
                    is_coverage=self.is_coverage[rows],
                    is_best=self.is_best[rows, blocks, leads],
                )


def _split_evenly(count: int, max_size: int) -> list[slice]:
    size = math.ceil(count / math.ceil(count / max(max_size, 1)))
    return [slice(start, start + size) for start in range(0, count, size)]


def _index_combinations(
    cells: CardCells, row_indices: np.ndarray, facets: list[str]
) -> tuple[np.ndarray, list[LabelTuple]]:
    """Return the index of each row's combination of `facets`, and the labels of those combinations."""
    columns = [cells.facets[name].array for name in facets]
    shape = [len(column.categories) for column in columns]
    flat_codes, combination_indices = np.unique(
        np.ravel_multi_index([column.codes[row_indices] for column in columns], shape), return_inverse=True
    )
    names = [
        column.categories.to_numpy()[codes]
        for column, codes in zip(columns, np.unravel_index(flat_codes, shape), strict=True)
    ]
    return combination_indices, list(zip(*names, strict=True))


def group_rows(
    cells: CardCells, row_indices: np.ndarray, facets: list[str]
) -> Iterator[tuple[LabelTuple, np.ndarray]]:
    """Group `row_indices` by their labels along `facets`, in display order."""
    combination_indices, names = _index_combinations(cells, row_indices, facets)
    ends = np.cumsum(np.bincount(combination_indices))[:-1]
    return zip(
        names, np.split(row_indices[np.argsort(combination_indices, kind="stable")], ends), strict=True
    )


def build_panel(
    cells: CardCells, row_indices: np.ndarray, row_facets: list[str], block_facets: list[str]
) -> Panel:
    """Arrange `row_indices` with `row_facets` down the side and `block_facets` along the top."""
    row, row_names = _index_combinations(cells, row_indices, row_facets)
    block, block_names = _index_combinations(cells, row_indices, block_facets)
    lead, leads = _index_combinations(cells, row_indices, ["lead"])
    grid = np.full((len(row_names), len(block_names), len(leads)), -1)
    grid[row, block, lead] = row_indices
    if np.count_nonzero(grid >= 0) < len(row_indices):
        raise ValueError("scores has several rows for one cell. Give the systems of each run distinct names.")
    is_coverage, is_best = np.zeros(len(grid), bool), np.zeros(grid.shape, bool)
    return Panel("", "", row_names, block_names, [lead for (lead,) in leads], grid, is_coverage, is_best)


def add_coverage_rows(cells: CardCells, panel: Panel, get_label: Callable[[LabelTuple], LabelTuple]) -> Panel:
    """Add a row of minimum coverage after each group of rows with incomplete coverage.

    A group consists of consecutive rows for which `get_label` returns the same label.
    """
    coverage = np.nan_to_num(cells.coverage[panel.grid], nan=np.inf)
    rows, coverage_rows = list(panel.rows), []
    insert_indices: list[int] = []
    for name, group in itertools.groupby(range(len(rows)), lambda row: get_label(panel.rows[row])):
        group_indices = list(group)
        if coverage[group_indices].min() < FULL_COVERAGE:
            min_indices = coverage[group_indices].argmin(axis=0, keepdims=True)
            coverage_rows.append(np.take_along_axis(panel.grid[group_indices], min_indices, axis=0)[0])
            rows.insert(group_indices[-1] + 1 + len(insert_indices), name)
            insert_indices.append(group_indices[-1] + 1)
    if not insert_indices:
        return panel
    return replace(
        panel,
        rows=rows,
        grid=np.insert(panel.grid, insert_indices, coverage_rows, axis=0),
        is_coverage=np.insert(panel.is_coverage, insert_indices, True),
        is_best=np.insert(panel.is_best, insert_indices, False, axis=0),
    )
