"""Reading of the map tiles of one variable, in slabs of points that fit in memory.

A tile contains the sums at each point for one lead time and one batch of initial times.
"""

import itertools
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

import numpy as np
import xarray as xr

from regions.grids import Grid, PointGrid
from verify.core.atomic_io import NPZ_READ_ERRORS
from verify.core.case_index import CaseIndex
from verify.core.errors import InputError
from verify.recipe.schema import Recipe
from verify.scoring.maps.station_union import unite_station_lists
from verify.store.grid_serialization import deserialize_grid
from verify.store.manifest import StoredVariable
from verify.store.reader import Store, TileFile
from verify.store.tile_layout import LARGEST_ERROR_COLUMNS, POINTS_PER_SLAB, ROWS_PER_SYSTEM


@contextmanager
def _translate_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except NPZ_READ_ERRORS:
        raise InputError(
            f"{path} is damaged or missing. Run the recipe again; only the lost sums are recomputed."
        ) from None


def load_map_grid(path: Path) -> Grid:
    with _translate_read_errors(path):
        return deserialize_grid(xr.load_dataset(path, engine="netcdf4"))


@dataclass(eq=False)
class TileBatch:
    """The sums of one batch of initial times. Its systems can come from the tiles of different runs."""

    inits: np.ndarray
    precedence: int = 0
    # By system: its tile, its index in that tile, and the levels at which it has no field.
    systems: dict[str, tuple[Path, int, np.ndarray]] = field(default_factory=dict)
    # By tile, if the station lists differ: the index in their union of each of the tile's points.
    point_indices: dict[Path, np.ndarray] = field(default_factory=dict)
    point_count: int = 0  # of that union

    def _read_united_slab(self, file: Mapping[str, np.ndarray], name: str, path: Path) -> np.ndarray | None:
        """Return the slab `name` of the united list, with zeros at the stations that `path` lacks."""
        prefix, _, start = name.rpartition("-")
        width = min(POINTS_PER_SLAB, self.point_count - int(start))
        if width <= 0 or f"{prefix}-0" not in file:
            return None
        offsets = self.point_indices[path] - int(start)
        sums = np.hstack([file[f"{prefix}-{first}"] for first in range(0, len(offsets), POINTS_PER_SLAB)])
        slab, is_inside = np.zeros((len(sums), width)), (offsets >= 0) & (offsets < width)
        slab[:, offsets[is_inside]] = sums[:, is_inside]
        return slab

    def read_array(self, name: str, systems: list[str]) -> np.ndarray | None:
        """Return the rows of `systems` in the array `name`, or None if the batch lacks its level."""
        arrays = {}
        for path in dict.fromkeys(self.systems[system][0] for system in systems):
            with _translate_read_errors(path), np.load(path) as file:
                is_united = path in self.point_indices and name.startswith("points-")
                array = self._read_united_slab(file, name, path) if is_united else file.get(name)
                if array is None:
                    return None
                arrays[path] = array.reshape(-1, ROWS_PER_SYSTEM, *array.shape[1:])
        sums = np.stack([arrays[path][index] for path, index, _ in map(self.systems.__getitem__, systems)])
        if len(arrays) > 1:
            # Systems of different runs are compared only where they have the same weight.
            weights = sums[:, 0]
            is_absent = ~weights.any(axis=-1, keepdims=True)
            sums *= (np.isclose(weights, weights.max(axis=0), rtol=1e-12, atol=0) | is_absent).all(axis=0)
        return sums.reshape(-1, *sums.shape[2:])


