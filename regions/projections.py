"""Conversion of the attributes of a CF grid mapping to a pyproj projection."""

import json
import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pyproj

from regions.errors import RegionError

CONIC_PROJECTIONS = ("lambert_conformal_conic", "albers_conical_equal_area")
EPSG_RECTIFICATION_ANGLE = 8814


def build_transformer(mapping: Mapping[str, Any], *, rotated: bool) -> tuple[pyproj.Transformer, float]:
    """Return a transformer from longitude and latitude, and its unit in metres or rotated degrees."""
    return _build_transformer(json.dumps(dict(mapping), default=_convert_to_json), rotated)


def _convert_to_json(value: Any) -> Any:
    return value.decode() if isinstance(value, bytes) else value.tolist()


# Cached, because the grid mapping of every file in an archive is checked.
@lru_cache(maxsize=32)
def _build_transformer(mapping_json: str, rotated: bool) -> tuple[pyproj.Transformer, float]:
    try:
        crs = build_crs(json.loads(mapping_json))
        if rotated:
            return pyproj.Transformer.from_crs(crs.source_crs, crs, always_xy=True), 1.0
        return pyproj.Proj(crs), crs.axis_info[0].unit_conversion_factor
    except (pyproj.exceptions.ProjError, KeyError, ValueError, TypeError) as error:
        cause = f"the attribute {error} is missing" if isinstance(error, KeyError) else str(error)[:120]
        raise RegionError(
            f"a grid mapping defines no projection ({cause}). Add the attributes that CF "
            "requires, or crs_wkt."
        ) from None


def build_crs(mapping: Mapping[str, Any]) -> pyproj.CRS:
    """Return the coordinate reference system that the attributes of a CF grid mapping define."""
    crs = pyproj.CRS.from_cf(_fill_mapping_defaults(dict(mapping)))
    if mapping.get("grid_mapping_name") != "oblique_mercator" or mapping.keys() & {"crs_wkt", "spatial_ref"}:
        return crs
    # CF has no rectification angle. pyproj sets it to 0; PROJ's default, the azimuth, keeps y northward.
    definition = crs.to_json_dict()
    for parameter in definition["conversion"]["parameters"]:
        if parameter["id"]["code"] == EPSG_RECTIFICATION_ANGLE:
            parameter["value"] = float(mapping["azimuth_of_central_line"])
    return pyproj.CRS.from_json_dict(definition)


def _fill_mapping_defaults(mapping: dict[str, Any]) -> dict[str, Any]:
    """Set the attributes for which pyproj's defaults are wrong or slow."""
    # An explicit prime meridian saves pyproj a database search of half a second.
    if str(mapping.get("prime_meridian_name", "greenwich")).lower() == "greenwich":
        mapping.setdefault("longitude_of_prime_meridian", 0.0)
    # With one parallel, pyproj moves Lambert's origin to it, and takes the equator for Albers's second.
    parallel = mapping.get("standard_parallel", ())
    if (
        mapping.get("grid_mapping_name") in CONIC_PROJECTIONS
        and np.size(parallel) == 1
        and "," not in str(parallel)
    ):
        mapping["standard_parallel"] = 2 * [float(np.ravel(parallel)[0])]
        mapping.setdefault("latitude_of_projection_origin", mapping["standard_parallel"][0])
    if mapping.get("grid_mapping_name") == "polar_stereographic":
        if "longitude_of_projection_origin" in mapping:  # the name since CF 1.11
            mapping.setdefault(
                "straight_vertical_longitude_from_pole", mapping["longitude_of_projection_origin"]
            )
        # pyproj takes the pole from the sign of the standard parallel.
        if np.size(parallel) == 1 and "latitude_of_projection_origin" in mapping:
            pole = float(np.ravel(mapping["latitude_of_projection_origin"])[0])
            mapping["standard_parallel"] = math.copysign(float(np.ravel(parallel)[0]), pole)
    return mapping
