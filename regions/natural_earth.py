"""Countries and coastlines from Natural Earth files in cartopy's data directories. Nothing is downloaded.

coastlines.npz is a copy of Natural Earth's 1:110m and 1:50m coastlines, which are in the public domain
(naturalearthdata.com). For each scale, `steps_<scale>` has the differences between consecutive (lon, lat)
points in hundredths of a degree, modulo 2**16, and `ends_<scale>` has the index after each line's last point.
"""

import os
import struct
import unicodedata
from functools import lru_cache
from pathlib import Path

import numpy as np

from regions.errors import RegionError
from regions.vector_files import Feature, FeatureFile

COUNTRY_NAME_ATTRIBUTE = "ADMIN"
# In order of precedence. ISO_A2_EH is last, because some dependencies share their country's code.
NAME_ATTRIBUTES = (
    COUNTRY_NAME_ATTRIBUTE,
    "NAME",
    "NAME_LONG",
    "NAME_EN",
    "FORMAL_EN",
    "ISO_A2",
    "ISO_A3",
    "ADM0_A3",
    "ISO_A2_EH",
)
COUNTRY_SCALES = ("50m", "10m", "110m")
BUNDLED_COASTLINES_PATH = Path(__file__).with_name("coastlines.npz")


def list_data_directories() -> list[Path]:
    import cartopy

    candidates = [os.environ.get("CARTOPY_DATA_DIR")]
    candidates += [cartopy.config.get(key) for key in ("pre_existing_data_dir", "data_dir")]
    return list(
        dict.fromkeys(Path(directory) for directory in candidates if directory and Path(directory) != Path())
    )


def open_countries_file() -> FeatureFile:
    directories = list_data_directories()
    for scale in COUNTRY_SCALES:
        for directory in directories:
            path = directory / f"shapefiles/natural_earth/cultural/ne_{scale}_admin_0_countries.shp"
            if path.is_file():
                return FeatureFile(path)
    raise RegionError(
        f"Natural Earth's countries are not in {' or '.join(map(str, directories))}, and nothing is "
        "downloaded. Install cartopy_offlinedata from conda-forge, or set CARTOPY_DATA_DIR to a directory "
        "that contains shapefiles/natural_earth/cultural/ne_50m_admin_0_countries.shp."
    )


def normalize_country_name(name: str) -> str:
    """Return `name` without letter case, accents and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name))).casefold()


def index_countries_by_name(file: FeatureFile) -> dict[str, Feature]:
    """Map each normalized country name and ISO code to its feature."""
    countries: dict[str, Feature] = {}
    for attribute in NAME_ATTRIBUTES:
        for feature in file.features:
            if feature.get_attribute_text(attribute) not in ("", "-99"):
                countries.setdefault(normalize_country_name(feature.get_attribute_text(attribute)), feature)
    return countries


def load_coastlines(extent_degrees: float) -> np.ndarray:
    """Return (lon, lat) points with NaN between lines, at a scale that suits a map of `extent_degrees`.

    A small map uses the 1:10m lines if a data directory has them. All others use the bundled lines.
    """
    for directory in list_data_directories() if extent_degrees < 5 else ():
        path = directory / "shapefiles/natural_earth/physical/ne_10m_coastline.shp"
        if path.is_file() and (points := _read_coastline_file(path)) is not None:
            return points
    return _read_bundled_coastlines("50m" if extent_degrees < 45 else "110m")


@lru_cache(maxsize=2)
def _read_bundled_coastlines(scale: str) -> np.ndarray:
    with np.load(BUNDLED_COASTLINES_PATH) as arrays:
        points = arrays[f"steps_{scale}"].cumsum(axis=0, dtype=np.int16) / 100
        return np.insert(points, arrays[f"ends_{scale}"], np.nan, axis=0)


@lru_cache(maxsize=1)
def _read_coastline_file(path: Path) -> np.ndarray | None:
    import shapefile

    try:
        with path.open("rb") as file:
            shapes = [shape for shape in shapefile.Reader(shp=file).iterShapes() if shape and shape.points]
        lines = [
            np.insert(shape.points, [*shape.parts[1:], len(shape.points)], np.nan, axis=0) for shape in shapes
        ]
        return np.concatenate(lines)
    except (OSError, ValueError, struct.error, shapefile.ShapefileException):
        return None
