"""Reading polygons and their attributes from GeoJSON and shapefiles."""

import json
import struct
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from regions.errors import RegionError
from regions.polygons import PolygonRegion

# Projected edges are split into segments of this fraction of the bounding box's perimeter, so that they keep
# their shape in degrees.
MAX_SEGMENT_FRACTION = 0.002


@dataclass(frozen=True, eq=False)
class Feature:
    attributes: Mapping[str, Any]
    geometry: Any  # a GeoJSON geometry, or an object with __geo_interface__
    file: "FeatureFile"

    def get_attribute_text(self, attribute: str) -> str:
        value = self.attributes.get(attribute)
        return "" if value is None else str(value).strip("\0 ").removesuffix(".0")


def _iter_polygons(outline: Any) -> Iterator[shapely.Polygon]:
    """Yield a geometry's polygons through NumPy arrays, because `shapely.geometry.shape` loops in Python."""
    geometry = getattr(outline, "__geo_interface__", outline)
    for member in geometry.get("geometries", ()):
        yield from _iter_polygons(member)
    if geometry["type"].endswith("Polygon"):
        polygons = [geometry["coordinates"]] if geometry["type"] == "Polygon" else geometry["coordinates"]
        for polygon in filter(None, polygons):
            outer, *holes = (shapely.linearrings(np.array(ring, float)[:, :2]) for ring in polygon)
            yield shapely.polygons(outer, holes or None)


def build_polygons(features: Iterable[Feature]) -> PolygonRegion:
    features = list(features)
    file = features[0].file
    try:
        parts = [part for feature in features for part in _iter_polygons(feature.geometry)]
    except (ValueError, TypeError, KeyError, IndexError, shapely.errors.ShapelyError) as error:
        raise RegionError(f"{file.path}: a polygon is malformed ({error}). Export it again.") from None
    return file.build_region(shapely.GeometryCollection(parts))


@dataclass(frozen=True, eq=False)
class FeatureFile:
    """A GeoJSON file, shapefile or zipped shapefile, which is read on first use."""

    path: Path

    @cached_property
    def _content(self) -> tuple[list[Feature], str | None]:
        """The polygon features, and the coordinate reference system if the file specifies one."""
        if not self.path.is_file():
            raise RegionError(f"{self.path}: no such file. Relative paths start at the recipe.")
        import shapefile

        try:
            return (
                self._read_shapefile()
                if self.path.suffix.lower() in (".shp", ".zip")
                else self._read_geojson()
            )
        except (
            *(OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError),
            *(struct.error, zipfile.BadZipFile, shapefile.ShapefileException),
        ) as error:
            raise RegionError(
                f"{self.path}: cannot be read ({error}). Save it as GeoJSON, or as a shapefile in UTF-8 "
                "with its .dbf and .prj."
            ) from None

    @property
    def features(self) -> list[Feature]:
        if not self._content[0]:
            raise RegionError(f"{self.path}: contains no polygon. Points and lines cannot define a region.")
        return self._content[0]

    def _read_geojson(self) -> tuple[list[Feature], str | None]:
        content = json.loads(self.path.read_bytes())
        items = content["features"] if content["type"] == "FeatureCollection" else [content]
        items = [item if item["type"] == "Feature" else {"geometry": item} for item in items]
        features = [
            Feature({"id": item.get("id")} | (item.get("properties") or {}), item["geometry"], self)
            for item in items
            if item["geometry"] and item["geometry"]["type"].endswith(("Polygon", "Collection"))
        ]
        return features, (content.get("crs") or {}).get("properties", {}).get("name")

    def _read_sidecar_file(self, suffix: str) -> str | None:
        """Return the text of the shapefile's sidecar file with `suffix`, or None if there is none."""
        if self.path.suffix.lower() == ".zip":
            with zipfile.ZipFile(self.path) as archive:
                names = [name for name in archive.namelist() if name.lower().endswith(suffix)]
                return archive.read(names[0]).decode("utf-8-sig").strip() if names else None
        paths = [
            path
            for extension in (suffix, suffix.upper())
            if (path := self.path.with_suffix(extension)).exists()
        ]
        return paths[0].read_text("utf-8-sig").strip() if paths else None

    def _read_shapefile(self) -> tuple[list[Feature], str | None]:
        import shapefile

        with shapefile.Reader(str(self.path), encoding=self._read_sidecar_file(".cpg") or "utf-8") as reader:
            features = [
                Feature(item.record.as_dict(), item.shape, self)
                for item in reader.iterShapeRecords()
                if item.record is not None and item.shape and "POLYGON" in item.shape.shapeTypeName
            ]
        return features, self._read_sidecar_file(".prj")

    @cached_property
    def _degree_transformer(self) -> Any:
        """A transformer to longitude and latitude, or None if the file already uses them."""
        crs = self._content[1]
        if crs is None or crs.startswith('GEOGCS["GCS_WGS_1984"') or crs.endswith("CRS84"):
            return None
        import pyproj

        try:
            return pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
        except pyproj.exceptions.ProjError:
            raise RegionError(f"{self.path}: its projection is unknown. Export it as EPSG:4326.") from None

    def build_region(self, geometry: shapely.Geometry) -> PolygonRegion:
        """Convert `geometry` from the file's coordinates to a region in longitude and latitude."""
        transformer = self._degree_transformer
        was_projected = transformer is not None and transformer.source_crs.is_projected
        if was_projected and geometry.length:
            geometry = shapely.segmentize(geometry, MAX_SEGMENT_FRACTION * geometry.envelope.length)
        if transformer is not None:
            geometry = shapely.transform(geometry, lambda xy: np.column_stack(transformer.transform(*xy.T)))
        if (np.abs(geometry.bounds) > [540, 90.001, 540, 90.001]).any():
            raise RegionError(
                f"{self.path}: its coordinates are not longitude and latitude, in that order. "
                "Add its .prj file, or export it as EPSG:4326."
            )
        return PolygonRegion(geometry, str(self.path), was_projected)
