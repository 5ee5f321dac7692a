"""Draw the values of any grid as a map, on a projection that suits the grid.

Each pixel shows the grid cell that contains it. This lookup is computed once, so further panels and frames
are cheap, and no cell is interpolated or split at the date line.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cartopy.crs as ccrs
import contourpy
import numpy as np
import pyproj
import xarray as xr
from matplotlib.ticker import MaxNLocator

from regions.grids import Grid, LatLonGrid, PointGrid, ProjectedGrid, compute_axis_bounds
from regions.natural_earth import load_coastlines
from regions.projections import build_crs
from regions.sphere import to_unit_vectors
from scorecards import style

IMAGE_SIZE = 720  # pixels along the longer side
# A grid that extends more degrees than this from its centre is drawn on a world map.
MAX_REGIONAL_RADIUS = 95
GRATICULE_SIZE = 61  # the side of the lattice on which parallels and meridians are traced
SPATIAL_DIMENSIONS = (("lat", "lon"), ("y", "x"), ("point",))
Extent = tuple[float, float, float, float]


class GridProjection(ccrs.Projection):
    """The native projection of a grid, with the bounds that cartopy needs and a CF grid mapping lacks."""

    def __init__(self, crs: pyproj.CRS, extent: Extent) -> None:
        super().__init__(crs.to_wkt())
        self.bounds, self.threshold = extent, (extent[1] - extent[0]) / 100


@dataclass(frozen=True, eq=False)
class MapView:
    """The projection, extent and pixel lookup with which one grid is drawn.

    Example:
        >>> map_view = MapView.from_grid(grid)
        >>> with subplots(**map_view.subplot_options) as (figure, axes):
        ...     map_view.draw_values(axes[0, 0], values)
    """

    grid: Grid
    projection: Any  # None for a grid without geographic coordinates
    extent: Extent
    pixels: np.ndarray | None  # the grid point of each pixel or -1, top row first; None for stations

    @classmethod
    def from_grid(cls, grid: Grid) -> "MapView":
        if isinstance(grid, ProjectedGrid) and grid.has_projection and not grid.is_rotated:
            crs = build_crs(grid.mapping or {})
            unit = crs.axis_info[0].unit_conversion_factor
            extent, pixels = _rasterize_native_axes(grid.y / unit, grid.x / unit)
            return cls(grid, GridProjection(crs, extent), extent, pixels)
        if (lat_lon := grid.get_lat_lon()) is None:
            if isinstance(grid, ProjectedGrid):
                return cls(grid, None, *_rasterize_native_axes(grid.y, grid.x))
            rows, columns = math.prod(grid.shape[:-1]), grid.shape[-1]
            return cls(grid, None, *_rasterize_native_axes(-np.arange(rows), np.arange(columns)))
        projection, extent = _fit_projection(*lat_lon)
        if isinstance(grid, PointGrid) and not (
            grid.is_curvilinear or grid.reduced_rows or grid.area is not None
        ):
            return cls(grid, projection, extent, None)
        return cls(grid, projection, extent, _rasterize_grid(grid, lat_lon, projection, extent))

    @property
    def subplot_options(self) -> dict[str, Any]:
        """The keyword arguments with which `subplots` creates axes in this projection."""
        return {"subplot_kw": {"projection": self.projection}}

    @property
    def aspect(self) -> float:
        """The map's height divided by its width."""
        west, east, south, north = self.extent
        return (north - south) / (east - west)

    @property
    def metres_per_unit(self) -> float | None:
        """The length of one unit of the map's coordinates, or None if they are not lengths."""
        if self.projection is not None:
            return self.projection.axis_info[0].unit_conversion_factor
        return 1.0 if isinstance(self.grid, ProjectedGrid) and self.grid.in_metres else None

    @cached_property
    def coastlines(self) -> np.ndarray | None:
        """The coastlines in map coordinates with NaN between lines, or None without a projection."""
        if self.projection is None:
            return None
        west, east, south, north = self.extent
        xs, ys = np.meshgrid(np.linspace(west, east, 5), np.linspace(south, north, 5))
        vectors = to_unit_vectors(*_to_lat_lon(self.projection, xs.ravel(), ys.ravel()))
        centre_vector = vectors[12]
        radius = np.rad2deg(np.arccos(np.nan_to_num(vectors @ centre_vector, nan=-1).min().clip(-1, 1)))
        points = load_coastlines(radius)
        # Projections diverge far from their centre, so distant points are dropped.
        is_near = to_unit_vectors(points[:, 1], points[:, 0]) @ centre_vector >= np.cos(
            np.deg2rad(min(radius + 2, 180))
        )
        lines = np.full_like(points, np.nan)
        lines[is_near] = _project_points(self.projection, points[is_near, 1], points[is_near, 0])
        lines[np.abs(np.diff(lines[:, 0], append=np.nan)) > (east - west) / 2] = np.nan
        return lines[is_near | np.roll(is_near, 1)]

    def draw_values(self, axes: Any, values: np.ndarray, **colour_scale: Any) -> Any:
        """Draw one value for each grid point, and the coastlines. `colour_scale` has `cmap` and `norm`."""
        if self.pixels is None:
            lat_lon = self.grid.get_lat_lon()
            assert lat_lon is not None
            size = float(np.clip(3000 / values.size, 2, 30))
            marker_style = {
                "edgecolors": style.MUTED_COLOUR,
                "linewidths": 0.3,
                "plotnonfinite": True,
                "zorder": 3,
            }
            artist = axes.scatter(
                *_project_points(self.projection, *lat_lon).T, size, values, **marker_style, **colour_scale
            )
            self.draw_graticule(axes)
        else:
            image_style = {"extent": self.extent, "origin": "upper", "interpolation": "nearest"}
            artist = axes.imshow(self.to_image_values(values), **image_style, **colour_scale)
        if self.coastlines is not None:
            axes.plot(*self.coastlines.T, color=style.TEXT_COLOUR, linewidth=0.5)
        axes.set(xlim=self.extent[:2], ylim=self.extent[2:], xticks=[], yticks=[])
        axes.spines[:].set(edgecolor=style.MUTED_COLOUR, linewidth=0.6)
        if self.projection is None:
            axes.spines[:].set_visible(True)
        return artist

    def draw_graticule(self, axes: Any) -> None:
        """Draw parallels and meridians, each labelled where it meets the left or the bottom edge."""
        west, east, south, north = self.extent
        xs, ys = np.meshgrid(
            np.linspace(west, east, GRATICULE_SIZE), np.linspace(south, north, GRATICULE_SIZE)
        )
        lat, lon = _to_lat_lon(self.projection, xs, ys)
        # Beyond the outline of a world map, the inverse projection wraps around.
        is_on_earth = np.abs(_project_points(self.projection, lat, lon)[..., 0] - xs) < (east - west) / 100
        lat, lon = np.where(is_on_earth, lat, np.nan), np.where(is_on_earth, lon, np.nan)
        centre = lon[GRATICULE_SIZE // 2, GRATICULE_SIZE // 2]
        lon = centre + (lon - centre + 180) % 360 - 180
        # Longitude is discontinuous on the meridian opposite the centre.
        lon[np.abs(np.gradient(lon)).max(axis=0) > 45] = np.nan
        for angles, hemispheres in ((lat, "NS"), (lon, "EW")):
            levels = MaxNLocator(6, steps=[1, 2, 3, 5, 10]).tick_values(np.nanmin(angles), np.nanmax(angles))
            contours = contourpy.contour_generator(xs, ys, angles)
            for level in levels:
                if not (lines := [np.asarray(line) for line in contours.lines(level)]):
                    continue
                for line in lines:
                    axes.plot(*line.T, color=style.LINE_COLOUR, linewidth=0.4, zorder=1)
                points, is_parallel = np.concatenate(lines), hemispheres == "NS"
                x, y = points[points[:, 0 if is_parallel else 1].argmin()]
                if x > east - 0.1 * (east - west) or y > north - 0.05 * (north - south):
                    continue
                degrees = round((level + 180) % 360 - 180, 6)
                axes.annotate(
                    f"{abs(degrees):g}°{hemispheres[int(degrees < 0)] if degrees % 180 else ''}",
                    (x, y),
                    (2, 2),
                    textcoords="offset points",
                    fontsize="x-small",
                    color=style.MUTED_COLOUR,
                    zorder=4,
                    clip_on=True,
                    in_layout=False,
                )

    def to_image_values(self, values: np.ndarray) -> np.ndarray:
        """Arrange `values` for the `set_array` method of the artist that `draw_values` returns."""
        # A float32 NaN does not double the size of a float32 image.
        return values.ravel() if self.pixels is None else np.append(values, np.float32("nan"))[self.pixels]


def flatten_to_points(data: xr.Dataset) -> tuple[xr.Dataset, Grid]:
    """Return `data` with one spatial dimension `point`, and its grid.

    `data` has the dimensions (lat, lon) or (latitude, longitude), the dimensions (y, x) with an optional CF
    grid mapping `crs`, or the dimension `point` with the coordinates lat and lon.

    Raises:
        ValueError: `data` has none of these dimensions.
    """
    data = data.rename(
        {old: new for old, new in (("latitude", "lat"), ("longitude", "lon")) if old in data.coords}
    )
    dims = next((dims for dims in SPATIAL_DIMENSIONS if set(dims) <= set(data.dims)), None)
    if dims is None:
        raise ValueError(
            f"A map needs the dimensions (lat, lon), (y, x) or point, but the data have {tuple(data.dims)}."
        )
    data = data.transpose(..., *dims)
    lat, lon = (data[name].to_numpy().ravel() if name in data else None for name in ("lat", "lon"))
    grid: Grid = PointGrid(tuple(data.sizes[dim] for dim in dims), lat, lon)
    if dims == ("lat", "lon") and lat is not None and lon is not None:
        grid = LatLonGrid(lat, lon)
    elif dims == ("y", "x") and "x" in data.coords and ("crs" in data or lat is None):
        mapping, in_metres = data["crs"].attrs if "crs" in data else None, data["x"].attrs.get("units") == "m"
        grid = ProjectedGrid(data["y"].to_numpy(), data["x"].to_numpy(), in_metres, mapping)
    return data if dims == ("point",) else data.stack(point=dims, create_index=False), grid


def _rasterize_native_axes(y: np.ndarray, x: np.ndarray) -> tuple[Extent, np.ndarray]:
    """Return the extent and the pixel lookup of a grid that is drawn in its own x and y coordinates."""
    bounds = [compute_axis_bounds(axis) for axis in (x, y)]
    extent = (bounds[0].min(), bounds[0].max(), bounds[1].min(), bounds[1].max())
    xs, ys = _compute_pixel_centres(extent)
    return extent, _find_cell_indices(bounds[1], ys)[:, None] * len(x) + _find_cell_indices(bounds[0], xs)


def _compute_pixel_centres(extent: Extent) -> tuple[np.ndarray, np.ndarray]:
    """Return the x coordinate of each pixel column, and the y coordinate of each row from the top."""
    west, east, south, north = extent
    pixel_size = max(east - west, north - south) / IMAGE_SIZE
    column_count, row_count = (math.ceil(length / pixel_size) for length in (east - west, north - south))
    return np.linspace(west, east, 2 * column_count + 1)[1::2], np.linspace(north, south, 2 * row_count + 1)[
        1::2
    ]


def _find_cell_indices(bounds: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    """Return the index of the cell in `bounds` that contains each coordinate, or -1."""
    order = np.lexsort(bounds.T[::-1])
    cells = order[(np.searchsorted(bounds[order, 0], coordinates, "right") - 1).clip(0)]
    return np.where((coordinates >= bounds[cells, 0]) & (coordinates <= bounds[cells, 1]), cells, -1)


def _project_points(projection: Any, lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    points = np.stack(pyproj.Proj(projection)(lon, lat), axis=-1)
    return np.where(np.isfinite(points), points, np.nan)


def _to_lat_lon(projection: Any, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Invert `projection`. Points outside the Earth are NaN."""
    lon, lat = pyproj.Proj(projection)(x, y, inverse=True)
    return np.where(np.isfinite(lat), lat, np.nan), np.where(np.isfinite(lon), lon, np.nan)


def _fit_projection(lat: np.ndarray, lon: np.ndarray) -> tuple[Any, Extent]:
    """Return an equal-area projection and extent around the points, or those of a world map."""
    is_finite = np.isfinite(lat + lon)
    vectors = to_unit_vectors(lat[is_finite], lon[is_finite])
    x, y, z = centre_vector = vectors.mean(axis=0).round(6)
    resultant_length = np.linalg.norm(centre_vector)
    if resultant_length < 0.3 or (vectors @ centre_vector).min() / resultant_length < np.cos(
        np.deg2rad(MAX_REGIONAL_RADIUS)
    ):
        world = ccrs.EqualEarth()
        return world, (*world.x_limits, *world.y_limits)
    centre = np.rad2deg([np.arctan2(y + 0.0, x + 0.0), np.arctan2(z, np.hypot(x, y))])
    projection = ccrs.LambertAzimuthalEqualArea(*centre)
    points = _project_points(projection, lat[is_finite], lon[is_finite])
    low, high = points.min(axis=0), points.max(axis=0)
    margin = max((high - low).max() * max(0.02, 0.6 / math.sqrt(len(points))), 500)
    return projection, (low[0] - margin, high[0] + margin, low[1] - margin, high[1] + margin)


def _rasterize_grid(
    grid: Grid, lat_lon: tuple[np.ndarray, np.ndarray], projection: Any, extent: Extent
) -> np.ndarray:
    """Return the index of the grid point that each pixel shows, or -1."""
    lat, lon = _to_lat_lon(projection, *np.meshgrid(*_compute_pixel_centres(extent)))
    if isinstance(grid, LatLonGrid):
        west = grid.bounds[1].min()
        rows, columns = (
            _find_cell_indices(grid.bounds[0], lat),
            _find_cell_indices(grid.bounds[1], west + (lon - west) % 360),
        )
        return np.where((rows >= 0) & (columns >= 0), rows * len(grid.lon) + columns, -1)
    from scipy.spatial import KDTree

    located_points, is_on_earth = np.flatnonzero(np.isfinite(lat_lon[0] + lat_lon[1])), np.isfinite(lat + lon)
    tree = KDTree(to_unit_vectors(lat_lon[0][located_points], lat_lon[1][located_points]))
    # A pixel is outside the grid if its nearest point is about one grid spacing away or more.
    point_spacing = np.quantile(
        tree.query(tree.data[:: 1 + tree.n // 2000], k=min(5, tree.n))[0][..., -1], 0.95
    )
    nearest = tree.query(
        to_unit_vectors(lat[is_on_earth], lon[is_on_earth]), distance_upper_bound=0.8 * point_spacing
    )[1]
    pixels = np.full(lat.shape, -1)
    pixels[is_on_earth] = np.append(located_points, -1)[nearest]
    return pixels
