"""One variable's forecast, truth and weights, checked and arranged for computing scores."""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import xarray as xr

from regions.grids import Grid, PointGrid
from verify.core.errors import InputError, format_list, suggest_alternative
from verify.engine.arrays.alignment import align_to_forecast, check_pairing
from verify.engine.arrays.graph import ScoreGraph
from verify.metrics.base import MetricSpec
from verify.metrics.events import list_climate_percentiles
from verify.sources.cf.grids import read_grid
from verify.sources.cf.metadata import FileMetadata
from verify.sources.cf.roles import CoordinateRoles

Dims = Hashable | Iterable[Hashable] | None
Weights = xr.DataArray | Literal["area", "equal"]
# The roles of the dimensions that index fields, as opposed to the points within a field.
FIELD_INDEX_ROLES = ("init", "lead", "time", "case", "level")
FIELD_NAME = "wxverify_field"


@dataclass(frozen=True, eq=False)
class PairedArrays:
    """Aligned inputs, from which any number of scores can be computed.

    Attributes:
        arrays: The values of forecast, truth and weights, as (*preserved, *pooled, member, *space). Pooled
            dimensions are the reduced ones that index fields, and space dimensions are the others.
        outer_axis_count: The number of preserved and pooled axes.
        coords: The coordinates of a result.
        units: The units of the variable, if an input states them.
    """

    arrays: list[Any]
    grid: Grid
    preserved_dims: list[Hashable]
    reduced_dims: list[Hashable]
    outer_axis_count: int
    coords: dict[Hashable, xr.DataArray]
    units: str | None

    @classmethod
    def from_data_arrays(
        cls,
        forecast: xr.DataArray,
        truth: xr.DataArray,
        reduce_dims: Dims,
        preserve_dims: Dims,
        weights: Weights,
        member_dim: Hashable | None,
    ) -> Self:
        """Check and align the arguments of `verify.evaluate`, without loading their values."""
        for name, array in (("forecast", forecast), ("truth", truth)):
            if empty := [dim for dim, size in array.sizes.items() if not size]:
                raise InputError(f'the {name} has no values along "{empty[0]}". Check what was selected.')
        roles = CoordinateRoles.from_metadata(
            FileMetadata.from_dataset(forecast.to_dataset(name=FIELD_NAME)), {}
        )
        member_dim = _resolve_member_dim(forecast, truth, roles, member_dim)
        truth = align_to_forecast(truth, forecast, roles, "truth")
        dims = [dim for dim in forecast.dims if dim != member_dim]
        reduced_dims = _resolve_reduced_dims(dims, reduce_dims, preserve_dims, member_dim)
        check_pairing(forecast, truth, roles, member_dim, reduced_dims)
        preserved_dims = [dim for dim in dims if dim not in reduced_dims]
        pooled_dims = [dim for dim in reduced_dims if roles.get_role(str(dim)) in FIELD_INDEX_ROLES]
        grid, space_dims = _infer_grid(roles, [dim for dim in reduced_dims if dim not in pooled_dims])
        if isinstance(weights, xr.DataArray) and member_dim not in weights.dims:
            weight_variable = align_to_forecast(weights, forecast, roles, "weights").variable
        else:
            weight_variable = _build_named_weights(
                weights, grid, {dim: forecast.sizes[dim] for dim in space_dims}
            )

        inputs = forecast.variable, truth.variable, weight_variable
        outer = [*preserved_dims, *pooled_dims]
        arrays = [_arrange_axes(array, [*outer, member_dim, *space_dims]) for array in inputs]
        coords = {
            key: forecast.coords[key]
            for key, coord in forecast.coords.variables.items()
            if set(coord.dims) <= set(preserved_dims)
        }
        units = truth.attrs.get("units") or forecast.attrs.get("units")
        return cls(arrays, grid, preserved_dims, reduced_dims, len(outer), coords, units)

    def compute_metric(self, scores: Sequence[MetricSpec], setting_dims: Sequence[str]) -> xr.DataArray:
        """Return the `scores` of one metric, combined along the settings that `setting_dims` names."""
        results = []
        for score in scores:
            values = self._compute_score(score)
            setting_coords = {dim: [getattr(score.statistic, dim)] for dim in setting_dims}
            results.append(values.expand_dims(setting_coords) if setting_coords else values)
        result = results[0]
        if len(results) > 1:
            result = xr.combine_by_coords([array.to_dataset() for array in results])[result.name]
        units = score.metric.get_units(self.units)
        if units and units.startswith("["):
            units = score.statistic.get_axes(self.grid)[units.strip("[]")].units
        result.attrs = {"units": units} if units else {}
        is_lazy = any(getattr(array, "chunks", None) for array in self.arrays)
        return result if is_lazy or result.chunks is None else result.compute()

    def _compute_score(self, score: MetricSpec) -> xr.DataArray:
        name, statistic = score.metric.name, score.statistic
        if isinstance(getattr(statistic, "threshold", None), str) or list_climate_percentiles(statistic):
            raise InputError(f"{name}: give thresholds as numbers, or use verify.compare.")
        if statistic.auxiliary_requirements:
            raise InputError(f"{name} needs more than a forecast and a truth. Use verify.compare.")
        if reason := statistic.get_unsupported_reason(self.grid):
            raise InputError(f"{name} cannot be computed over {format_list(self.reduced_dims)}: {reason}.")
        member_count = self.arrays[0].shape[self.outer_axis_count]
        graph = ScoreGraph(score, self.grid, len(self.preserved_dims), self.outer_axis_count, member_count)
        return xr.DataArray(graph.compute_score(self.arrays), self.coords, self.preserved_dims, name)


