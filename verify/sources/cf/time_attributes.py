"""Times in a variable's attributes, as the Model Evaluation Tools (MET) and NCL write them."""

import re

import numpy as np

from verify.sources.cf.metadata import VariableMetadata
from verify.sources.cf.time_decoding import EPOCH

MET_TIME = re.compile(r"(\d{8})_(\d{2}(?:\d{2}){0,2})")
NCL_TIME = re.compile(r"(\d\d)/(\d\d)/(\d{4}) \((\d\d:\d\d)\)")


def read_time_attributes(
    field: VariableMetadata,
) -> tuple[VariableMetadata | None, VariableMetadata | None, VariableMetadata | None]:
    """Return the initial time, lead and valid time as scalar coordinates, each None if it is absent."""
    if match := NCL_TIME.fullmatch(field.get_text_attribute("initial_time")):
        init = VariableMetadata.from_values(
            "initial_time", (), f"{match[3]}-{match[1]}-{match[2]}T{match[4]}"
        )
        if np.size(lead := field.attrs.get("forecast_time", ())) != 1:
            return init, None, None
        units = field.get_text_attribute("forecast_time_units")
        return (
            init,
            VariableMetadata.from_values("forecast_time", (), float(np.ravel(lead)[0]), units=units),
            None,
        )
    return _read_met_time(field, "init_time"), None, _read_met_time(field, "valid_time")


def _read_met_time(field: VariableMetadata, key: str) -> VariableMetadata | None:
    """MET writes the epoch for a time that is not set."""
    if (seconds := field.get_text_attribute(f"{key}_ut")).removeprefix("-").isdigit():
        return VariableMetadata.from_values(key, (), int(seconds), units=EPOCH) if int(seconds) else None
    if (match := MET_TIME.fullmatch(field.get_text_attribute(key))) and match[0] != "19700101_000000":
        return VariableMetadata.from_values(key, (), match[1] + match[2])
    return None


def read_met_accumulation(field: VariableMetadata) -> np.timedelta64 | None:
    """Return the period from accum_time_sec, or from accum_time as HH[MMSS]. It is 0 for an instant."""
    if text := field.get_text_attribute("accum_time_sec"):
        seconds = int(float(text))
    elif match := re.fullmatch(r"(\d+?)(?:(\d\d)(\d\d))?", field.get_text_attribute("accum_time")):
        seconds = sum(int(part or 0) * size for part, size in zip(match.groups(), (3600, 60, 1), strict=True))
    else:
        return None
    return np.timedelta64(seconds, "s") if seconds > 0 else None
