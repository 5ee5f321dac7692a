"""Translation of the metadata that anemoi and Aurora write to ordinary coordinates and variable names."""

import math
from collections import defaultdict
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from regions.grids import Grid, LatLonGrid, PointGrid
from verify.core.diagnostics import Diagnostic, DiagnosticType
from verify.core.errors import InputError
from verify.recipe.durations import parse_lead
from verify.sources.cf.groups import call_with_local_name
from verify.sources.cf.metadata import FileMetadata, VariableMetadata
from verify.sources.cf.periods import PERIOD_BOUNDS
from verify.sources.cf.time_decoding import decode_times
from verify.sources.channels import CHANNEL_ATTRIBUTES, DECLARED_LEVEL
from verify.sources.scan_request import ScanRequest
from verify.sources.segments import ScanResult

ANEMOI_COORDINATES = {
    "dates": "valid_time",
    "base_dates": "init_time",
    "steps": "lead_time",
    "latitudes": "latitude",
    "longitudes": "longitude",
}
ANEMOI_CELL_METHODS = {"accumulation": "sum", "average": "mean", "maximum": "maximum", "minimum": "minimum"}
ANEMOI_POINT_DIMS = ("cell", "values")

AURORA_STEP_SECONDS, MAX_TIME_STEP_SECONDS = 6 * 3600, 24 * 3600
# The valid times in seconds, by the number of the rollout step.
TimesByStep = dict[int, set[int]]

# This marks a scan that is repeated once the time step has been derived from all scans.
AURORA_STEP_PROVISIONAL = DiagnosticType(
    "aurora_step_provisional", "converted", "{source}: the time step of Aurora is not known yet"
)
AURORA_STEP_USED = DiagnosticType(
    "aurora_step_used", "converted", "{source}: the lead time is rollout_step times {hours:g} h"
)
REFERENCE_TIME_ASSUMED = DiagnosticType(
    "reference_time_assumed",
    "converted",
    "{source}: the date in the units of time is taken as the initial time",
)


class UnknownTimeStepError(InputError):
    """A source numbers its rollout steps, and the duration of a step is unknown."""


def translate_model_output(
    metadata: FileMetadata, request: ScanRequest
) -> tuple[FileMetadata, list[Diagnostic]]:
    """Return the translated metadata, or `metadata` for any other writer, and the assumptions made."""
    variables, source = metadata.variables, request.source
    if {"data", "latitudes", "longitudes"} <= variables.keys() and "variables" in metadata.attrs:
        return _translate_anemoi_dataset(metadata), []
    needs_lead = not (request.is_truth or source.init or source.lead or source.coordinates) and not any(
        f"{{{role}" in (source.filename or "") for role in ("init", "lead")
    )
    if {"rollout_step", "time"} <= variables.keys() and any(
        variable.dims[:2] == ("batch", "history") for variable in variables.values()
    ):
        return _translate_aurora_batch(metadata, request, needs_lead)
    if needs_lead and _is_anemoi_zarr_output(metadata):
        units = variables["time"].get_text_attribute("units")
        init = VariableMetadata.from_values("init_time", (), 0, units=units)
        note = REFERENCE_TIME_ASSUMED.make_diagnostic("", source=request.name)
        return replace(metadata, variables=variables | {init.name: init}), [note]
    return metadata, []


def _is_anemoi_zarr_output(metadata: FileMetadata) -> bool:
    variables = metadata.variables
    fields = [
        variable for name, variable in variables.items() if name not in ("time", "latitude", "longitude")
    ]
    return (
        len(variables) - len(fields) == 3
        and variables["time"].get_text_attribute("units").startswith("seconds since")
        and all(variable.dims == ("time", "values") and "param" in variable.attrs for variable in fields)
    )


def _translate_anemoi_dataset(metadata: FileMetadata) -> FileMetadata:
    """Label the channels and name the coordinates. The store's statistics are left out."""
    data, labels = metadata.variables["data"], list(metadata.attrs["variables"])
    if data.sizes.get("variable") != len(labels):
        return metadata
    coordinates = {
        name: replace(metadata.variables[stored_name], name=name)
        for stored_name, name in ANEMOI_COORDINATES.items()
        if stored_name in metadata.variables
    }
    descriptions = metadata.attrs.get("variables_metadata") or {}
    coordinates["variable"] = replace(
        VariableMetadata.from_values("variable", ("variable",), labels),
        encoding={
            CHANNEL_ATTRIBUTES: {name: _read_anemoi_attrs(item) for name, item in descriptions.items()}
        },
    )
    return replace(metadata, variables=coordinates | {"data": data}, coordinates=frozenset(coordinates))


def _read_anemoi_attrs(description: dict[str, Any]) -> dict[str, Any]:
    """Convert one entry of the attribute variables_metadata."""
    attrs, keys = {"units": description.get("units")}, description.get("mars") or {}
    if "levtype" in keys:
        is_pressure = keys["levtype"] == "pl" and "levelist" in keys
        attrs[DECLARED_LEVEL] = float(keys["levelist"]) if is_pressure else None
    method, period = ANEMOI_CELL_METHODS.get(description.get("process", "")), description.get("period")
    if method and isinstance(period, list | tuple):
        start, end = (pd.Timedelta(f"{step}h" if str(step).isdigit() else step) for step in period)
        attrs |= {"cell_methods": f"time: {method}", PERIOD_BOUNDS: (int((start - end).total_seconds()), 0)}
    return attrs


