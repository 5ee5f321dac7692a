"""Bias, RMSE and improvement at each point, with their significance, as Datasets for NetCDF output."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import xarray as xr

from regions.grids import Grid, LatLonGrid, ProjectedGrid
from verify.metrics.continuous import ErrorSums, bias, rmse
from verify.recipe.significance import SignificanceConfig
from verify.significance.estimates import PairedEstimate, SampleSums, ScoreEstimate
from verify.significance.multiple_testing import CORRECTIONS
from verify.significance.tester import SignificanceTester
from verify.store.tile_layout import ROWS_PER_SYSTEM, TILE_COMPONENTS

LATITUDE_ATTRIBUTES = {"standard_name": "latitude", "units": "degrees_north"}
LONGITUDE_ATTRIBUTES = {"standard_name": "longitude", "units": "degrees_east"}
LONG_NAMES = {
    "bias": "mean of forecast minus truth",
    "rmse": "root mean squared error",
    "improvement": "reduction of the baseline's RMSE",
    "weight": "weight of the sample",
    "bias_p_value": "two-sided p-value of no bias",
    "bias_q_value": "p-value of no bias, adjusted over the map",
    "improvement_p_value": "two-sided p-value of equal RMSE",
    "improvement_q_value": "p-value of equal RMSE, adjusted over the map",
}


def compute_point_scores(
    slabs: Iterable[np.ndarray],
    batch_length: int,
    systems: list[str],
    baseline: str | None,
    multiplicity: str,
) -> xr.Dataset:
    """Return scores, p-values and q-values on the dimensions `system` and `point`.

    Args:
        slabs: The (batch, row, point) sums of consecutive ranges of points. Each system has three rows:
            the weight, the weighted error and the weighted squared error.
        batch_length: The number of initial times in each batch.
        systems: The names of the systems, in the order of the rows.
        baseline: The system against which improvements are computed.
        multiplicity: The name of the multiple-testing correction, which is applied over each map.
    """
    # Maps always use the spectral test, because resampling a million points would take hours.
    tester = SignificanceTester(
        SignificanceConfig.model_validate({"test": "spectral"}), batch_length=batch_length
    )
    parts: dict[str, list[np.ndarray]] = defaultdict(list)
    for slab in slabs:
        with np.errstate(divide="ignore", invalid="ignore"):
            for name, values in _compute_slab_scores(slab, tester, systems, baseline).items():
                parts[name].append(values)
    arrays = {name: np.concatenate(parts.pop(name), axis=1) for name in list(parts)}
    for name in [name for name in arrays if name.endswith("_p_value")]:
        arrays[name.replace("_p_", "_q_")] = np.array(
            [CORRECTIONS[multiplicity][0](p_values) for p_values in arrays[name]]
        )
    variables = {
        name: (("system", "point"), arrays[name], {"long_name": LONG_NAMES[name]})
        for name in LONG_NAMES
        if name in arrays
    }
    return xr.Dataset(variables, {"system": systems})


def _compute_slab_scores(
    slab: np.ndarray, tester: SignificanceTester, systems: list[str], baseline: str | None
) -> dict[str, np.ndarray]:
    def build_sample(index: int, *components: str) -> SampleSums:
        """Select only the components that a metric reads, because each one is linearized."""
        rows = {name: ROWS_PER_SYSTEM * index + TILE_COMPONENTS.index(name) for name in components}
        return SampleSums.from_sums(ErrorSums(**{name: slab[:, row] for name, row in rows.items()}))

    indices = range(len(systems))
    biases = [ScoreEstimate(build_sample(index, "weight", "signed"), bias, None) for index in indices]
    errors = [ScoreEstimate(build_sample(index, "weight", "squared"), rmse, "lower") for index in indices]
    arrays = {
        "bias": np.array([estimate.value for estimate in biases]),
        "rmse": np.array([error.value for error in errors]),
        "weight": np.array([estimate.sample.pooled.weight for estimate in biases]),
        "bias_p_value": np.array(
            [tester.test_value(estimate, (-np.inf, np.inf)).p_value for estimate in biases]
        ),
    }
    if baseline in systems and len(systems) > 1:
        reference = errors[systems.index(baseline)]
        improvement, p_values = np.full((2, *arrays["rmse"].shape), np.nan)
        for index, estimate in enumerate(errors):
            if estimate is not reference:
                pair = PairedEstimate(estimate, reference)
                # Where the baseline is perfect, as on dry land, only a tie has a percentage.
                improvement[index] = np.where(
                    pair.gain.value == 0, 0, 100 * pair.gain.value / reference.value
                )
                p_values[index] = tester.test_gain(pair).p_value
        arrays |= {
            "improvement": np.where(np.isinf(improvement), np.nan, improvement),
            "improvement_p_value": p_values,
        }
    return arrays


def reshape_to_grid(scores: xr.Dataset, grid: Grid) -> xr.Dataset:
    """Replace the dimension `point` with the dimensions and CF coordinates of `grid`."""
    dims = (
        ("lat", "lon") if isinstance(grid, LatLonGrid) else ("y", "x") if len(grid.shape) == 2 else ("point",)
    )
    shape = (-1, *grid.shape)
    gridded = xr.Dataset(
        {
            name: (("system", *dims), array.to_numpy().reshape(shape), array.attrs)
            for name, array in scores.items()
        },
        scores.coords,
        scores.attrs,
    )
    if isinstance(grid, LatLonGrid):
        return gridded.assign_coords(
            lat=("lat", grid.lat, LATITUDE_ATTRIBUTES), lon=("lon", grid.lon, LONGITUDE_ATTRIBUTES)
        )
    if coordinates := grid.get_lat_lon():
        lat, lon = (np.reshape(values, grid.shape) for values in coordinates)
        gridded = gridded.assign_coords(
            lat=(dims, lat, LATITUDE_ATTRIBUTES), lon=(dims, lon, LONGITUDE_ATTRIBUTES)
        )
    if not isinstance(grid, ProjectedGrid):
        return (
            gridded if grid.names is None else gridded.assign_coords(station=(dims, grid.names.astype(str)))
        )
    units = {"units": "m"} if grid.in_metres else {"units": "degrees"} if grid.is_rotated else {}
    gridded = gridded.assign_coords(y=("y", grid.y, units), x=("x", grid.x, units))
    if grid.mapping:
        for array in gridded.values():
            array.attrs["grid_mapping"] = "crs"
        gridded["crs"] = xr.DataArray(0, attrs=dict(grid.mapping))
    return gridded
