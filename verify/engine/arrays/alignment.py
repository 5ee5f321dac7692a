"""Alignment checks for `verify.evaluate`, which rejects arrays that xarray would intersect or broadcast."""

from collections.abc import Hashable

import numpy as np
import xarray as xr

from verify.core.errors import InputError, format_list
from verify.core.units import get_unit_conversion
from verify.sources.cf.roles import CoordinateRoles


def _is_same_coordinate(first: np.ndarray, second: np.ndarray) -> bool:
    if first.dtype == second.dtype and first.dtype.kind in "fiuMm" and np.array_equal(first, second):
        return True
    if "f" not in (first.dtype.kind, second.dtype.kind) or not {first.dtype.kind, second.dtype.kind} <= set(
        "fiu"
    ):
        return bool(xr.Variable("n", first.ravel()).equals(xr.Variable("n", second.ravel())))
    # The tolerance is float32 rounding, limited so that a neighbouring coordinate value never matches.
    steps = np.diff(np.unique(first[np.isfinite(first)]))
    tolerance = 2e-7 * np.abs(np.nan_to_num(first)).max(initial=0)
    if first.ndim == 1 and len(steps):
        tolerance = min(tolerance, steps.min() / 4)
    return bool(np.allclose(first, second, rtol=0, atol=tolerance, equal_nan=True))


def _reorder_like_forecast(array: xr.DataArray, forecast: xr.DataArray, dims: list[Hashable]) -> xr.DataArray:
    """Put `array` in the forecast's order along `dims`."""
    forecast_coords, array_coords = forecast.coords.variables, array.coords.variables
    for dim in dims:
        if (
            dim in forecast_coords
            and dim in array_coords
            and array_coords[dim].ndim == 1
            and not _is_same_coordinate(forecast_coords[dim].values, array_coords[dim].values)
        ):
            ranks = np.argsort(np.argsort(forecast_coords[dim].values, kind="stable"))
            array = array.isel({dim: np.argsort(array_coords[dim].values, kind="stable")[ranks]})
    return array


def _relabel_valid_times(
    array: xr.DataArray, forecast: xr.DataArray, roles: CoordinateRoles, name: str
) -> xr.DataArray:
    """Check valid times that have the name of the forecast's initial times, and replace them with those.

    In WeatherBench 2, `truth.sel(time=forecast.time + forecast.prediction_timedelta)` gives such an array.
    """
    forecast_coords = forecast.coords.variables
    leads = [
        lead
        for key, lead in forecast_coords.items()
        if roles.get_role(str(key)) == "lead" and lead.dtype.kind == "m"
    ]
    for key, times in array.coords.variables.items():
        inits = forecast_coords.get(key)
        if inits is None or inits.dtype.kind not in "MO" or roles.get_role(str(key)) not in ("time", "init"):
            continue
        for lead in leads if roles.get_role(str(key)) == "time" else ():
            offsets = (
                lead if inits.dtype.kind == "M" else lead.copy(data=lead.values.astype("m8[us]").astype("O"))
            )
            expected = inits.to_base_variable() + offsets.to_base_variable()
            if expected.sizes == times.sizes and expected.broadcast_equals(times.to_base_variable()):
                return array.drop_vars([key]).assign_coords({key: forecast.coords[key].variable})
        if times.ndim > inits.ndim and key in array.dims:
            raise _make_alignment_error(
                name, key, "has valid times that differ from initial time plus lead time"
            )
    return array


def align_to_forecast(
    array: xr.DataArray, forecast: xr.DataArray, roles: CoordinateRoles, name: str
) -> xr.DataArray:
    """Return `array` in the forecast's coordinate order. `name` identifies the array in error messages.

    Raises:
        InputError: If the coordinates differ by more than order and rounding.
    """
    if extra_dims := [dim for dim in array.dims if dim not in forecast.dims]:
        raise InputError(
            f"the {name} has the dimension {format_list(extra_dims)}, which the forecast "
            f"({format_list(forecast.dims)}) lacks. Rename or select it."
        )
    for dim in array.dims:
        if array.sizes[dim] != forecast.sizes[dim]:
            raise _make_alignment_error(
                name, dim, f"has {array.sizes[dim]} values, against {forecast.sizes[dim]}"
            )
    time_dims = [dim for dim in array.dims if roles.get_role(str(dim)) in ("time", "init")]
    array = _reorder_like_forecast(array, forecast, [dim for dim in array.dims if dim not in time_dims])
    array = _reorder_like_forecast(_relabel_valid_times(array, forecast, roles, name), forecast, time_dims)
    forecast_coords = forecast.coords.variables
    for key, array_coord in array.coords.variables.items():
        forecast_coord = forecast_coords.get(key)
        if forecast_coord is None or set(forecast_coord.dims) != set(array_coord.dims):
            continue
        # Scalar coordinates other than location, level and valid time may differ, such as a lead time of 0.
        if not forecast_coord.ndim and roles.get_role(str(key)) in (None, "lead", "init", "member"):
            continue
        if not _is_same_coordinate(
            forecast_coord.values, array_coord.values.transpose(array_coord.get_axis_num(forecast_coord.dims))
        ):
            previews = (
                format_list(np.sort(variable.values.ravel()), 3) for variable in (array_coord, forecast_coord)
            )
            raise _make_alignment_error(name, key, "is {}, against {}".format(*previews))
    return array


def _make_alignment_error(name: str, key: Hashable, difference: str) -> InputError:
    return InputError(
        f'"{key}" of the {name} {difference} in the forecast. Select the same from both, or use '
        "verify.compare, which pairs times and grids."
    )


def check_pairing(
    forecast: xr.DataArray,
    truth: xr.DataArray,
    roles: CoordinateRoles,
    member_dim: Hashable | None,
    reduced_dims: list[Hashable],
) -> None:
    """Raise InputError if the truth has members, lacks a dimension that it needs, or has other units."""
    if member_dim in truth.dims:
        raise InputError(f'the truth has the members\' dimension "{member_dim}". Select one member.')
    for dim in forecast.dims:
        if dim in truth.dims or dim == member_dim or forecast.sizes[dim] == 1:
            continue
        if dim in reduced_dims and not roles.get_role(str(dim)):
            raise InputError(
                f'the truth lacks the forecast\'s dimension "{dim}". Name it as member_dim, or preserve it.'
            )
        if roles.get_role(str(dim)):
            raise InputError(
                f'the truth lacks the forecast\'s dimension "{dim}", so one value would be reused. '
                "Add that dimension, as in  truth.sel(time=forecast.init + forecast.lead), "
                "or use verify.compare."
            )
    forecast_units, truth_units = forecast.attrs.get("units"), truth.attrs.get("units")
    if forecast_units and truth_units:
        factors = get_unit_conversion(forecast_units, truth_units)
        if factors is None or not np.allclose(factors, (1, 0), rtol=1e-12, atol=0):
            raise InputError(
                f"the forecast is in {forecast_units}, but the truth in {truth_units}. Convert one and set "
                "its units attribute, or use verify.compare, which converts."
            )
