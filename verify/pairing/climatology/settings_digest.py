"""Identify the settings of a computed climatology, so that later runs reuse only identical fields."""

from collections.abc import Sequence

import xarray as xr

from verify.core.fields import Field
from verify.core.hashing import MAX_HASHED_BYTES, compute_digest
from verify.recipe.pairing import PairingKeys
from verify.regridding.stations import is_station_list


def _has_detectable_changes(item: str | xr.Dataset) -> bool:
    return "://" not in item if isinstance(item, str) else item.nbytes <= MAX_HASHED_BYTES


def compute_settings_digest(
    paired: Field, inputs: Sequence[Field], compared: Sequence[Field], recipe: PairingKeys
) -> int | None:
    """Return a digest of all but the files that determines `paired`, or None if there is no reliable one.

    Args:
        paired: The field after pairing.
        inputs: The fields before pairing from which it is read.
        compared: All sources' fields of the variable before pairing, which can supply missing metadata.
        recipe: The pairing keys.
    """
    sources = [recipe.sources[field.source] for field in inputs]
    # Station reports depend on further files and on the forecasts' times, and functions on any code.
    if is_station_list(paired.grid) or any(
        source.function is not None or not all(map(_has_detectable_changes, source.path))
        for source in sources
    ):
        return None
    return compute_digest(
        [
            (
                source.model_copy(update={"path": []}),
                [item for item in source.path if not isinstance(item, str)],
            )
            for source in sources
        ],
        [
            (field.variable, field.units, field.accumulation_period, field.cell_method)
            for field in (paired, *inputs)
        ],
        {(field.units, field.convention) for field in compared} if any(not f.units for f in inputs) else None,
        # Forecasts are converted to the sign convention of the truth, which is the first field.
        (paired.convention, compared[0].convention),
        (paired.grid, paired.reachable_points, recipe.regrid.get_method(paired.variable)),
        (recipe.tolerance, recipe.z_r),
    )