@dataclass(frozen=True, eq=False)
class LeadTiles:
    """The tiles of one lead time, in chronological order. Sums have the shape (batch, row, point)."""

    batches: list[TileBatch]
    inits: np.ndarray
    batch_length: int  # the number of initial times in the longest batch
    systems: list[str]
    latitudes: np.ndarray
    # (batch, level) mask. A batch that lacks a system which another batch has is dropped for all systems.
    is_included: np.ndarray
    grid: Grid  # the same for all lead times; for stations, the union of the tiles' lists

    def _stack_batches(self, name: str, is_included: np.ndarray) -> np.ndarray | None:
        arrays = [
            array * is_batch_included
            for batch, is_batch_included in zip(self.batches, is_included, strict=True)
            if (array := batch.read_array(name, self.systems)) is not None
        ]
        return np.stack(arrays) if arrays else None

    def iter_point_sums(self, level: int) -> Iterator[np.ndarray]:
        start = 0
        while (
            sums := self._stack_batches(f"points-{level}-{start}", self.is_included[:, level])
        ) is not None:
            yield sums
            start += POINTS_PER_SLAB

    @property
    def has_largest_errors(self) -> bool:
        """Whether the tiles are those of stations, which also list their largest errors."""
        # Tiles of format 1 have no such list, so the latest batch decides.
        path = self.batches[-1].systems[self.systems[0]][0]
        with _translate_read_errors(path), np.load(path) as file:
            return "largest_errors" in file

    def load_largest_errors(self, level: int) -> np.ndarray:
        """Return the rows of LARGEST_ERROR_COLUMNS of all included batches at the level index `level`."""
        parts = [np.zeros((0, len(LARGEST_ERROR_COLUMNS)))]
        for batch in itertools.compress(self.batches, self.is_included[:, level]):
            for system_index, (path, tile_index, _) in enumerate(
                map(batch.systems.__getitem__, self.systems)
            ):
                with _translate_read_errors(path), np.load(path) as file:
                    rows = file.get("largest_errors", parts[0])
                parts.append(rows[(rows[:, 0] == level) & (rows[:, 1] == tile_index)])
                parts[-1][:, 1] = system_index
                if path in batch.point_indices:
                    column = LARGEST_ERROR_COLUMNS.index("point")
                    parts[-1][:, column] = batch.point_indices[path][parts[-1][:, column].astype(int)]
        return np.concatenate(parts)

    def load_point_series(self, level: int, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the first initial time of each batch, and the (batch, row, point) sums at `points`."""
        batches = list(itertools.compress(self.batches, self.is_included[:, level]))
        sums = np.zeros((len(batches), ROWS_PER_SYSTEM * len(self.systems), len(points)))
        slabs, offsets = np.divmod(points, POINTS_PER_SLAB)
        for batch, batch_sums in zip(batches, sums, strict=True):
            for slab in np.unique(slabs):
                if (
                    array := batch.read_array(f"points-{level}-{slab * POINTS_PER_SLAB}", self.systems)
                ) is not None:
                    batch_sums[:, slabs == slab] = array[:, offsets[slabs == slab]]
        return np.array([batch.inits[0] for batch in batches]), sums

    def iter_zonal_sums(self) -> Iterator[np.ndarray]:
        """Yield the sums by latitude band for each level."""
        if (sums := self._stack_batches("zonal", self.is_included[..., None])) is not None:
            yield from np.moveaxis(sums, 2, 0)


def load_tiles_by_lead(store: Store, variable: StoredVariable, recipe: Recipe) -> dict[int, LeadTiles]:
    """Return the tiles by lead index. A batch cannot be split, so one that exceeds the period is omitted."""
    by_lead: dict[int, dict[bytes, TileBatch]] = defaultdict(dict)
    latitudes, stored_inits = np.zeros(0), variable.init_times
    tile_files = store.list_tiles(variable)
    for precedence, tile in enumerate(tile_files):
        with _translate_read_errors(tile.path), np.load(tile.path) as file:
            inits, systems, latitudes = file["inits"], file["systems"].tolist(), file["latitudes"]
            absent = file.get("absent", np.zeros((len(variable.levels), len(systems)), bool))
            lead = tile.leads[int(file["lead"])]
        if (
            lead not in variable.leads
            or not (recipe.is_in_period(inits) & np.isin(inits, stored_inits)).all()
        ):
            continue
        lead_index = variable.leads.index(lead)
        cases = CaseIndex.from_product(
            inits, variable.lead_times[[lead_index]], np.array(variable.levels[:1])
        )
        if store.select_cases(cases).all():
            batch = by_lead[lead_index].setdefault(inits.tobytes(), TileBatch(inits))
            batch.precedence = precedence
            batch.systems |= {
                name: (tile.path, index, absent[:, index])
                for index, name in enumerate(systems)
                if name in tile.systems
            }
    selections = {}
    for lead_index, candidates in sorted(by_lead.items()):
        systems = [
            name
            for name in variable.availability
            if any(name in item.systems for item in candidates.values())
        ]
        batches = _select_disjoint_batches(
            [item for item in candidates.values() if item.systems.keys() >= set(systems)]
        )
        if batches and systems:
            selections[lead_index] = batches, systems
    if not selections:
        return {}
    grid = _unite_grids([batch for batches, _ in selections.values() for batch in batches], tile_files)
    tiles = {}
    for lead_index, (batches, systems) in selections.items():
        is_absent = np.array(
            [np.column_stack([batch.systems[name][2] for name in systems]) for batch in batches]
        )
        tiles[lead_index] = LeadTiles(
            batches,
            np.concatenate([batch.inits for batch in batches]),
            max(len(batch.inits) for batch in batches),
            systems,
            latitudes,
            (is_absent == is_absent.all(axis=0)).all(axis=2),
            grid,
        )
    return tiles


def _unite_grids(batches: list[TileBatch], tile_files: list[TileFile]) -> Grid:
    """Return the grid of `batches`. If their station lists differ, set their indices in the union."""
    paths = {path for batch in batches for path, _, _ in batch.systems.values()}
    # The newest list comes first, so it provides the elevation of each station.
    grid_paths = {
        tile.path: tile.path.with_name(tile.grid_file) for tile in reversed(tile_files) if tile.path in paths
    }
    grids = {path: load_map_grid(path) for path in dict.fromkeys(grid_paths.values())}
    if len(grids) == 1:
        return next(iter(grids.values()))
    grid, indices = unite_station_lists(cast(list[PointGrid], list(grids.values())))
    indices_by_grid = dict(zip(grids, indices, strict=True))
    for batch in batches:
        batch.point_indices = {
            path: indices_by_grid[grid_paths[path]] for path, _, _ in batch.systems.values()
        }
        batch.point_count = grid.shape[0]
    return grid


def _select_disjoint_batches(batches: list[TileBatch]) -> list[TileBatch]:
    """Return the disjoint batches with the most initial times, and of those the newest, in time order.

    Runs with overlapping periods batch the same times differently. This is weighted interval scheduling.
    """
    batches = sorted(batches, key=lambda batch: batch.inits[-1])
    ends = [batch.inits[-1] for batch in batches]
    # For the first n batches: the best selection's size, its precedence, and its last batch.
    best = [(0, 0, -1)]
    for index, batch in enumerate(batches):
        count, precedence, _ = best[bisect_left(ends, batch.inits[0])]
        size = len(batch.inits)
        best.append(max(best[-1], (count + size, precedence + size * batch.precedence, index)))
    selected, index = [], best[-1][2]
    while index >= 0:
        selected.append(batches[index])
        index = best[bisect_left(ends, batches[index].inits[0])][2]
    return selected[::-1]
