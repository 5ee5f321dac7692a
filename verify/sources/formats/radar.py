"""The reader of ODIM and KNMI radar composites in HDF5, which it describes with CF metadata."""

import re
from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np

from verify.core.errors import InputError
from verify.sources.cf.metadata import FileMetadata, VariableMetadata
from verify.sources.formats.hdf5_chunks import Hdf5ChunkArray
from verify.sources.stored_arrays import StoredArray

ODIM_UNITS = {"RATE": "mm/h", "ACRR": "mm", "QIND": "1", "HGHT": "km", "VIL": "kg m-2"} | dict.fromkeys(
    ("DBZH", "DBZV", "TH", "TV"), "dBZ"
)
# The longest gap between the nominal time of a composite and the scans that it was made from.
MAX_SCAN_OFFSET = np.timedelta64(15, "m")
Interval = tuple[np.datetime64, np.datetime64]
KNMI_MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]


def read_radar_metadata(path: str) -> FileMetadata | None:
    import h5py

    with h5py.File(path, "r") as file:
        if "what" in file and "where" in file:
            return _read_odim_metadata(path, file)
        return _read_knmi_metadata(path, file) if "geographic" in file and "overview" in file else None


def _read_attributes(*groups: Any) -> dict[str, Any]:
    """Return the attributes of `groups` as Python values. Later groups take precedence."""

    def to_python_value(value: Any) -> Any:
        value = np.ravel(value)[0] if np.size(value) == 1 else value
        return value.decode("latin-1") if isinstance(value, bytes) else value

    return {
        key: to_python_value(value)
        for group in groups
        if group is not None
        for key, value in group.attrs.items()
    }


class RadarComposite:
    """A builder of CF metadata for radar images on one grid."""

    def __init__(self, path: str, y: np.ndarray, x: np.ndarray, projection: str) -> None:
        self.path, self.shape, self.arrays = path, (len(y), len(x)), dict[str, StoredArray]()
        if "longlat" in projection or "latlong" in projection:
            self.variables = [
                VariableMetadata.from_values("lat", ("y",), y),
                VariableMetadata.from_values("lon", ("x",), x),
            ]
        else:
            axes = [
                VariableMetadata.from_values(name, (name,), values, units="m")
                for name, values in (("y", y), ("x", x))
            ]
            self.variables = [*axes, VariableMetadata.from_values("crs", (), 0, crs_wkt=projection)]

    def add_image(self, name: str, image: Any, **attrs: Any) -> None:
        """Add the HDF5 dataset `image` as a variable."""
        array = Hdf5ChunkArray(self.path, image.name, ("y", "x"), image.shape, image.chunks or image.shape)
        self.add_array(name, array, image.dtype, **attrs)

    def add_array(self, name: str, array: Any, dtype: np.dtype, **attrs: Any) -> None:
        """Add a `StoredArray` that has a `shape` as a variable."""
        sizes = dict(zip(array.dims, array.shape, strict=True))
        defined_attrs = {key: value for key, value in attrs.items() if value is not None}
        self.variables.append(
            VariableMetadata(
                name, sizes, dtype, defined_attrs | {"grid_mapping": "crs"}, lambda: array.read({})
            )
        )
        self.arrays[name] = array

    def build_metadata(self, time: np.datetime64 | None, bounds: list[np.datetime64] | None) -> FileMetadata:
        variables = list(self.variables)
        variables += [] if time is None else [VariableMetadata.from_values("valid_time", (), time)]
        variables += [VariableMetadata.from_values("valid_time_bounds", ("ends",), bounds)] if bounds else []
        by_name = {variable.name: variable for variable in variables}
        return FileMetadata(
            by_name, {}, frozenset(by_name.keys() - self.arrays.keys()), self.arrays.__getitem__
        )


def _parse_odim_time(date: str, time: str) -> np.datetime64:
    return np.datetime64(datetime.strptime(date + time.ljust(6, "0"), "%Y%m%d%H%M%S"), "s")


def _read_odim_metadata(path: str, file: Any) -> FileMetadata:
    """Return metadata with a group for each image, since each dataset may have its own times and grid."""
    file_attrs = _read_attributes(file["what"])
    if file_attrs["object"] not in ("COMP", "IMAGE"):
        raise InputError(
            f"{path}: the file contains polar radar data ({file_attrs['object']}), not a map. Grid it first."
        )
    nominal_time = _parse_odim_time(file_attrs["date"], file_attrs["time"])
    # By quantity and product, the images keyed by their start and end.
    series: dict[tuple[str, ...], dict[Interval, tuple[Any, dict[str, Any]]]] = {}
    for dataset in _list_numbered(file, "dataset"):
        for data in _list_numbered(dataset, "data"):
            image_attrs = file_attrs | _read_attributes(dataset.get("what"), data.get("what"))
            start, end = (_read_odim_bound(image_attrs, bound) for bound in ("start", "end"))
            end = end or (start if image_attrs["quantity"] != "ACRR" else None) or nominal_time
            key: tuple[str, ...] = (
                image_attrs["quantity"],
                str(image_attrs.get("product")),
                str(image_attrs.get("prodpar")),
            )
            interval = start or end, end
            while interval in series.get(key, ()):
                key += ("repeated",)
            series.setdefault(key, {})[interval] = data, image_attrs
    groups, names = [], set()
    for (quantity, *_), images in series.items():
        first_data, _ = next(iter(images.values()))
        name = quantity + first_data.name.replace("/", "_") if quantity in names else quantity
        names.add(name)
        times = _find_valid_times(list(images), nominal_time)
        for time, ((start, end), (data, image_attrs)) in zip(times, images.items(), strict=True):
            composite = _build_odim_composite(path, _read_attributes(file["where"], data.parent.get("where")))
            composite.add_image(
                name,
                data["data"],
                units=ODIM_UNITS.get(quantity),
                scale_factor=image_attrs.get("gain"),
                add_offset=image_attrs.get("offset"),
                _FillValue=image_attrs.get("nodata"),
                _Undetect=image_attrs.get("undetect"),
                # The start and end of a rate are those of the scans behind it.
                cell_methods="time: sum" if quantity == "ACRR" else "time: point",
            )
            groups.append(
                composite.build_metadata(time, [start, end] if quantity == "ACRR" and start < end else None)
            )
    if not groups:
        raise ValueError("the file has no /datasetN/dataM group")
    return replace(groups[0], groups=tuple(groups[1:]))


