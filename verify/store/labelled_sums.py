"""Presents stored sums as dask-backed xarray Datasets with named dimensions."""

from collections.abc import Iterator, Mapping

import dask
import dask.array
import numpy as np
import xarray as xr
from dask.delayed import Delayed

from verify.core.case_index import NO_LEVEL
from verify.metrics.base import SAMPLE_KEY, CaseSums, Statistic, get_registered_metrics
from verify.store.manifest import StoredVariable
from verify.store.reader import Store

CASE_DIMS = ("init", "lead", "level", "region")


def open_variable_sums(store: Store, variable: StoredVariable) -> dict[str, xr.Dataset]:
    """Return one lazy Dataset for each statistic key of `variable`. One dask task loads all of them."""
    all_sums = dask.delayed(_load_sums, traverse=False)(store, variable)
    datasets: dict[str, dict[str, xr.Dataset]] = {}
    for (system, key), shapes in store.read_component_shapes(variable).items():
        components = {
            component: _build_component(all_sums, variable, system, key, component, shape)
            for component, shape in shapes.items()
        }
        if components:
            datasets.setdefault(key, {})[system] = xr.Dataset(components)
    return {key: _combine_systems(by_system, variable) for key, by_system in datasets.items()}


def _load_sums(store: Store, variable: StoredVariable) -> CaseSums:
    # A report may have merged the parts since the store was opened.
    store.refresh_parts()
    return store.load_sums(variable).sums


def _get_component(sums: CaseSums, system: str, key: str, component: str) -> np.ndarray:
    return np.asarray(vars(sums[system, key])[component])


def _build_component(
    all_sums: Delayed, variable: StoredVariable, system: str, key: str, component: str, shape: tuple[int, ...]
) -> xr.DataArray:
    """Return one lazy array. `shape` starts at the region axis."""
    task = dask.delayed(_get_component)(all_sums, system, key, component)
    values = dask.array.from_delayed(task, variable.shape + shape, np.float64)
    sizes = shape[1:]
    dims = _get_declared_dims(key).get(component, ())
    if len(set(dims)) != len(sizes):
        dims = tuple(f"{component}_axis_{index}" for index in range(len(sizes)))
    coords = {}
    for dim, size in zip(dims, sizes, strict=True):
        axis = variable.statistics.get(key, {}).get(dim)
        if axis and len(axis.values) == size:
            coords[dim] = xr.Variable(dim, axis.values, {"units": axis.units})
        else:
            coords[dim] = xr.Variable(dim, np.arange(size))
    return xr.DataArray(values, coords, (*CASE_DIMS, *dims))


def _get_declared_dims(key: str) -> Mapping[str, tuple[str, ...]]:
    """Return the trailing dimension names by component, or nothing for a statistic that is not installed."""
    if key != SAMPLE_KEY:
        get_registered_metrics()  # imports the modules that define the built-in statistics
        for statistic in _iter_subclasses(Statistic):
            if getattr(statistic, "serialized_name", None) == key.partition("(")[0]:
                return statistic.sums_type.component_dims
    return {}


def _iter_subclasses(base: type[Statistic]) -> Iterator[type[Statistic]]:
    for subclass in base.__subclasses__():
        yield subclass
        yield from _iter_subclasses(subclass)


def _combine_systems(by_system: dict[str, xr.Dataset], variable: StoredVariable) -> xr.Dataset:
    # The outer join pads dimensions whose size depends on the system, such as ranks, with NaN.
    dataset = xr.concat(list(by_system.values()), "system", data_vars="all", join="outer")
    is_monthly = variable.lead_unit == "M"
    dataset = dataset.assign_coords(
        system=list(by_system),
        init=variable.init_times,
        lead=("lead", variable.leads, {"units": "months"}) if is_monthly else variable.lead_times,
        level=(
            "level",
            [np.nan if level == NO_LEVEL else level for level in variable.levels],
            {"units": "hPa"},
        ),
        region=list(variable.regions),
    )
    if variable.levels == [NO_LEVEL]:
        dataset = dataset.squeeze("level", drop=True)
    return dataset.assign_attrs(variable=variable.name, variable_units=variable.units or "")
