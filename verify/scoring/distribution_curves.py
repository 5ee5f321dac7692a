"""The points of diurnal-cycle plots, Q–Q plots and joint histograms, computed from stored sums."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from verify.core.case_index import CaseIndex
from verify.metrics.base import SAMPLE_KEY, Array, Statistic, Sums
from verify.metrics.histograms import interpolate_quantiles
from verify.metrics.moments import JointMoments
from verify.scoring.diagram_curves import POSITIVE, UNBOUNDED, DiagramCurves

QUANTILE_PROBABILITIES = np.array([0.1, 0.5, 1, 2, 5, *range(10, 100, 10), 95, 98, 99, 99.5, 99.9]) / 100
HOURS_PER_DAY = 24
# The function and bounds of each panel row of the diurnal cycle, from sums with a last axis of hours.
DIURNAL_ROWS: dict[str, tuple[Callable[[Any], Array], tuple[float, float]]] = {
    "Mean": (lambda sums: sums.forecast / sums.weight, UNBOUNDED),
    "Bias": (lambda sums: sums.signed / sums.weight, UNBOUNDED),
    "RMSE": (lambda sums: np.sqrt(sums.squared / sums.weight), POSITIVE),
}


class DistributionCurves(DiagramCurves):
    """Adds the diagrams of the values' distribution and of their daily cycle."""

    def compute_qq(self, statistics: list[Statistic]) -> Iterator[pd.DataFrame]:
        for statistic, system, sums in self._iter_sums(statistics):
            histograms = sums.histograms.sum(axis=0)
            quantiles = interpolate_quantiles(histograms, np.array(statistic.bins), QUANTILE_PROBABILITIES)
            quantiles[np.isnan(quantiles).any(axis=1, keepdims=True).repeat(2, axis=1)] = np.nan
            yield self._build_rows(
                "", system, probability=QUANTILE_PROBABILITIES, x=quantiles[:, 1], y=quantiles[:, 0]
            )

    def compute_joint_histogram(self, statistics: list[Statistic]) -> Iterator[pd.DataFrame]:
        for statistic, system, sums in self._iter_sums(statistics):
            weights, edges = sums.histogram.sum(axis=0), np.array([-np.inf, *statistic.bins, np.inf])
            forecast_bin, truth_bin = np.indices(weights.shape[1:]).reshape(2, -1)
            weights = weights.reshape(len(weights), -1)
            yield self._build_rows(
                system,
                system,
                forecast_from=edges[forecast_bin],
                forecast_to=edges[forecast_bin + 1],
                observed_from=edges[truth_bin],
                observed_to=edges[truth_bin + 1],
                y=weights / weights.sum(axis=1, keepdims=True),
            )

    def compute_diurnal(self, statistics: list[Statistic]) -> Iterator[pd.DataFrame]:
        """Pool the lead times that all drawn systems have, by the hour of the valid time."""
        selection, variable = self.selection, self.selection.variable
        if len(statistics) < 2 or variable.lead_unit == "M":
            return
        moments_key, errors_key = (statistic.key for statistic in statistics)
        leads = selection.leads if selection.recipe.figures.leads else selection.scored_leads
        sums = selection.load_sums([moments_key, errors_key], leads)
        systems = [name for name in selection.systems if (name, moments_key) in sums]
        has_lead = [sums[name, SAMPLE_KEY].weight.any(axis=0) for name in systems]
        if not systems or not (is_shared := np.logical_and.reduce(has_lead)).any():
            return
        cases = CaseIndex.from_product(variable.init_times, variable.lead_times[leads], np.zeros(1))
        valid_hours = cases.valid_time.astype("M8[h]").astype(int).reshape(-1, len(leads))
        is_used = is_shared & (sums[systems[0], moments_key].weight > 0)
        hours = np.unique(valid_hours[is_used] % HOURS_PER_DAY)
        # Within a single day, the plot would be a time series and not a cycle.
        if len(hours) < 2 or np.ptp(valid_hours[is_used]) < HOURS_PER_DAY:
            return
        is_at_hour = is_used[..., None] & (valid_hours[..., None] % HOURS_PER_DAY == hours)
        first, last = (selection.format_lead(lead) for lead in leads[is_shared][[0, -1]])
        title = first if first == last else f"{first} to {last}"
        for system in systems:
            moments, errors = sums[system, moments_key], sums[system, errors_key]
            by_lead = Sums(forecast=moments.first[..., 0], truth=moments.first[..., 1], **vars(errors))
            by_hour = by_lead.map_arrays(lambda values: np.einsum("il,ilh->ih", values, is_at_hour)[:, None])
            truth = by_hour.truth.sum(axis=0)[0] / by_hour.weight.sum(axis=0)[0]
            for row, (compute, bounds) in DIURNAL_ROWS.items():
                interval = self._compute_interval("y", compute, JointMoments(), by_hour, bounds)
                yield pd.DataFrame({"x": hours, **{name: y[0] for name, y in interval.items()}}).assign(
                    truth=truth if row == "Mean" else np.nan,
                    reference=0 if row == "Bias" else np.nan,
                    lead=title,
                    row=row,
                    system=system,
                )
