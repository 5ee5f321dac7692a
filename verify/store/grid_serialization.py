"""Converts grids to and from xarray Datasets, so that maps can be drawn without the input files."""

import json
import math

import numpy as np
import xarray as xr

from regions.grids import Grid, LatLonGrid, PointGrid, ProjectedGrid


def serialize_grid(grid: Grid, max_side_length: int | None = None) -> tuple[np.ndarray, xr.Dataset]:
    """Return the flat indices of the selected points and a Dataset that describes their grid.

    A two-dimensional grid is subsampled to at most `max_side_length` points along each side.
    """
    step = math.ceil(max(grid.shape) / max_side_length) if max_side_length and len(grid.shape) == 2 else 1
    selected = np.arange(math.prod(grid.shape)).reshape(grid.shape)[
        (slice(None, None, step),) * len(grid.shape)
    ]
    points, dataset = selected.ravel(), xr.Dataset()
    if isinstance(grid, LatLonGrid):
        return points, xr.Dataset(coords={"lat": grid.lat[::step], "lon": grid.lon[::step]})
    if isinstance(grid, ProjectedGrid):
        mapping = json.dumps(dict(grid.mapping or {}), default=lambda value: value.tolist())
        attrs = {"mapping": mapping, "in_metres": int(grid.in_metres)}
        dataset, lat_lon = (
            xr.Dataset(coords={"y": grid.y[::step], "x": grid.x[::step]}, attrs=attrs),
            grid.explicit_lat_lon,
        )
    else:
        dataset.attrs["shape"], lat_lon = list(selected.shape), grid.get_lat_lon()
        if grid.area is not None:
            dataset["area"] = ("point", grid.area[points])
        if grid.elevation is not None:
            dataset["elevation"] = ("point", grid.elevation[points])
        if grid.names is not None:
            dataset["names"] = ("point", grid.names[points].astype(str))
    if lat_lon is not None:
        dataset = dataset.assign(lat=("point", lat_lon[0][points]), lon=("point", lat_lon[1][points]))
    return points, dataset


def deserialize_grid(dataset: xr.Dataset) -> Grid:
    lat, lon, names, area, elevation = (
        dataset[name].to_numpy() if name in dataset else None
        for name in ("lat", "lon", "names", "area", "elevation")
    )
    if "shape" in dataset.attrs:
        return PointGrid(
            tuple(np.atleast_1d(dataset.attrs["shape"]).tolist()), lat, lon, names, area, elevation
        )
    if "mapping" not in dataset.attrs:
        return LatLonGrid(dataset["lat"].to_numpy(), dataset["lon"].to_numpy())
    in_metres, mapping = bool(dataset.attrs["in_metres"]), json.loads(dataset.attrs["mapping"])
    lat_lon = None if lat is None or lon is None else (lat, lon)
    return ProjectedGrid(dataset["y"].to_numpy(), dataset["x"].to_numpy(), in_metres, mapping, lat_lon)
