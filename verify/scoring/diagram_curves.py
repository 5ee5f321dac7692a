"""The points of each diagram and their confidence intervals, computed from stored sums."""

import itertools
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from verify.metrics import categorical, fractions, pooling, probabilities
from verify.metrics.base import SAMPLE_KEY, Array, Statistic, Sums
from verify.metrics.events import expand_edges
from verify.scoring.figure_selection import FigureSelection
from verify.significance.curve_intervals import compute_curve_interval
from verify.significance.tester import SignificanceTester

UNBOUNDED, POSITIVE = (-np.inf, np.inf), (0, np.inf)


class DiagramCurves:
    """Each public method yields the rows of one diagram's table, given the statistics of that diagram."""

    def __init__(self, selection: FigureSelection, statistics: list[Statistic]) -> None:
        self.selection = selection
        self.tester = SignificanceTester(
            selection.recipe.significance,
            selection.variable.init_times,
            max_lead=selection.variable.lead_times.max(),
        )
        self.sums = selection.load_sums([statistic.key for statistic in statistics], selection.leads)

    @cached_property
    def titles(self) -> list[str]:
        """The panel title of each lead time, which states its coverage."""
        samples = [sums for (_, key), sums in self.sums.items() if key == SAMPLE_KEY]
        scored_weight, truth_weight = (
            np.max([vars(sample)[name].sum(axis=0) for sample in samples], axis=0)
            for name in ("weight", "truth_weight")
        )
        coverage = np.divide(
            scored_weight, truth_weight, out=np.zeros_like(truth_weight), where=truth_weight > 0
        )
        percents = np.where(coverage < 0.995, np.minimum(np.rint(100 * coverage), 99), 100)
        return [
            f"{self.selection.format_lead(lead)}, coverage {percent:.0f}%"
            for lead, percent in zip(self.selection.leads, percents, strict=True)
        ]

    def _iter_sums(self, statistics: list[Any]) -> Iterator[tuple[Any, str, Sums]]:
        for statistic, system in itertools.product(statistics, self.selection.systems):
            if (system, statistic.key) in self.sums:
                yield statistic, system, self.sums[system, statistic.key]

    def _compute_interval(
        self,
        name: str,
        compute: Callable[[Any], Array],
        statistic: Statistic,
        sums: Sums,
        bounds: Any = (0, 1),
    ) -> dict[str, Array]:
        """Return the columns `name`, `name_lower` and `name_upper` for the curve `compute`."""
        interval = compute_curve_interval(
            compute, sums, statistic.find_informative(sums), self.tester, bounds
        )
        return dict(zip((name, f"{name}_lower", f"{name}_upper"), interval, strict=True))

    def _build_rows(self, row: str, system: str, **columns: Any) -> pd.DataFrame:
        """Return the table rows of `system` in the panel row `row`; `columns` broadcast to (lead, point)."""
        columns["lead"] = np.array(self.titles, object)[:, None]
        arrays = np.broadcast_arrays(*columns.values())
        return pd.DataFrame(dict(zip(columns, map(np.ravel, arrays), strict=True))).assign(
            row=row, system=system
        )

    def _build_event_rows(self, statistic: Any, system: str, **columns: Any) -> pd.DataFrame:
        return self._build_rows(self.selection.format_event(statistic.event), system, **columns)

    def _get_axes(self, statistic: Statistic) -> dict[str, Any]:
        return self.selection.variable.statistics[statistic.key]

    def _get_scale_columns(self, statistic: Statistic) -> dict[str, Any]:
        axes = self._get_axes(statistic)
        in_km = "scale" not in axes and np.isfinite(axes["window_km"].values).all()
        axis = axes["scale" if "scale" in axes else "window_km" if in_km else "window"]
        return {"x": axis.values, "x_units": axis.units}

    def compute_spectra(self, statistics: list[Statistic]) -> Iterator[pd.DataFrame]:
        for statistic, system, sums in self._iter_sums(statistics[:1]):
            axes, pooled = self._get_axes(statistic), _pool_sums(sums)
            zonal = "wavenumber" in axes
            x = axes["wavenumber"].values[1:] if zonal else axes["wavelength"].values
            ratio = self._compute_interval(
                "y", lambda s: 10 * np.log10(s.forecast / s.truth), statistic, sums, UNBOUNDED
            )
            power, truth = (side / pooled.fields[:, None] for side in (pooled.forecast, pooled.truth))
            units = "" if zonal else axes["wavelength"].units
            yield self._build_rows("", system, x=x, x_units=units, power=power, truth=truth, **ratio)

    def compute_fss(self, statistics: list[Statistic]) -> Iterator[pd.DataFrame]:
        for statistic, system, sums in self._iter_sums(statistics):
            interval = self._compute_interval(
                "y", lambda s: fractions.fss(s).reshape(*s.weight.shape, -1), statistic, sums
            )
            useful = (1 + sums.observed.sum(axis=0) / sums.weight.sum(axis=0))[:, None] / 2
            yield self._build_event_rows(
                statistic, system, reference=useful, **self._get_scale_columns(statistic), **interval
            )

    def compute_pooled_crps(self, statistics: list[Statistic]) -> Iterator[pd.DataFrame]:
        methods = list(dict.fromkeys(vars(statistic)["pooling"] for statistic in statistics))
        for statistic, system, sums in self._iter_sums(statistics):
            interval = self._compute_interval(
                "y", lambda s: pooling.pooled_crps(s)[..., None], statistic, sums, POSITIVE
            )
            # A window of one cell is the first point of the curve of every pooling method.
            for method in methods if statistic.window == 1 else [statistic.pooling]:
                yield self._build_rows(
                    f"{method.capitalize()}-pooled", system, **self._get_scale_columns(statistic), **interval
                )

    def compute_performance(self, statistics: list[Statistic]) -> Iterator[pd.DataFrame]:
        for statistic, system, sums in self._iter_sums(statistics):
            x = self._compute_interval("x", lambda s: categorical.precision(s)[..., None], statistic, sums)
            y = self._compute_interval("y", lambda s: categorical.pod(s)[..., None], statistic, sums)
            yield self._build_event_rows(statistic, system, **x, **y)

    def _compute_decision_interval(
        self, column: str, curve_name: str, statistic: Statistic, sums: Sums
    ) -> dict[str, Array]:
        def compute_curve(table: Any) -> Array:
            # Diagrams start at the strictest rule, and omit the rule that always forecasts the event.
            return probabilities.compute_decision_curves(table)[curve_name][..., :0:-1]

        return self._compute_interval(column, compute_curve, statistic, sums)

    def compute_reliability(self, statistics: list[Statistic]) -> Iterator[pd.DataFrame]:
        def compute_frequency(table: Any) -> Array:
            return probabilities.compute_reliability_curves(table)["reliability_observed"]

        for statistic, system, sums in self._iter_sums(statistics):
            pooled = _pool_sums(sums)
            curves = probabilities.compute_reliability_curves(pooled)
            yield self._build_event_rows(
                statistic,
                system,
                x=curves["reliability_forecast"],
                share=curves["reliability_share"],
                reference=probabilities.compute_base_rate(pooled)[:, None],
                **self._compute_interval("y", compute_frequency, statistic, sums),
            )

    def compute_roc(self, statistics: list[Statistic]) -> Iterator[pd.DataFrame]:
        for statistic, system, sums in self._iter_sums(statistics):
            x = self._compute_decision_interval("x", "roc_pofd", statistic, sums)
            y = self._compute_decision_interval("y", "roc_pod", statistic, sums)
            yield self._build_event_rows(statistic, system, **x, **y)

    def compute_precision_recall(self, statistics: list[Statistic]) -> Iterator[pd.DataFrame]:
        for statistic, system, sums in self._iter_sums(statistics):
            x = self._compute_decision_interval("x", "roc_pod", statistic, sums)
            y = self._compute_decision_interval("y", "pr_precision", statistic, sums)
            base_rate = probabilities.compute_base_rate(_pool_sums(sums))[:, None]
            yield self._build_event_rows(statistic, system, reference=base_rate, **x, **y)

    def compute_value(self, statistics: list[Statistic]) -> Iterator[pd.DataFrame]:
        for statistic, system, sums in self._iter_sums(statistics):
            y = self._compute_interval("y", probabilities.compute_value_curve, statistic, sums)
            yield self._build_event_rows(statistic, system, x=probabilities.COST_LOSS_RATIOS, **y)

    def compute_rank_histogram(self, statistics: list[Statistic]) -> Iterator[pd.DataFrame]:
        for statistic, system, sums in self._iter_sums(statistics):
            if (ranks := sums.ranks.shape[-1]) > 2:
                interval = self._compute_interval(
                    "y", lambda s: s.ranks / s.ranks.sum(axis=-1, keepdims=True), statistic, sums
                )
                yield self._build_rows(
                    system, system, x=np.arange(ranks) + 1, reference=1 / ranks, **interval
                )

    def compute_confusion(self, statistics: list[Statistic]) -> Iterator[pd.DataFrame]:
        def normalize_by_observed(sums: Sums) -> Array:
            return (sums.matrix / sums.matrix.sum(axis=-2, keepdims=True)).reshape(
                *sums.matrix.shape[:-2], -1
            )

        for statistic, system, sums in self._iter_sums(statistics[:1]):
            edges = [
                edge.split()[0] if isinstance(edge, str) else f"{edge:g}"
                for edge in expand_edges(statistic.edges)
            ]
            names = [
                f"< {edges[0]}",
                *(f"{low} to {high}" for low, high in itertools.pairwise(edges)),
                f"≥ {edges[-1]}",
            ]
            classes = {"forecast": np.repeat(names, len(names)), "observed": np.tile(names, len(names))}
            yield self._build_rows(
                system,
                system,
                **classes,
                **self._compute_interval("y", normalize_by_observed, statistic, sums),
            )


def _pool_sums(sums: Sums) -> Any:
    return sums.map_arrays(lambda values: values.sum(axis=0))