def _list_numbered(group: Any, prefix: str) -> list[Any]:
    names = [name for name in group if re.fullmatch(rf"{prefix}\d+", name)]
    return [group[name] for name in sorted(names, key=lambda name: int(name.removeprefix(prefix)))]


def _read_odim_bound(attrs: dict[str, Any], bound: str) -> np.datetime64 | None:
    date, time = attrs.get(f"{bound}date"), attrs.get(f"{bound}time")
    return _parse_odim_time(date, time) if date and time else None


def _find_valid_times(intervals: list[Interval], nominal_time: np.datetime64) -> list[np.datetime64]:
    """Return the valid time of each image of one product, given the start and end of its scans.

    The image whose scans surround the file's nominal time is valid then, and the others keep the same offset
    from their end. If no image does, each is valid at its end.
    """
    starts, ends = np.array(intervals).T
    distances = np.maximum(starts - nominal_time, nominal_time - ends)
    nearest = np.lexsort((np.abs(ends - nominal_time), np.maximum(distances, np.timedelta64(0))))[0]
    is_nowcast = (
        starts[nearest] == ends[nearest] and ends[nearest] == ends[nearest].astype("M8[m]") > nominal_time
    )
    tolerance = MAX_SCAN_OFFSET if len(intervals) == 1 and not is_nowcast else np.timedelta64(59, "s")
    if distances[nearest] > tolerance:
        return list(ends)
    offsets = np.rint((ends - ends[nearest]) / np.timedelta64(1, "m")).astype("m8[m]")
    return list(nominal_time + offsets)


def _build_odim_composite(path: str, where: dict[str, Any]) -> RadarComposite:
    import pyproj

    # The corners are the outer ones of the corner cells. Rounding keeps products of one grid on one grid.
    corner = (where["UL_lon"], where["UL_lat"])
    is_projected = not re.search("longlat|latlong", where["projdef"])
    left, top = np.round(pyproj.Proj(where["projdef"])(*corner), -1) if is_projected else corner
    y = top - (np.arange(where["ysize"]) + 0.5) * where["yscale"]
    x = left + (np.arange(where["xsize"]) + 0.5) * where["xscale"]
    return RadarComposite(path, y, x, where["projdef"])


def _parse_knmi_time(text: str) -> np.datetime64:
    """Parse a time such as 26-AUG-2010;03:45:00.000, independently of the locale."""
    day, month, year, time_of_day = re.split("[-;]", text)
    return np.datetime64(
        f"{year}-{KNMI_MONTHS.index(month.upper()) + 1:02}-{int(day):02}T{time_of_day[:8]}", "s"
    )


def _read_knmi_metadata(path: str, file: Any) -> FileMetadata:
    geography, overview = _read_attributes(file["geographic"]), _read_attributes(file["overview"])
    y, x = (
        (geography[f"geo_{line}_offset"] + np.arange(geography[f"geo_number_{line}s"]) + 0.5)
        * (1000.0 * geography[f"geo_pixel_size_{axis}"])
        for line, axis in (("row", "y"), ("column", "x"))
    )
    # Older files give the Earth's axes in kilometres.
    projection = re.sub(
        r"\+([ab])=(\d{4}\.\d+)",
        lambda match: f"+{match[1]}={float(match[2]) * 1000:.1f}",
        _read_attributes(file["geographic/map_projection"])["projection_proj4_params"].replace(
            "+units=km", ""
        ),
    )
    composite = RadarComposite(path, y, x, projection)
    for image in (file[name] for name in file if name.startswith("image")):
        image_attrs = _read_attributes(image, image["calibration"])
        formula = re.fullmatch(
            r"GEO=([-\d.eE]+)\*PV\+?([-\d.eE]+)?", image_attrs["calibration_formulas"].replace(" ", "")
        )
        if formula is None:
            raise ValueError(
                f'the calibration "{image_attrs["calibration_formulas"]}" is not a scale and an offset'
            )
        parameter = image_attrs["image_geo_parameter"].upper()
        name, units = (
            ("precipitation", "mm") if "[MM]" in parameter
            else ("reflectivity", "dBZ") if "DBZ" in parameter
            else (parameter.lower(), None)
        )  # fmt: skip
        if name in composite.arrays:
            raise InputError(
                f"{path}: the file contains several images of {name}, as a nowcast does. "
                "Convert it to netCDF."
            )
        # In reflectivity, the lowest code is clear air, whatever the calibration calls it.
        codes = {image_attrs["calibration_missing_data"], image_attrs["calibration_out_of_image"]} - (
            {0} if units == "dBZ" else set()
        )
        composite.add_image(
            name,
            image["image_data"],
            units=units,
            scale_factor=float(formula[1]),
            add_offset=float(formula[2] or 0),
            missing_value=sorted(codes),
            cell_methods="time: sum" if units == "mm" else "time: point",
        )
    bounds = [_parse_knmi_time(overview[f"product_datetime_{end}"]) for end in ("start", "end")]
    return composite.build_metadata(bounds[1], bounds)
