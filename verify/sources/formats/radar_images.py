"""Readers of RADOLAN, GeoTIFF, FMI's PGM and MeteoSwiss's GIF. wradlib, rioxarray and pysteps decode them."""

import contextlib
import importlib
import io
import re
import tarfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from verify.core.errors import InputError
from verify.sources.cf.metadata import FileMetadata, VariableMetadata
from verify.sources.formats.grib.framing import GZIP_MAGIC, open_grib
from verify.sources.formats.radar import RadarComposite
from verify.sources.stored_arrays import IndexSelection

RADOLAN_HEADER = re.compile(rb"[A-Z%][A-Z\d]\d{15}BY")
RADOLAN_AMOUNTS = ("RW", "RY", "RZ", "RH", "RB", "RL", "RU", "SQ", "SH", "SF", "RV", "RQ", "EW", "EY", "EZ")
# These store 2 · (dBZ + 32.5).
RADOLAN_REFLECTIVITIES = ("RX", "WX", "EX", "WN")


@dataclass(frozen=True, eq=False)
class DecodedArray:
    """The images of a file that a library decodes whole. `decode` returns an array on `dims`."""

    decode: Callable[[], np.ndarray]
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    is_fork_safe = True

    def get_chunk_size(self, dim: str) -> int:
        return self.shape[self.dims.index(dim)]

    def read(self, selection: IndexSelection) -> np.ndarray:
        values = self.decode().reshape(self.shape)
        for axis, dim in enumerate(self.dims):
            if dim in selection and len(selection[dim]) < self.shape[axis]:
                values = values.take(selection[dim], axis)
        return values


def _import_decoder(module: str, path: str) -> Any:
    try:
        with contextlib.redirect_stdout(io.StringIO()):  # pysteps prints the path of its configuration
            return importlib.import_module(module)
    except ImportError:
        raise InputError(
            f"{path}: the file needs {module.partition('.')[0]}. "
            'Install it with  pip install "wxverify[radar]".'
        ) from None


def read_image_metadata(path: str) -> FileMetadata | None:
    """Return the metadata of a radar image, or None if the file has none of these formats."""
    with open_grib(path) as file:
        start = file.read(4096)
    if start.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")):
        return _read_geotiff_metadata(path)
    if start.startswith(b"P5") and b"# obstime" in start:
        return _read_fmi_metadata(path, start.decode("latin-1"))
    if start.startswith(b"GIF8") and b"meteoswiss" in start.lower():
        return _read_meteoswiss_metadata(path, start.decode("latin-1"))
    if RADOLAN_HEADER.match(start) or tarfile.is_tarfile(path):
        return _read_radolan_metadata(path)
    return None


def _parse_time(text: str, time_format: str = "%Y%m%d%H%M") -> np.datetime64:
    return np.datetime64(datetime.strptime(text, time_format), "s")


def _iter_radolan_files(path: str) -> Iterator[IO[bytes]]:
    """Yield the file at `path`, or each RADOLAN file of the archive there, in one pass."""
    if not tarfile.is_tarfile(path):
        with open_grib(path) as file:
            yield io.BytesIO(file.read())
        return
    with tarfile.open(path) as archive:
        for member in archive:
            if (content := archive.extractfile(member)) and RADOLAN_HEADER.match(content.read(32)):
                content.seek(0)
                yield io.BytesIO(content.read())


def _decode_radolan(path: str) -> np.ndarray:
    wradlib, images = _import_decoder("wradlib", path), []
    for file in _iter_radolan_files(path):
        codes, header = wradlib.io.read_radolan_composite(file, missing=-9999)
        values = (codes / 2 - 32.5 if header["producttype"] in RADOLAN_REFLECTIVITIES else codes).astype("f4")
        values.flat[header["nodatamask"]] = values.flat[header["cluttermask"]] = np.nan
        images.append(values)
    return np.stack(images)