def _translate_aurora_batch(
    metadata: FileMetadata, request: ScanRequest, needs_lead: bool
) -> tuple[FileMetadata, list[Diagnostic]]:
    """Remove the prefixes of the names, and attach the valid times and the lead time to the batch."""
    variables, stored_names = {}, {}
    for stored_name, variable in metadata.variables.items():
        name = stored_name.partition("_")[2] if stored_name.startswith(("surf_", "atmos_")) else stored_name
        name = stored_name if stored_name in request.source.rename else name
        variables[name], stored_names[name] = replace(variable, name=name), stored_name
    time = variables.pop("time")
    variables["valid_time"] = replace(time, name="valid_time", sizes={"batch": time.values.size})
    # The time describes the last entry of the history, and a prediction has only that entry.
    sizes = next(variable.sizes for variable in variables.values() if "history" in variable.sizes)
    notes = []
    # The only model with pm2p5 is the air pollution model, whose time step is 12 hours.
    time_step = request.source.time_step or ("12h" if "pm2p5" in variables else None)
    seconds = int(parse_lead(time_step).astype("m8[s]").astype(int)) if time_step else AURORA_STEP_SECONDS
    # Predictions between two steps have the number of the next step.
    if (
        needs_lead
        and sizes["history"] == 1
        and not (decode_times(time).counts.astype(np.int64) % math.gcd(seconds, AURORA_STEP_SECONDS)).any()
    ):
        lead = int(variables["rollout_step"].values) * seconds
        variables["lead_time"] = VariableMetadata.from_values("lead_time", (), lead, units="seconds")
        notes.append(
            AURORA_STEP_USED.make_diagnostic("", source=request.name, hours=seconds / 3600)
            if time_step
            else AURORA_STEP_PROVISIONAL.make_diagnostic("", source=request.name)
        )
    translated = replace(
        metadata,
        variables=variables,
        coordinates=metadata.coordinates | {"valid_time", "lead_time"},
        open_array=partial(call_with_local_name, metadata.open_array, stored_names),
        chunk_files=metadata.chunk_files
        and partial(call_with_local_name, metadata.chunk_files, stored_names),
    )
    return translated, notes


def list_consistent_time_steps(times: TimesByStep) -> list[int]:
    """Return the time steps in seconds under which every prediction continues one of the previous step."""
    steps = sorted(times)
    if len(steps) < 2:
        return []
    differences = (min(times[steps[1]]) - time for time in times[steps[0]])
    candidates = {seconds // (steps[1] - steps[0]) for seconds in differences}
    return [
        seconds
        for seconds in sorted(candidates)
        if 0 < seconds <= MAX_TIME_STEP_SECONDS
        and not seconds % AURORA_STEP_SECONDS
        and all(
            {time - (later - earlier) * seconds for time in times[later]} <= times[earlier]
            for earlier, later in pairwise(steps)
        )
    ]


def derive_aurora_step(scans: list[ScanResult], name: str, label: str) -> str | None:
    """Return the key `time_step` that the scans imply, or None if no scan has a provisional time step.

    Raises:
        UnknownTimeStepError: The valid times are consistent with no time step, or with several.
    """
    times: TimesByStep = defaultdict(set)
    for scan in scans:
        if any(note.code == AURORA_STEP_PROVISIONAL.code for note in scan.notes):
            for segment in scan.segments:
                lead = int(segment.coordinates["lead"].astype(np.int64)[0])
                valid_times = segment.coordinates["init"].astype(np.int64) + lead
                times[lead // AURORA_STEP_SECONDS].update(valid_times.tolist())
    if not times:
        return None
    if len(candidates := list_consistent_time_steps(times)) != 1:
        raise UnknownTimeStepError(
            f"{label}: Aurora does not record its time step, and the valid times do not determine it. "
            f"Add  time_step: 6h  under {name}, or 12h for the 12-hour model."
        )
    return f"{candidates[0] // 3600}h"


def restore_regular_grid(grid: Grid, dims: tuple[str, ...]) -> Grid:
    """Return the latitude-longitude grid that anemoi has flattened to the points of `grid`, or `grid`."""
    if not isinstance(grid, PointGrid) or len(dims) != 1 or dims[0] not in ANEMOI_POINT_DIMS:
        return grid
    lat, lon = grid.lat, grid.lon
    if lat is None or lon is None or grid.names is not None or grid.area is not None:
        return grid
    column_count = int(np.argmax(lat != lat[0]))
    if column_count < 2 or len(lat) % column_count:
        return grid
    lat, lon = lat.reshape(-1, column_count), lon.reshape(-1, column_count)
    is_regular = (lat == lat[:, :1]).all() and (lon == lon[0]).all()
    return LatLonGrid(lat[:, 0].copy(), lon[0].copy()) if is_regular else grid