def _arrange_axes(array: xr.Variable, dims: list[Hashable]) -> Any:
    """Return a view of the values with the axes `dims`. A dimension that `array` lacks has length 1."""
    values = array.data.transpose([array.dims.index(dim) for dim in dims if dim in array.dims])
    return values[(*(slice(None) if dim in array.dims else None for dim in dims), ...)]


def _resolve_member_dim(
    forecast: xr.DataArray, truth: xr.DataArray, roles: CoordinateRoles, requested: Hashable | None
) -> Hashable | None:
    if requested is None:
        return next(
            (dim for dim in forecast.dims if dim not in truth.dims and roles.get_role(str(dim)) == "member"),
            None,
        )
    return validate_dims([requested], list(forecast.dims))[0]


def validate_dims(requested: Dims, dims: list[Hashable]) -> list[Hashable]:
    """Return one or several `requested` names as a list. Raise InputError if one is not in `dims`."""
    names = (
        [requested] if isinstance(requested, str) or not isinstance(requested, Iterable) else list(requested)
    )
    for name in names:
        if name not in dims:
            raise InputError(
                f'there is no dimension "{name}". {suggest_alternative(str(name), map(str, dims))}'
            )
    return names


def _resolve_reduced_dims(
    dims: list[Hashable], reduce: Dims, preserve: Dims, member_dim: Hashable | None
) -> list[Hashable]:
    if reduce is not None and preserve is not None:
        raise InputError("give either reduce_dims or preserve_dims, not both.")
    if preserve is not None:
        preserved = dims if preserve == "all" else validate_dims(preserve, dims)
        return [dim for dim in dims if dim not in preserved]
    selected = dims if reduce is None or reduce == "all" else validate_dims(reduce, [*dims, member_dim])
    return [dim for dim in dims if dim in selected]


def _infer_grid(roles: CoordinateRoles, dims: list[Hashable]) -> tuple[Grid, list[Hashable]]:
    """Return the grid that `dims` span, and `dims` reordered as rows and then columns."""
    field = roles.metadata.variables[FIELD_NAME]
    first_field = roles.select_indices({dim: np.zeros(1, int) for dim in field.dims if dim not in dims})
    try:
        grid, order = read_grid(
            first_field, first_field.metadata.variables[FIELD_NAME], list(map(str, dims)), ""
        )
    except InputError:
        return PointGrid((math.prod(field.sizes[str(dim)] for dim in dims),)), dims
    return grid, [*order, *(dim for dim in dims if dim not in order)]


def _build_named_weights(name: Any, grid: Grid, sizes: dict[Hashable, int]) -> xr.Variable:
    if not isinstance(name, str) or name not in ("area", "equal"):
        raise InputError('weights must be "area", "equal", or a DataArray without the members\' dimension.')
    if name == "equal":
        return xr.Variable((), np.ones(()))
    return xr.Variable(list(sizes), grid.compute_area_weights().reshape(list(sizes.values())))
