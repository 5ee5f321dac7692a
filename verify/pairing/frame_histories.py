"""Build the frame histories of the truth and the systems, in which cells are tracked."""

import importlib.util
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from verify.core.auxiliary import MissingAuxiliaryError
from verify.core.case_index import NO_LEAD, CaseIndex, is_monthly, merge_axes
from verify.core.errors import InputError
from verify.core.fields import Field
from verify.core.frame_history import FrameHistory, RainRateLaw
from verify.core.units import get_unit_conversion
from verify.core.variable_names import is_precipitation_like
from verify.recipe.pairing import PairingKeys

OBSERVED_FRAME_COUNT = 5
MARSHALL_PALMER = 200.0, 1.6
# Cells do not live long enough to be linked across a longer time step.
MAX_FRAME_STEP = np.timedelta64(30, "m")


def _find_rain_rate_law(truth: Field, recipe: PairingKeys) -> RainRateLaw | None:
    units = truth.units or ""
    if units.strip().lower() == "dbz":
        return None
    a, b = (recipe.z_r.a, recipe.z_r.b) if recipe.z_r else MARSHALL_PALMER
    # Heights and winds have the dimensions of amounts and rates too.
    if is_precipitation_like(truth.variable) or "mm" in units or "kg" in units:
        if conversion := get_unit_conversion(units or "1", "mm/h"):
            return RainRateLaw(conversion[0], a, b)
        period, conversion = truth.accumulation_period, get_unit_conversion(units or "1", "mm")
        if conversion and isinstance(period, np.timedelta64) and not is_monthly(np.asarray(period)):
            return RainRateLaw(conversion[0] * float(np.timedelta64(1, "h") / period), a, b)
    raise MissingAuxiliaryError(
        f'cells need dBZ, a rain rate, or an amount with a known period, but "{truth.variable}" is in '
        f"{units or 'unknown units'}; add  units  or  accumulation  to the source"
    )


def build_frame_histories(
    truths: Sequence[Field], systems: dict[str, Field], recipe: PairingKeys
) -> dict[str, Field]:
    """Return each source's field with a `FrameHistory` as its reader. `truths` ends with any own analyses.

    Raises:
        MissingAuxiliaryError: If cells cannot be tracked in the variable.
        InputError: If scikit-image is not installed.
    """
    if importlib.util.find_spec("skimage") is None:
        raise InputError('Cell scores need scikit-image. Install it with  pip install "wxverify[cells]".')
    law, leads = _find_rain_rate_law(truths[0], recipe), merge_axes(field.leads for field in systems.values())
    leads = leads[leads.astype(int) > 0]
    steps = np.diff(leads, prepend=np.zeros(1, leads.dtype))
    if not len(leads) or is_monthly(leads) or steps.min() > MAX_FRAME_STEP:
        raise MissingAuxiliaryError(
            f"cell tracking needs lead times at most {MAX_FRAME_STEP} apart; use the object scores instead"
        )
    inits = merge_axes(field.inits for field in systems.values())
    if not truths[0].reader.has_cases(CaseIndex.from_product(inits, NO_LEAD, truths[0].levels)).any():
        raise MissingAuxiliaryError(
            f"tracks start from the truth at the initial time, which {truths[0].origin} has for no forecast; "
            "add those frames to the truth"
        )
    offsets = np.concatenate([steps.min() * np.arange(1 - OBSERVED_FRAME_COUNT, 1), leads])
    histories = {field.source: (field, FrameHistory(field.reader, offsets, True, law)) for field in truths}
    histories |= {
        name: (field, FrameHistory(field.reader, leads, False, law)) for name, field in systems.items()
    }
    # Frames are read one at a time, so they add no more than one member to a block's memory.
    return {
        name: replace(field, reader=history, member_count=1) for name, (field, history) in histories.items()
    }
