"""Synthetic GRIB messages."""

import numpy as np
import pandas as pd

from verify.sources.formats.grib.messages import import_eccodes


def make_message(values, sample="regular_ll_sfc_grib2", lat=None, lon=None, init="2020-01-01", **keys):
    """Encode one field as a GRIB message. The GRIB `keys` are set in the given order."""
    eccodes, values, init = import_eccodes(), np.asarray(values, float), pd.Timestamp(init)
    handle = eccodes.codes_grib_new_from_samples(sample)
    settings = {"dataDate": int(f"{init:%Y%m%d}"), "dataTime": init.hour * 100}
    if sample.startswith("regular_ll") and "gridType" not in keys:
        row_count, column_count = values.shape
        lat = np.arange(row_count, 0.0, -1) if lat is None else lat
        lon = np.arange(column_count, dtype=float) if lon is None else lon
        settings |= {"Nj": row_count, "Ni": column_count, "jScansPositively": int(lat[-1] > lat[0])}
        for name, axis, index in (("latitude", lat, "j"), ("longitude", lon, "i")):
            settings[f"{name}OfFirstGridPointInDegrees"] = float(axis[0])
            settings[f"{name}OfLastGridPointInDegrees"] = float(axis[-1])
            settings[f"{index}DirectionIncrementInDegrees"] = (
                float(np.ptp(axis) / max(len(axis) - 1, 1)) or 1.0
            )
    if np.isnan(values).any():
        settings |= {"bitmapPresent": 1, "missingValue": 1e20}
    for key, value in (settings | {"bitsPerValue": 24} | keys).items():
        eccodes.codes_set(handle, key, value)
    eccodes.codes_set_values(handle, np.nan_to_num(values, nan=1e20).ravel())
    content = eccodes.codes_get_message(handle)
    eccodes.codes_release(handle)
    return content


def make_messages(array, edition=2):
    """Yield one message for each field of a temperature array (init or time, [lead, member,] level, lat,
    lon).
    """
    case_dims = [dim for dim in array.dims if dim not in ("lat", "lon")]
    for index in np.ndindex(*(array.sizes[dim] for dim in case_dims)):
        field = array.isel(dict(zip(case_dims, index, strict=True))).transpose("lat", "lon")
        keys = {"shortName": "t", "level": int(field.level)}
        if "member" in field.coords:
            ensemble_keys = (
                {"productDefinitionTemplateNumber": 1} if edition == 2 else {"localDefinitionNumber": 1}
            )
            keys = ensemble_keys | keys | {"number": int(field.member)}
            keys["step"] = int(field.lead.values / np.timedelta64(1, "h"))
        init = field["init" if "init" in field.coords else "time"].values
        yield make_message(
            field, f"regular_ll_pl_grib{edition}", field.lat.values, field.lon.values, init, **keys
        )
