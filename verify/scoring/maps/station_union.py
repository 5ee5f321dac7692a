"""Unites the station lists of map tiles from different runs."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from regions.grids import PointGrid

# About 100 m. A station that has moved further is listed once for each position.
POSITION_DECIMALS = 3


def unite_station_lists(grids: Sequence[PointGrid]) -> tuple[PointGrid, list[np.ndarray]]:
    """Return the union of `grids` in order of first occurrence, and the index in it of each one's points."""
    tables = [
        pd.DataFrame(
            {name: getattr(grid, name) for name in ("names", "lat", "lon", "elevation")}, range(grid.shape[0])
        )
        for grid in grids
    ]
    stations = pd.concat(tables, keys=range(len(tables)), names=["list", "point"]).reset_index()
    keys = stations[["lat", "lon"]].astype(float).round(POSITION_DECIMALS).assign(names=stations["names"])
    # Stations of one list that have equal keys are distinguished by their order.
    keys["occurrence"] = keys.groupby([stations["list"], *keys.columns], dropna=False).cumcount()
    indices = pd.MultiIndex.from_frame(keys).factorize()[0]
    united = stations.groupby(indices).first()
    columns = {
        name: united[name].to_numpy(str if name == "names" else float) if united[name].notna().any() else None
        for name in ("lat", "lon", "names", "elevation")
    }
    grid = PointGrid(
        (len(united),), columns["lat"], columns["lon"], columns["names"], None, columns["elevation"]
    )
    return grid, np.split(indices, np.cumsum([len(table) for table in tables])[:-1])
