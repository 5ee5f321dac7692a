"""The variables that a file's arrays contain, given channel dimensions and levels or periods in names."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from verify.core.level_names import find_level_names
from verify.recipe.durations import get_unit_seconds
from verify.recipe.sources import SourceConfig
from verify.sources.cf.metadata import VariableMetadata
from verify.sources.cf.periods import PERIOD_BOUNDS
from verify.sources.cf.roles import CoordinateRoles

CHANNEL_DIMS = ("variable", "variables", "channel", "channels")
# A key of the encoding of a channel coordinate: the attributes of each channel, by label.
CHANNEL_ATTRIBUTES = "channel_attributes"
# An attribute of a channel whose file states its level: the pressure in hPa, or None if it has none.
DECLARED_LEVEL = "declared_level"
# xarray.concat copies these from the first channel to the whole array.
QUANTITY_ATTRIBUTES = re.compile(r"units|standard_name|long_name|cell_methods|positive|GRIB_.*")
# earth2studio's temporal statistics: tp:sum:6h, or t2m:mean:-1h:23h with offsets from the valid time.
STATISTIC_LABEL = re.compile(r"([^:]+):(sum|mean|max|min):([-+]?\d+)(h|d)(?::([-+]?\d+)(h|d))?")
CELL_METHODS = {"sum": "sum", "mean": "mean", "max": "maximum", "min": "minimum"}


@dataclass(frozen=True, eq=False)
class VariableView:
    """The part of one stored array that belongs to one variable."""

    name: str
    array_name: str
    labels: tuple[str, ...]  # the file's names of the part, one for each channel
    attrs: dict[str, Any]
    channel_dim: str | None = None
    selection: dict[str, np.ndarray] = field(default_factory=dict)  # the indices along `channel_dim`
    levels: tuple[float, ...] = ()  # the pressure of each label, if the labels determine it

    def get_field(self, roles: CoordinateRoles) -> VariableMetadata:
        stored = roles.metadata.variables[self.array_name]
        if self.name == self.array_name and self.attrs is stored.attrs:
            return stored
        return replace(stored, name=self.name.rpartition("/")[2], attrs=self.attrs)


def list_variable_views(roles: CoordinateRoles, source: SourceConfig) -> list[VariableView]:
    """Return the views of all fields. A name that the source's key `rename` lists is not interpreted."""
    variables = roles.metadata.variables
    channel_dims = {
        name: _find_channel_dim(roles, variables[name], source) for name in roles.list_field_names()
    }
    views = _interpret_labels(
        [
            VariableView(name, name, (name,), variables[name].attrs)
            for name, dim in channel_dims.items()
            if dim is None
        ],
        roles,
        source,
    )
    array_counts = Counter(channel_dims.values())
    for name, dim in channel_dims.items():
        if dim is not None:
            channels = _interpret_labels(_list_channels(roles, name, dim), roles, source)
            prefix = f"{name}/" if array_counts[dim] > 1 else ""
            views += [replace(view, name=prefix + view.name) for view in _merge_levels(channels)]
    return views


def _find_channel_dim(roles: CoordinateRoles, array: VariableMetadata, source: SourceConfig) -> str | None:
    """Return the dimension whose text labels name variables, unless the source's keys refer to it."""
    for dim in array.dims if len(array.dims) > 1 else ():
        if dim.lower() in CHANNEL_DIMS and dim not in source.select and dim not in source.coordinates:
            labels = roles.metadata.variables.get(dim)
            is_renamed = array.name in source.rename and array.sizes[dim] == 1
            if labels and labels.dims == (dim,) and labels.dtype.kind in "OSUT" and not is_renamed:
                return dim
    return None


def _list_channels(roles: CoordinateRoles, name: str, dim: str) -> list[VariableView]:
    variables = roles.metadata.variables
    labels, attrs = variables[dim].read_labels().tolist(), variables[name].attrs
    if len(labels) > 1:
        attrs = {key: value for key, value in attrs.items() if not QUANTITY_ATTRIBUTES.fullmatch(str(key))}
    attrs_by_label = variables[dim].encoding.get(CHANNEL_ATTRIBUTES, {})
    if (units := variables.get("units")) and units.dims == (dim,):
        attrs_by_label = {
            label: {"units": text} for label, text in zip(labels, units.read_labels().tolist(), strict=True)
        }
    return [
        VariableView(
            label, name, (label,), attrs | attrs_by_label.get(label, {}), dim, {dim: np.array([index])}
        )
        for index, label in enumerate(labels)
    ]


def _interpret_labels(
    views: list[VariableView], roles: CoordinateRoles, source: SourceConfig
) -> list[VariableView]:
    """Move the periods and pressure levels in the names of `views` to their metadata."""

    def has_level_dim(view: VariableView) -> bool:
        return any(roles.get_role(dim) == "level" for dim in roles.metadata.variables[view.array_name].dims)

    counts = Counter(view.name.partition(":")[0] for view in views)
    views = [
        _interpret_statistic(
            view, keeps_name=view.name in source.rename or counts[view.name.partition(":")[0]] > 1
        )
        for view in views
    ]
    level_names = {name: parts[:2] for name, parts in find_level_names([view.name for view in views]).items()}
    for view in views:
        if DECLARED_LEVEL in view.attrs:
            level_names.pop(view.name, None)
            level = view.attrs[DECLARED_LEVEL]
            if level and view.name.endswith(suffix := f"_{level:g}"):
                level_names[view.name] = view.name.removesuffix(suffix), level
    # Beside z500, a plain z is the orography. Any other plain name keeps its meaning, and so does t850.
    plain_names = {view.name for view in views if view.name != "z" or has_level_dim(view)}
    interpreted = []
    for view in views:
        variable, level = level_names.get(view.name, (None, 0.0))
        is_level = variable and variable not in plain_names and view.name not in source.rename
        interpreted.append(
            replace(view, name=variable, levels=(level,))
            if variable and is_level and not has_level_dim(view)
            else view
        )
    if not any(view.name == "z" and view.levels for view in interpreted):
        return interpreted
    return [
        replace(view, name="z_surface") if view.name == "z" and not view.levels else view
        for view in interpreted
    ]


def _interpret_statistic(view: VariableView, *, keeps_name: bool) -> VariableView:
    if not (match := STATISTIC_LABEL.fullmatch(view.name)):
        return view
    first = int(match[3]) * int(get_unit_seconds(match[4]) or 0)
    bounds = (first, int(match[5]) * int(get_unit_seconds(match[6]) or 0)) if match[5] else (-first, 0)
    attrs = view.attrs | {"cell_methods": f"time: {CELL_METHODS[match[2]]}", PERIOD_BOUNDS: bounds}
    return replace(view, name=view.name if keeps_name else match[1], attrs=attrs)


def _merge_levels(channels: list[VariableView]) -> list[VariableView]:
    """Combine the levels of each variable into one view, so that a single read returns them all."""
    groups: dict[Any, list[VariableView]] = defaultdict(list)
    for view in channels:
        key = view.name, str(view.attrs.get("units")), view.attrs.get(PERIOD_BOUNDS)
        groups[key if view.levels else view].append(view)
    return [
        replace(
            first,
            labels=tuple(view.labels[0] for view in (first, *others)),
            levels=tuple(level for view in (first, *others) for level in view.levels),
            selection={
                dim: np.concatenate([view.selection[dim] for view in (first, *others)])
                for dim in first.selection
            },
        )
        for first, *others in groups.values()
    ]
