"""The size of a square neighbourhood window, in cells or kilometres, and its conversion to grid cells."""

import math
import re
from dataclasses import replace
from typing import Annotated, Any

from pydantic import BeforeValidator

from regions.grids import Grid, LatLonGrid, ProjectedGrid, compute_spacing
from verify.metrics.base import Axis

# A window's count of events must fit 32 bits for thousands of members.
MAX_WINDOW_CELLS = 1001
WINDOW_PATTERN = re.compile(r"(\d+(?:\.\d+)?)\s*(km)?")


def _validate_window(value: Any) -> int | str:
    match = WINDOW_PATTERN.fullmatch(str(value).strip().lower())
    size = float(match[1]) if match else 0
    if match and match[2] and size > 0:
        return f"{size:.12g}km"
    if size < 1 or size > MAX_WINDOW_CELLS or size % 1:
        raise ValueError(
            f'"{value}" is not a window. Give a number of cells from 1 to {MAX_WINDOW_CELLS}, '
            "or a length such as 16km."
        )
    return int(size)


NeighborhoodSize = Annotated[int | str, BeforeValidator(_validate_window)]


def compute_cell_size_km(grid: Grid) -> float:
    """Return the side length of a cell, or NaN unless all cells are squares of one known size."""
    if not isinstance(grid, ProjectedGrid) or not grid.in_metres:
        return math.nan
    dy, dx = compute_spacing(grid.y), compute_spacing(grid.x)
    return dx / 1000 if math.isclose(dy, dx, rel_tol=0.02) else math.nan


def convert_to_cells(window: int | str, grid: Grid, *, odd: bool) -> int:
    """Return the nearest number of cells, or with `odd` the nearest odd number. Ties round up."""
    if not isinstance(window, str):
        return window
    cells = float(window.removesuffix("km")) / compute_cell_size_km(grid) + 1e-3
    return 2 * math.floor(cells / 2) + 1 if odd else max(1, math.floor(cells + 0.5))


def build_window_axes(cells: int, grid: Grid) -> dict[str, Axis]:
    return {"window": Axis([cells], "cells"), "window_km": Axis([cells * compute_cell_size_km(grid)], "km")}


def find_window_unsupported_reason(window: int | str, grid: Grid) -> str | None:
    if len(grid.shape) != 2:
        return f"a window needs rows and columns, not a {grid}"
    if isinstance(window, str) and math.isnan(compute_cell_size_km(grid)):
        return f"a window in km needs a projected grid of square cells, not a {grid}; give it in cells"
    if convert_to_cells(window, grid, odd=True) > MAX_WINDOW_CELLS:
        return f"a window of {window} is more than {MAX_WINDOW_CELLS} cells of the {grid}"
    return None


def crop_grid(grid: Grid, frame: tuple[slice, slice] | None) -> Grid:
    """Return the rows and columns of `grid` that `frame` selects, or all of `grid` if `frame` is None."""
    if frame is not None and isinstance(grid, LatLonGrid):
        return LatLonGrid(grid.lat[frame[0]], grid.lon[frame[1]])
    if frame is None or not isinstance(grid, ProjectedGrid):
        return grid
    return replace(grid, y=grid.y[frame[0]], x=grid.x[frame[1]], explicit_lat_lon=None)
