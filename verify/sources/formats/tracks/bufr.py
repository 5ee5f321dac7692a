"""ECMWF's tropical cyclone tracks in BUFR, decoded by ecCodes."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from verify.core.errors import InputError

# The last letter of a WMO storm identifier, and the ATCF basin whose numbers it shares.
ATCF_BASINS = {"L": "AL", "E": "EP", "C": "CP", "W": "WP"}
# Code table 0 08 005: the storm centre, and its location in the perturbed and unperturbed analysis.
CENTRE_CODES = (1, 4, 5)
ELEMENTS = {"pressureReducedToMeanSeaLevel": "pressure", "windSpeedAt10M": "wind"}
RANKED_KEYS = ("timePeriod", "meteorologicalAttributeSignificance", "latitude", "longitude", *ELEMENTS)


def read_bufr_tracks(path: str) -> pd.DataFrame:
    """Return the records of all messages, with wind in m/s and pressure in Pa."""
    try:
        import eccodes
    except ImportError:
        raise InputError(f"{path}: BUFR needs ecCodes. Run  pip install 'wxverify[grib]'.") from None
    tables: list[pd.DataFrame] = []
    with Path(path).open("rb") as file:
        try:
            while (handle := eccodes.codes_bufr_new_from_file(file)) is not None:
                try:
                    tables += _iter_message_tables(eccodes, handle)
                finally:
                    eccodes.codes_release(handle)
        except eccodes.CodesInternalError as error:
            raise ValueError(f"a BUFR message is damaged or has no cyclone track ({error})") from None
    return pd.concat(tables, ignore_index=True)


def _iter_message_tables(eccodes: Any, handle: Any) -> Iterator[pd.DataFrame]:
    """Yield the positions of all members at each lead time."""
    eccodes.codes_set(handle, "unpack", 1)
    member_count = eccodes.codes_get(handle, "numberOfSubsets")
    if member_count > 1 and not eccodes.codes_get(handle, "compressedData"):
        raise ValueError("a BUFR message has several uncompressed subsets, unlike ECMWF's tracks")

    def read_values(key: str) -> np.ndarray:
        values = eccodes.codes_get_double_array(handle, key)
        is_missing = np.isin(values, [eccodes.CODES_MISSING_DOUBLE, eccodes.CODES_MISSING_LONG])
        return np.broadcast_to(np.where(is_missing, np.nan, values), member_count)

    code = eccodes.codes_get_string_array(handle, "#1#stormIdentifier")[0].strip()
    init = pd.Timestamp(*(int(read_values(f"#1#{key}")[0]) for key in ("year", "month", "day", "hour")))
    storm = f"{ATCF_BASINS[code[-1]]}{code[:-1]}" if code[-1:] in ATCF_BASINS else code
    members = read_values("#1#ensembleMemberNumber")
    labels = {"storm": f"{storm}{init.year}", "init": init, "member": [f"{number:g}" for number in members]}
    steps: list[dict[str, Any]] = [{"time": init}]
    iterator, ranks, is_centre = eccodes.codes_bufr_keys_iterator_new(handle), Counter[str](), False
    while eccodes.codes_bufr_keys_iterator_next(iterator):
        name = eccodes.codes_bufr_keys_iterator_get_name(iterator).rpartition("#")[2]
        if name not in RANKED_KEYS:
            continue
        ranks[name] += 1
        values = read_values(f"#{ranks[name]}#{name}")
        if name == "timePeriod":
            steps.append({"time": init + pd.to_timedelta(np.fmax.reduce(values), "h")})
        elif name == "meteorologicalAttributeSignificance":
            is_centre = bool(np.isin(values, CENTRE_CODES).any())
        elif name in ELEMENTS:
            steps[-1].setdefault(ELEMENTS[name], values)
        elif is_centre:
            # At lead 0, the analysed centre follows the observed one and replaces it.
            steps[-1][name[:3]] = values
    eccodes.codes_bufr_keys_iterator_delete(iterator)
    yield from (pd.DataFrame(labels | step) for step in steps if pd.notna(step["time"]))
