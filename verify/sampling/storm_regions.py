"""Regions of storm fields. A storm belongs to the regions that contain its observed position."""

from dataclasses import replace
from functools import partial

import numpy as np

from regions.errors import RegionError
from regions.point_index import PointIndex
from verify.core.errors import InputError
from verify.core.field_batch import FieldBatch
from verify.core.storms import StormGrid, StormRow
from verify.pairing.cyclones.best_track import BestTrackReader
from verify.pairing.pairs import PairedFields
from verify.recipe.regions import RegionKeys
from verify.sampling.region_resolver import RegionResolver


def _append_region_rows(grid: StormGrid, batch: FieldBatch) -> FieldBatch:
    is_expected = batch.values.reshape(len(batch.values), len(StormRow), -1)[:, StormRow.IS_EXPECTED]
    return replace(batch, values=np.hstack([batch.values, np.tile(is_expected, len(grid.regions))]))


def add_storm_regions(pair: PairedFields, recipe: RegionKeys) -> PairedFields:
    """Return `pair` with one more row for each region, in which the truth lacks the storms outside it."""
    best_track = pair.truth.reader
    assert isinstance(best_track, BestTrackReader)
    points = PointIndex.from_lat_lon(best_track.values[:, StormRow.LAT], best_track.values[:, StormRow.LON])
    try:
        regions = RegionResolver(recipe).regions
        membership = np.column_stack([region.contains_points(points) for region in regions.values()])
    except RegionError as error:
        raise InputError(f"regions: {error}") from None
    grid = StormGrid((len(StormRow) + len(regions), pair.truth.grid.shape[1]), regions=tuple(regions))
    systems = {
        name: replace(field.map_batches(partial(_append_region_rows, grid)), grid=grid)
        for name, field in pair.systems.items()
    }
    truth = replace(pair.truth, grid=grid, reader=best_track.append_regions(membership))
    return replace(pair, truth=truth, systems=systems)
