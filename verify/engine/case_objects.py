"""The object outlines and exceedance probabilities that are saved with the fields of a case study."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from verify.core.auxiliary import FRAME_HISTORY
from verify.core.field_batch import Precision
from verify.core.frame_history import FrameHistory
from verify.engine.auxiliary_fields import find_unsupported_reason
from verify.metrics.base import Statistic
from verify.metrics.cell_scores import TrackedCells
from verify.metrics.events import EventStatistic
from verify.metrics.object_scores import MatchedObjects
from verify.metrics.objects.cell_detection import detect_cells
from verify.metrics.objects.cell_tracks import measure_cells
from verify.metrics.objects.domain import find_interior, find_large_gaps
from verify.metrics.objects.geometry import build_geometry
from verify.metrics.objects.labelling import LabelledPoints
from verify.metrics.objects.matching import match_positions
from verify.pairing.pairs import PairedFields
from verify.recipe.schema import Recipe

# The codes in a saved case. 0 is no object.
MATCHED, UNMATCHED, NOT_SCORED = 1, 2, 3


@dataclass(frozen=True, eq=False)
class MemberFields:
    values: np.ndarray  # (member, point)
    precision: Precision

    def get_minimum(self, threshold: float | str) -> float:
        """Return the smallest value that reaches the numeric `threshold`."""
        return float(threshold) - float(self.precision.compute_tolerance(float(threshold)))


def _encode_objects(
    objects: LabelledPoints, matched: np.ndarray, is_scored: np.ndarray, point_count: int
) -> np.ndarray:
    codes = np.where(np.isin(np.arange(objects.count), matched), MATCHED, UNMATCHED)
    image = np.zeros(point_count, np.int8)
    image[objects.points] = np.where(is_scored, codes, NOT_SCORED)[objects.labels]
    return image


@dataclass(frozen=True, eq=False)
class CaseOverlays:
    """The statistics of one variable that its case maps illustrate, or None where the recipe has none."""

    pair: PairedFields
    objects: MatchedObjects | TrackedCells | None
    event: EventStatistic | None

    @classmethod
    def from_recipe(cls, recipe: Recipe, pair: PairedFields) -> "CaseOverlays":
        statistics: Sequence[Statistic] = [spec.statistic for spec in recipe.list_metric_specs(pair.variable)]
        thresholds = recipe.figures.thresholds
        events = [
            statistic
            for statistic in statistics
            if isinstance(statistic, EventStatistic)
            and not isinstance(statistic.threshold, str)
            and (not thresholds or statistic.threshold in thresholds)
        ]
        candidates: list[MatchedObjects | TrackedCells] = [a for a in events if isinstance(a, MatchedObjects)]
        candidates += [statistic for statistic in statistics if isinstance(statistic, TrackedCells)]
        objects = next((item for item in candidates if find_unsupported_reason(item, pair) is None), None)
        event = objects if isinstance(objects, MatchedObjects) else next(iter(events), None)
        return cls(pair, objects, event)

    def format_event(self) -> str:
        assert self.event is not None
        relation = "<" if self.event.below else "≥"
        return f"{relation} {self.event.threshold:g} {self.pair.truth.units or ''}".strip()

    def format_objects(self) -> str:
        if isinstance(self.objects, TrackedCells):
            return f"Cells ≥ {self.objects.min_dbz:g} dBZ"
        return f"Objects {self.format_event()}"

    def compute_probability(self, members: MemberFields) -> np.ndarray:
        """Return the fraction of the members that have the event, with NaN where any member is missing."""
        assert self.event is not None
        reaches = members.values >= np.float64(members.get_minimum(self.event.threshold))
        fractions = (reaches != self.event.below).mean(axis=0)
        return np.where(np.isfinite(members.values).all(axis=0), fractions, np.nan)

    def classify_objects(self, truth: MemberFields, forecast: MemberFields, valid: np.ndarray) -> np.ndarray:
        """Return the codes (2, point) of the observed objects and of those of the first member."""
        statistic, grid, sources = self.objects, self.pair.truth.grid, (truth, forecast)
        assert statistic is not None
        if isinstance(statistic, MatchedObjects):
            domain = statistic.build_domain(valid, grid)
            observed, predicted = (
                statistic.identify_objects(source.values[0], source.get_minimum(statistic.threshold), domain)
                for source in sources
            )
            labelled, anchors = [observed.labelled, predicted.labelled], [observed.anchors, predicted.anchors]
            matched, interior = statistic.find_matches(observed, predicted, domain)[:2], domain.interior
        else:
            history = self.pair.build_auxiliary_fields(FRAME_HISTORY)[self.pair.truth.source].reader
            assert isinstance(history, FrameHistory)
            geometry = build_geometry(grid, statistic.spacing_km)
            images = [history.convert_to_dbz(source.values[0]) for source in sources]
            labelled = [detect_cells(dbz.reshape(grid.shape), geometry, statistic) for dbz in images]
            cells = [measure_cells(*arguments, geometry) for arguments in zip(labelled, images, strict=True)]
            anchors = [frame.anchors for frame in cells]
            matched = match_positions(cells[0].centroids, cells[1].centroids, statistic.match_km)[:2]
            margin = round(statistic.margin_km / geometry.spacing)
            interior = find_interior(find_large_gaps(valid.reshape(grid.shape)), margin, geometry)
        return np.stack(
            [
                _encode_objects(labelled[side], matched[side], interior[anchors[side]], len(valid))
                for side in (0, 1)
            ]
        )