def _read_radolan_metadata(path: str) -> FileMetadata | None:
    headers = [
        _import_decoder("wradlib", path).io.read_radolan_composite(file, loaddata=False)[1]
        for file in _iter_radolan_files(path)
    ]
    if not headers:
        return None
    header, georef = headers[0], _import_decoder("wradlib", path).georef
    product, is_amount = header["producttype"], header["producttype"] in RADOLAN_AMOUNTS
    if not is_amount and product not in RADOLAN_REFLECTIVITIES:
        raise InputError(
            f"{path}: the RADOLAN product {product} is not supported. Use one of "
            f"{', '.join(RADOLAN_AMOUNTS + RADOLAN_REFLECTIVITIES)}, or convert the file to netCDF."
        )
    if len({(other["producttype"], other["datetime"]) for other in headers}) > 1:
        raise InputError(f"{path}: the archive contains several RADOLAN products or runs. Unpack it first.")
    crs = georef.create_crs(
        "dwd-radolan-wgs84" if header.get("formatversion", 3) >= 5 else "dwd-radolan-sphere"
    )
    x, y = georef.get_radolan_coordinates(header["nrow"], header["ncol"], crs=crs, mode="center")
    # wradlib builds the axes with a floating-point range, which can have one element too many.
    composite = RadarComposite(path, y[: header["nrow"]], x[: header["ncol"]], crs.to_wkt())
    composite.add_array(
        "precipitation" if is_amount else "reflectivity",
        DecodedArray(partial(_decode_radolan, path), ("frame", "y", "x"), (len(headers), *composite.shape)),
        np.dtype("f4"),
        units="mm" if is_amount else "dBZ",
        cell_methods="time: sum" if is_amount else "time: point",
    )
    init = np.datetime64(header["datetime"].replace(tzinfo=None), "s")
    ends = init + np.array([other.get("predictiontime", 0) for other in headers], "m8[m]")
    composite.variables.append(VariableMetadata.from_values("valid_time", ("frame",), ends))
    if is_amount:
        bounds = np.column_stack([ends - np.timedelta64(header["intervalseconds"], "s"), ends])
        composite.variables.append(
            VariableMetadata.from_values("valid_time_bounds", ("frame", "ends"), bounds)
        )
    if "predictiontime" in header:
        composite.variables.append(VariableMetadata.from_values("forecast_reference_time", (), init))
    return composite.build_metadata(None, None)


def _decode_geotiff(path: str) -> np.ndarray:
    with _import_decoder("rioxarray", path).open_rasterio(path, cache=False) as raster:
        return raster[0].to_numpy()


def _read_geotiff_metadata(path: str) -> FileMetadata:
    with _import_decoder("rioxarray", path).open_rasterio(path) as raster:
        if raster.rio.crs is None or not raster.rio.transform().is_rectilinear:
            raise InputError(
                f"{path}: the TIFF has no projection, or its rows do not follow the projection's x axis. "
                "Write it as a north-up GeoTIFF, for example with gdalwarp."
            )
        if raster.sizes["band"] > 1:
            raise InputError(
                f"{path}: the GeoTIFF has {raster.sizes['band']} bands of unknown meaning. "
                "Write one file for each band, or convert it to netCDF."
            )
        crs, attrs, dtype = raster.rio.crs, raster.attrs, raster.dtype
        unit = 1 if crs.is_geographic else crs.linear_units_factor[1]
        y, x = (unit * raster[axis].to_numpy() for axis in ("y", "x"))
    composite = RadarComposite(path, y, x, "longlat" if crs.is_geographic else crs.to_wkt())
    # FMI stores its packing, quantity and times in an XML document of its own, as one GDAL item.
    matches = re.findall(r'<Item name="([^"]+)"([^>]*)>([^<]*)<', str(attrs.get("GDAL_METADATA", "")))
    items = attrs | {name: text for name, _, text in matches}
    item_units = {name: match[1] for name, text, _ in matches if (match := re.search('unit="([^"]+)"', text))}
    units = item_units.get("Quantity", attrs.get("units"))
    time = _parse_time(str(items["Observation time"])) if "Observation time" in items else None
    bounds = None
    if time is not None and item_units.get("Accumulation time") == "h":
        bounds = [time - np.timedelta64(round(3600 * float(items["Accumulation time"])), "s"), time]
    packing = {
        "scale_factor": items.get("Gain", attrs.get("scale_factor")),
        "add_offset": items.get("Offset", attrs.get("add_offset")),
        "_FillValue": items.get("Nodata", attrs.get("_FillValue")),
        "_Undetect": items.get("Undetect"),
    }
    default_name = {"dbz": "reflectivity", "mm": "precipitation", "mm/h": "rain_rate"}.get(str(units).lower())
    composite.add_array(
        str(attrs.get("long_name") or default_name or "band_data"),
        DecodedArray(partial(_decode_geotiff, path), ("y", "x"), composite.shape),
        dtype,
        units=units,
        cell_methods="time: sum" if bounds else None,
        **{key: float(value) for key, value in packing.items() if value is not None},
    )
    return composite.build_metadata(time, bounds)


