"""`verify.evaluate`: metrics of paired xarray objects, computed with the statistics and kernels of a run."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, overload

import xarray as xr

from verify.core.errors import InputError, format_list
from verify.engine.arrays.paired_arrays import Dims, PairedArrays, Weights, validate_dims
from verify.recipe.metrics import PLURAL_SETTINGS, MetricRequest, parse_request, validate_metric_entry

MetricName = str | Callable[..., Any]
MetricEntry = MetricName | Mapping[Any, Mapping[str, Any] | None]
MetricList = list[Any] | tuple[MetricEntry, ...]


@dataclass(frozen=True)
class ParsedMetric:
    request: MetricRequest
    setting_dims: list[str]  # the settings that become dimensions: "threshold" and "window"

    @property
    def name(self) -> str:
        return self.request.scores[0].metric.name


@overload
def evaluate(
    metric: MetricEntry, forecast: xr.DataArray, truth: xr.DataArray, **options: Any
) -> xr.DataArray: ...
@overload
def evaluate(
    metric: MetricList, forecast: xr.DataArray, truth: xr.DataArray, **options: Any
) -> xr.Dataset: ...
@overload
def evaluate(
    metric: MetricEntry | MetricList, forecast: xr.Dataset, truth: xr.Dataset, **options: Any
) -> xr.Dataset: ...
def evaluate(
    metric: MetricEntry | MetricList,
    forecast: xr.DataArray | xr.Dataset,
    truth: xr.DataArray | xr.Dataset,
    *,
    reduce_dims: Dims = None,
    preserve_dims: Dims = None,
    weights: Weights = "area",
    member_dim: Hashable | None = None,
    **settings: Any,
) -> xr.DataArray | xr.Dataset:
    """Compute metrics of a forecast and a truth that are already paired.

    Args:
        metric: A built-in metric's name, a function declared with `own_metric`, a mapping from either to its
            settings, or a list of these.
        forecast: A DataArray, or a Dataset. Every numeric variable that both Datasets have is scored.
        truth: An object of the same type, with the forecast's coordinates and units and no members.
        reduce_dims: The dimensions to pool over. The default is all of them.
        preserve_dims: The dimensions to keep, as an alternative to `reduce_dims`.
        weights: "area", "equal", or a DataArray on any of the forecast's dimensions.
        member_dim: The ensemble dimension. By default it is detected by its name.
        **settings: Settings for every metric, as in a recipe. `thresholds` and `windows` become dimensions.

    Returns:
        A DataArray for one metric of DataArrays. Otherwise, a Dataset whose variables are named after the
        metric (a list of metrics), the variable (Datasets), or "{variable}_{metric}" (both). A score is lazy
        if one of its inputs is.

    Raises:
        InputError: If the inputs are not aligned, a setting is invalid, or a metric needs a full run.

    Example:
        paired = truth.sel(time=forecast.init + forecast.lead)
        metrics = ["rmse", {"csi": {"thresholds": [1, 4]}}]
        scores = verify.evaluate(metrics, forecast, paired, preserve_dims="lead")
    """
    is_list = isinstance(metric, list | tuple)
    metrics = _parse_metrics(metric if isinstance(metric, list | tuple) else [metric], settings)
    if isinstance(forecast, xr.DataArray) and isinstance(truth, xr.DataArray):
        paired = PairedArrays.from_data_arrays(
            forecast, truth, reduce_dims, preserve_dims, weights, member_dim
        )
        results = {
            parsed.name: paired.compute_metric(parsed.request.scores, parsed.setting_dims)
            for parsed in metrics
        }
        return _merge_results(results) if is_list else results[metrics[0].name]
    if not (isinstance(forecast, xr.Dataset) and isinstance(truth, xr.Dataset)):
        raise InputError(
            "forecast and truth must be two DataArrays or two Datasets, but their types are "
            f"{type(forecast).__name__} and {type(truth).__name__}. Select a variable, or convert them."
        )

    # Dimensions are validated against the Dataset, because a single variable may lack some, such as levels.
    dataset_dims = list(forecast.dims)
    reduce_dims, preserve_dims = (
        dims if dims is None or dims == "all" else validate_dims(dims, dataset_dims)
        for dims in (reduce_dims, preserve_dims)
    )
    if member_dim is not None:
        validate_dims([member_dim], dataset_dims)
    results = {}
    for variable, variable_metrics in _assign_metrics(
        metrics, _find_shared_variables(forecast, truth)
    ).items():
        array = forecast[variable]
        try:
            paired = PairedArrays.from_data_arrays(
                array,
                truth[variable],
                _restrict_dims(reduce_dims, array),
                _restrict_dims(preserve_dims, array),
                weights,
                member_dim if member_dim in array.dims else None,
            )
            for parsed in variable_metrics:
                name = f"{variable}_{parsed.name}" if is_list else variable
                if name in results:
                    raise InputError(f'two results would be named "{name}". Rename the variable.')
                results[name] = paired.compute_metric(parsed.request.scores, parsed.setting_dims)
        except InputError as error:
            raise InputError(f'variable "{variable}": {error}') from error
    return _merge_results(results)


def _parse_metrics(entries: Sequence[MetricEntry], shared_settings: dict[str, Any]) -> list[ParsedMetric]:
    metrics = [_parse_metric(entry, shared_settings) for entry in entries]
    if not metrics:
        raise InputError("metric is an empty list. Give at least one metric.")
    names = [parsed.name for parsed in metrics]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(
            f'metric lists "{repeated[0]}" more than once, so its results would have the same name. '
            "Call verify.evaluate once for each variant."
        )
    return metrics


def _parse_metric(entry: Any, settings: dict[str, Any]) -> ParsedMetric:
    if (
        isinstance(entry, Mapping)
        and len(entry) == 1
        and isinstance(next(iter(entry.values())), Mapping | None)
    ):
        ((entry, entry_settings),) = entry.items()
        settings = {**settings, **(entry_settings or {})}
    if not isinstance(entry, str) and not callable(entry):
        raise InputError(
            f"metric: expected a name, a function or {{name: settings}}, but found {entry!r:.80}."
        )
    try:
        request = parse_request(validate_metric_entry({entry: settings}, Path.cwd()))
    except ValueError as error:
        raise InputError(str(error)) from None
    return ParsedMetric(request, [name for name, plural in PLURAL_SETTINGS.items() if plural in settings])


def _find_shared_variables(forecast: xr.Dataset, truth: xr.Dataset) -> list[Any]:
    """Return the numeric data variables of both Datasets, other than CF bounds and grid mappings."""
    metadata_names = {
        variable.attrs.get(key)
        for variable in forecast.variables.values()
        for key in ("bounds", "grid_mapping")
    }
    names = [
        name
        for name, array in forecast.data_vars.items()
        if name in truth.data_vars and name not in metadata_names and array.dtype.kind in "biuf"
    ]
    if not names:
        raise InputError(
            f"the forecast ({format_list(forecast.data_vars)}) and the truth "
            f"({format_list(truth.data_vars)}) share no numeric variable. Rename the variables of one."
        )
    return names


def _assign_metrics(metrics: list[ParsedMetric], variables: list[Any]) -> dict[Any, list[ParsedMetric]]:
    """Return the metrics of each variable that has any, according to their `variables` settings."""
    assigned: dict[Any, list[ParsedMetric]] = {}
    for parsed in metrics:
        for variable in dict.fromkeys(parsed.request.variables or variables):
            if variable not in variables:
                raise InputError(
                    f'{parsed.name}: variables: "{variable}" is not in both Datasets. '
                    f"Valid values: {format_list(variables)}."
                )
            assigned.setdefault(variable, []).append(parsed)
    return assigned


def _restrict_dims(dims: Dims, array: xr.DataArray) -> Dims:
    return [dim for dim in dims if dim in array.dims] if isinstance(dims, list) else dims


def _merge_results(results: Mapping[Any, xr.DataArray]) -> xr.Dataset:
    """Return one Dataset on the union of the results' thresholds and windows."""
    datasets = [result.to_dataset(name=name) for name, result in results.items()]
    return xr.merge(datasets, join="outer", compat="override")
