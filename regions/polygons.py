"""Regions defined by polygons in longitude and latitude, which may cross the date line or enclose a pole."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely
from shapely.affinity import translate

from regions.boxes import Box
from regions.errors import RegionError
from regions.masks import PROBE_POINT_COUNT, ProbePoints
from regions.point_index import PointIndex

# An edge that spans at least this much longitude crosses the date line. From 180° to here it is ambiguous.
MIN_DATE_LINE_JUMP = 270
# Higher latitudes count as the pole, because outlines of Antarctica stop just short of it.
POLE_LATITUDE = 89.99
WORLD = shapely.box(-180, -90, 180, 90)


def _list_polygons(geometry: shapely.Geometry) -> list[shapely.Polygon]:
    parts = shapely.get_parts(shapely.get_parts(geometry))
    return [part for part in parts if isinstance(part, shapely.Polygon) and not part.is_empty]


def _build_ring_interior(ring: np.ndarray, was_projected: bool) -> shapely.Geometry:
    """Return the area that `ring` encloses, split at the date line."""
    lon, lat = ring.T
    steps = np.diff(lon)
    # An edge that spans exactly 360° follows the map's border, and does not cross the date line.
    jumps = (np.abs(steps) > 180) & (was_projected | (np.abs(np.abs(steps) - 360) > 1e-6))
    if not was_projected and (is_ambiguous := jumps & (np.abs(steps) < MIN_DATE_LINE_JUMP)).any():
        first = int(is_ambiguous.argmax())
        raise RegionError(
            f"an edge from longitude {lon[first]:g} to {lon[first + 1]:g} could go either way round the "
            "Earth. Add a point along it."
        )
    turns = np.append(0, np.cumsum(-np.sign(steps) * jumps))
    lon = lon + 360 * turns
    if turns[-1]:
        pole = np.copysign(90, lat.mean())
        lon, lat = np.append(lon, [lon[-1], lon[0]]), np.append(lat, [pole, pole])
    area = shapely.union_all(_list_polygons(shapely.make_valid(shapely.Polygon(np.column_stack([lon, lat])))))
    copies = [translate(area, shift).intersection(WORLD) for shift in (-720, -360, 0, 360, 720)]
    return shapely.union_all([part for copy in copies for part in _list_polygons(copy)])


def _split_at_date_line(polygon: shapely.Polygon, was_projected: bool) -> list[shapely.Polygon]:
    """Return the parts of `polygon`, with longitudes within ±180°."""
    west, _, east, _ = polygon.bounds
    if west >= -180 and east <= 180 and east - west <= 180:
        return [polygon]
    outer, *holes = (
        _build_ring_interior(shapely.get_coordinates(ring), was_projected)
        for ring in shapely.get_rings(polygon)
    )
    return _list_polygons(outer.difference(shapely.union_all(holes)) if holes else outer)


@dataclass(frozen=True, eq=False)
class PolygonRegion:
    """A region bounded by polygons. A point on the boundary is inside."""

    geometry: shapely.Geometry
    origin: str  # the file, for messages
    was_projected: bool = False

    @cached_property
    def parts(self) -> list[tuple[Box, shapely.Polygon]]:
        try:
            parts = [
                part
                for polygon in _list_polygons(self.geometry)
                for part in _split_at_date_line(polygon, self.was_projected)
            ]
        except RegionError as error:
            raise RegionError(f"{self.origin}: {error}") from None
        shapely.prepare(parts)
        bounds = shapely.bounds(parts).reshape(-1, 4)
        bounds[:, 1::2] = np.where(
            np.abs(bounds[:, 1::2]) > POLE_LATITUDE, np.sign(bounds[:, 1::2]) * 90, bounds[:, 1::2]
        )
        return [(Box(s, n, w, e), part) for (w, s, e, n), part in zip(bounds.tolist(), parts, strict=True)]

    def contains_points(self, point_index: PointIndex) -> np.ndarray:
        inside = np.zeros(len(point_index), bool)
        for box, part in self.parts:
            candidates = point_index.find_points_in_box(box)
            if len(candidates):
                lat, lon = (values[candidates] for values in point_index.lat_lon)
                inside[candidates[_contains_points(part, lat, lon)]] = True
        return inside

    def get_probe_points(self) -> ProbePoints | None:
        total_area = sum(box.area for box, _ in self.parts)
        if not total_area:
            return None
        probes_by_part = [
            (ProbePoints.from_box(box, 8 + int(PROBE_POINT_COUNT * box.area / total_area)), part)
            for box, part in self.parts
        ]
        return ProbePoints.from_parts(
            [
                probes.select_points(_contains_points(part, probes.lat, probes.lon))
                for probes, part in probes_by_part
            ]
        )


def _contains_points(part: shapely.Polygon, lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    # Rounding removes the float32 error that would move a point off the boundary.
    y = np.round(lat.clip(-POLE_LATITUDE, POLE_LATITUDE), 4)
    x = np.round((lon + 180) % 360 - 180, 4)
    covered = shapely.intersects_xy(part, x, y)
    is_on_date_line = np.abs(x) == 180
    if is_on_date_line.any():
        covered[is_on_date_line] |= shapely.intersects_xy(part, -x[is_on_date_line], y[is_on_date_line])
    return covered