def _run_pysteps_importer(name: str, path: str, **options: Any) -> tuple[np.ndarray, dict[str, Any]]:
    values, _, geometry = getattr(_import_decoder("pysteps.io.importers", path), name)(path, **options)
    return values.astype("f4"), geometry


def _decode_with_pysteps(name: str, path: str, **options: Any) -> np.ndarray:
    return _run_pysteps_importer(name, path, **options)[0]


def _build_pysteps_composite(
    path: str, importer: str, options: dict[str, Any], name: str, **attrs: Any
) -> RadarComposite:
    values, geometry = _run_pysteps_importer(importer, path, **options)
    if "projection" not in geometry:
        raise InputError(f"{path}: the header has no stereographic projection. Convert the file to GeoTIFF.")
    y = geometry["y2"] - (np.arange(values.shape[0]) + 0.5) * geometry["ypixelsize"]
    x = geometry["x1"] + (np.arange(values.shape[1]) + 0.5) * geometry["xpixelsize"]
    composite = RadarComposite(path, y, x, geometry["projection"])
    decode = partial(_decode_with_pysteps, importer, path, **options)
    composite.add_array(name, DecodedArray(decode, ("y", "x"), values.shape), values.dtype, **attrs)
    return composite


def _read_fmi_metadata(path: str, header: str) -> FileMetadata:
    items = dict(re.findall(r"^# (\w+) (\S+)", header, re.MULTILINE))
    if "reflectivity" not in items.get("param", "").lower():
        raise InputError(
            f'{path}: the PGM contains "{items.get("param")}", and only reflectivity is supported. '
            "Convert the file to GeoTIFF or netCDF."
        )
    with Path(path).open("rb") as file:
        options = {"gzipped": file.read(2) == GZIP_MAGIC}
    composite = _build_pysteps_composite(path, "import_fmi_pgm", options, "reflectivity", units="dBZ")
    return composite.build_metadata(_parse_time(items["obstime"]), None)


def _read_meteoswiss_metadata(path: str, header: str) -> FileMetadata:
    match = re.search(r"PRDT=AQC(\d{9}).*ACCUm=0*5\b", header)
    if match is None:
        raise InputError(
            f"{path}: of MeteoSwiss's GIF products, only the 5-minute AQC is supported. Convert the file to "
            "netCDF, or name your own reader with the source's key  function."
        )
    options = {"product": "AQC", "unit": "mm", "accutime": 5}
    composite = _build_pysteps_composite(
        path, "import_mch_gif", options, "precipitation", units="mm", cell_methods="time: sum"
    )
    end = _parse_time(match[1], "%y%j%H%M")
    return composite.build_metadata(end, [end - np.timedelta64(5, "m"), end])
