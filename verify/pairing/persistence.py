"""The persistence baseline, which forecasts that the truth at the initial time does not change."""

from dataclasses import replace

import numpy as np

from verify.core.accumulation import MONTH, format_accumulation_period
from verify.core.case_index import CaseIndex, merge_axes
from verify.core.fields import DerivedReader, Field
from verify.recipe.pairing import PERSISTENCE


def _to_previous_month(cases: CaseIndex) -> CaseIndex:
    """Map cases to the last complete month before the initial time."""
    return cases.to_truth_cases(cases.init.astype("M8[M]") - np.timedelta64(1, "s"))


def build_persistence_field(truth: Field, forecasts: list[Field]) -> Field:
    """Return the truth at the initial times as a forecast, without lead 0, where it is perfect."""
    leads = merge_axes(field.leads for field in forecasts)
    is_monthly = format_accumulation_period(truth.accumulation_period) == format_accumulation_period(MONTH)
    return replace(
        truth,
        source=PERSISTENCE,
        inits=merge_axes(field.inits for field in forecasts),
        leads=leads[leads.astype(int) > 0],
        reader=DerivedReader(
            ((truth.reader, _to_previous_month if is_monthly else CaseIndex.to_initial_time),)
        ),
    )
