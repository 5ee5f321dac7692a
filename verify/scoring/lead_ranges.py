"""Scores pooled over ranges of lead times. Each run's sums are added up, so a range is one series."""

from dataclasses import replace

import numpy as np
import pandas as pd

from verify.core.diagnostics import DiagnosticType
from verify.metrics.base import SAMPLE_KEY, MetricSpec, Sums
from verify.recipe.durations import parse_lead
from verify.recipe.schema import Recipe
from verify.scoring.score_table import INTERNAL_COLUMNS, ScoreTableBuilder
from verify.scoring.strata import Stratum
from verify.store.manifest import StoredVariable
from verify.store.reader import VariableSums

EMPTY_RANGE = DiagnosticType(
    "empty_lead_range", "skipped", 'lead_ranges: "{name}" contains none of its lead times'
)
PARTIAL_RANGE = DiagnosticType(
    "partial_lead_range",
    "dropped",
    'lead_ranges: "{name}" omits the lead times that some of its systems lack',
)


class LeadRangeTableBuilder(ScoreTableBuilder):
    """Builds a score table in which the column `lead` names a range, and `lead_hours` is its last lead."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe, batch_length=1, tracks_series=False)

    def add_stratum(
        self, stored: VariableSums, scores: list[MetricSpec], stratum: Stratum, stratum_index: int
    ) -> None:
        masks = self._build_lead_masks(stored.variable)
        if not masks:
            return
        first_part, names = len(self.parts), np.array(list(masks), object)
        case_mask = stratum.case_mask @ np.array([mask.any(axis=1) for mask in masks.values()]).T
        pooled = _pool_leads(stored, np.array(list(masks.values())))
        super().add_stratum(pooled, scores, replace(stratum, case_mask=case_mask), stratum_index)
        for part in self.parts[first_part:]:
            part["lead"] = names[part["cell_order"] % len(names)]

    def build_published_table(self) -> pd.DataFrame:
        return self.build_table().drop(columns=INTERNAL_COLUMNS) if self.parts else pd.DataFrame()

    def _build_lead_masks(self, variable: StoredVariable) -> dict[str, np.ndarray]:
        """Return each range's (lead, level) mask of the leads that all of its systems have."""
        leads, masks = variable.lead_times.astype("m8[s]"), {}
        scored_systems = [name for name in variable.availability if name in self.recipe.systems]
        availability = np.array([variable.availability[name] for name in scored_systems], bool)
        for name, limits in self.recipe.lead_ranges.items():
            first, last = (parse_lead(limit).astype("m8[s]") for limit in limits)
            available = availability & ((first <= leads) & (leads <= last))[:, None]
            is_excluded = ~available.any(axis=1, keepdims=True)
            shared = (available | is_excluded).all(axis=0) & available.any(axis=0)
            if not available.any():
                EMPTY_RANGE.record_diagnostic(variable.name, name=name)
            elif (shared != available.any(axis=0)).any():
                PARTIAL_RANGE.record_diagnostic(variable.name, name=name)
            if shared.any():
                masks[name] = shared
        return masks


def _pool_leads(stored: VariableSums, masks: np.ndarray) -> VariableSums:
    """Replace the lead axis by one of ranges, given the (range, lead, level) `masks`."""
    variable = stored.variable

    def reduce_leads(values: np.ndarray, operation: np.ufunc) -> np.ndarray:
        shape = (*masks.shape[1:], *[1] * (values.ndim - 3))
        ranges = [operation.reduce(values, axis=1, where=mask.reshape(shape), initial=0) for mask in masks]
        return np.stack(ranges, axis=1)

    def pool_sums(key: str, sums: Sums) -> Sums:
        pooled = {
            name: reduce_leads(values, np.maximum if (key, name) == (SAMPLE_KEY, "members") else np.add)
            for name, values in vars(sums).items()
        }
        return Sums(**pooled)

    changes = {
        "leads": [int(np.array(variable.leads)[mask.any(axis=1)].max()) for mask in masks],
        "availability": {
            system: (masks & np.array(available, bool)).any(axis=1).tolist()
            for system, available in variable.availability.items()
        },
    }
    sums = {(system, key): pool_sums(key, item) for (system, key), item in stored.sums.items()}
    return replace(stored, variable=variable.model_copy(update=changes), sums=sums)
