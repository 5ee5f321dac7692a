"""Scores of tracked convective cells (after Ritvanen et al. 2025). Each ensemble member is scored separately.

The cells of the last observed frames are linked into tracks. The same tracks are then continued once through
the truth and once through each member, which shows which cells survive, decay or form in each.
"""

import math
from dataclasses import dataclass, fields
from functools import partial
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from regions.grids import Grid
from verify.core.auxiliary import FRAME_HISTORY, AuxiliaryRequirement
from verify.core.case_index import CaseIndex
from verify.core.field_batch import FieldBatch
from verify.core.frame_history import FrameHistory
from verify.metrics.base import Array, Statistic, Sums, WorkingMemory, declare_component, metric
from verify.metrics.objects.cell_detection import CellCriteria
from verify.metrics.objects.cell_tracks import CellTracks, DetectedFrame, load_frame
from verify.metrics.objects.domain import (
    find_interior,
    find_large_gaps,
    find_unsupported_grid_reason,
    sum_by_region,
)
from verify.metrics.objects.geometry import GridGeometry, build_geometry
from verify.metrics.objects.matching import match_positions
from verify.metrics.sample import Sample

CellTrend = Literal["all", "growing", "decaying"]
TREND_INDICES = {"all": 0, "growing": 1, "decaying": 2}
NO_CELL = "no such cell further than the setting margin_km from the gaps and the domain's edges"


class CellSums(Sums):
    """Counts of cells.

    `cell_trend` is (all, growing, decaying) at the initial time. `cell_outcome` is (matched observed,
    unmatched observed, matched forecast, unmatched forecast) at the lead time.
    """

    both_survive: Array = declare_component("both_survive", "cell_trend")
    forecast_survives: Array = declare_component("forecast_survives", "cell_trend")  # only in the forecast
    observed_survives: Array = declare_component("observed_survives", "cell_trend")  # only in the truth
    both_decay: Array = declare_component("both_decay", "cell_trend")
    position_error: Array = declare_component("position_error", "cell_trend")  # km, where both survive
    occurrence: Array = declare_component("occurrence", "cell_outcome")
    initiation: Array = declare_component("initiation", "cell_outcome")


class ObservedCells(NamedTuple):
    """What all systems share at one initial time. Times are in seconds from it."""

    tracks: CellTracks
    interiors: dict[int, Array]  # the flat mask of the points at which cells are scored
    classes: dict[int, Array]  # (initial cell, trend): whether the cell is scored in that class


@dataclass(frozen=True)
class TrackedCells(CellCriteria, Statistic):
    """The survival, decay, initiation and position errors of cells. Each member has the weight 1 / M.

    Attributes:
        link_km: How far a cell can be from its predicted position in the next frame.
        match_km: The longest distance between a forecast cell and the observed cell that it matches.
        margin_km: A cell within this distance of a gap or an edge is not scored.
        spacing_km: The cell size of a grid that has no length unit.
    """

    serialized_name = "TrackedCells"
    sums_type = CellSums
    working_memory = WorkingMemory(scratch=160)

    link_km: Annotated[float, Field(gt=0, le=1000)] = 15.0
    match_km: Annotated[float, Field(gt=0, le=1000)] = 20.0
    margin_km: Annotated[float, Field(ge=0, le=10_000)] = 20.0
    spacing_km: Annotated[float, Field(gt=0, le=10_000)] | None = None

    @property
    def auxiliary_requirements(self) -> tuple[AuxiliaryRequirement, ...]:
        return (FRAME_HISTORY,)

    def get_unsupported_reason(self, grid: Grid) -> str | None:
        return find_unsupported_grid_reason(grid, self.spacing_km)

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> CellSums:
        histories, cases = sample.auxiliary_batches.get_frame_histories()
        truth, system = (histories[sample.auxiliary_batches.sources[a]] for a in (sample.truth, forecast))
        geometry, leads = build_geometry(sample.grid, self.spacing_km), cases.lead.astype(int)
        step = int(np.diff(truth.offsets.astype(int)).min())
        totals = np.zeros((*sample.weight.shape, 23))
        scored = np.flatnonzero(sample.weight.any(axis=1) & (leads > 0))
        for init, level in dict.fromkeys(zip(cases.init[scored], cases.level[scored], strict=True)):
            group = scored[(cases.init[scored] == init) & (cases.level[scored] == level)]
            last_case = cases[group[[leads[group].argmax()]]]
            observed = sample.compute_once(
                (self, init, level), partial(self._track_truth, truth, histories, last_case, geometry, step)
            )
            if observed is None:
                continue
            past = {time: cells for time, cells in observed.tracks.cells.items() if time <= 0}
            frames = self._load_frames(system, last_case, geometry)
            for member in sorted({member for frame in frames.values() for member in frame.members}):
                future = {
                    time: frame.members[member] for time, frame in frames.items() if member in frame.members
                }
                predicted = CellTracks.from_frames(past | future, self.link_km, step)
                for case in (case for case in group if leads[case] in future.keys() & observed.tracks.cells):
                    member_sums = self._sum_member(observed, predicted, int(leads[case]), geometry, sample)
                    totals[case] += member_sums / len(frames[leads[case]].members)
        totals *= (sample.weight > 0)[..., None]
        components = np.split(totals, [3, 6, 9, 12, 15, 19], axis=-1)
        return CellSums(**dict(zip(CellSums.component_dims, components, strict=True)))

    def _load_frames(
        self, history: FrameHistory, case: CaseIndex, geometry: GridGeometry
    ) -> dict[int, DetectedFrame]:
        criteria = CellCriteria(*(getattr(self, field.name) for field in fields(CellCriteria)))
        return {
            int(offset.astype(int)): load_frame(
                history, CaseIndex(case.init, np.array([offset]), case.level), geometry, criteria
            )
            for offset in history.offsets[history.offsets <= case.lead[0]]
        }

    def _track_truth(
        self,
        truth: FrameHistory,
        histories: dict[str, FrameHistory],
        case: CaseIndex,
        geometry: GridGeometry,
        step: int,
    ) -> ObservedCells | None:
        """Return the observed tracks up to `case`, or None if the truth lacks the initial time."""
        frames = self._load_frames(truth, case, geometry)
        if not frames[0].members:
            return None
        cells = {time: frame.members[0] for time, frame in frames.items() if 0 in frame.members}
        tracks = CellTracks.from_frames(cells, self.link_km, step)
        all_frames = [self._load_frames(history, case, geometry) for history in histories.values()]
        margin, interiors = round(self.margin_km / geometry.spacing), {}
        for time in (time for time in frames if time >= 0):
            gaps = np.zeros(math.prod(geometry.shape), bool)
            for source_frames in all_frames:
                if time in source_frames and (packed_gaps := source_frames[time].packed_gaps) is not None:
                    gaps |= np.unpackbits(packed_gaps, count=len(gaps)).view(bool)
            interiors[time] = find_interior(find_large_gaps(~gaps.reshape(geometry.shape)), margin, geometry)
        classes, is_scored = {}, tracks.classify_trends()
        for time, path in tracks.trace_paths(list(interiors), geometry.shape).items():
            classes[time] = is_scored = is_scored & ((path >= 0) & interiors[time][path])[:, None]
        return ObservedCells(tracks, interiors, classes)

    def _sum_member(
        self, observed: ObservedCells, forecast: CellTracks, time: int, geometry: GridGeometry, sample: Sample
    ) -> Array:
        """Return one member's sums as (region, sum), in the order of the components of `CellSums`."""
        truth = observed.tracks
        sources, initial_tracks = (truth, forecast), truth.tracks[0]
        truth_indices, forecast_indices = (source.find_cells(initial_tracks, time) for source in sources)
        in_truth, in_forecast = truth_indices >= 0, forecast_indices >= 0
        in_both, distances = in_truth & in_forecast, np.zeros(len(initial_tracks))
        distances[in_both] = geometry.compute_distances(
            truth.cells[time].centroids[truth_indices[in_both]],
            forecast.cells[time].centroids[forecast_indices[in_both]],
        )
        outcomes = [
            in_both,
            in_forecast & ~in_truth,
            in_truth & ~in_forecast,
            ~in_truth & ~in_forecast,
            distances,
        ]
        by_trend = np.hstack([outcome[:, None] * observed.classes[time] for outcome in outcomes])
        columns = [sum_by_region(sample.partition, truth.cells[0].anchors, by_trend)]

        every_cell = [np.ones(len(source.tracks[time]), bool) for source in sources]
        new_cells = [~np.isin(source.tracks[time], initial_tracks) for source in sources]
        initiations = [source.find_initiations(observed.interiors, time) for source in sources]
        for candidates, counted in ((every_cell, every_cell), (new_cells, initiations)):
            first, second = (
                np.where(is_candidate[:, None], source.cells[time].centroids, np.nan)
                for source, is_candidate in zip(sources, candidates, strict=True)
            )
            pairs = match_positions(first, second, self.match_km)
            for source, matched, is_counted in zip(sources, pairs[:2], counted, strict=True):
                anchors = source.cells[time].anchors
                is_matched = np.isin(np.arange(len(anchors)), matched)
                is_scored = is_counted & observed.interiors[time][anchors]
                counts = np.column_stack([is_matched, ~is_matched])[is_scored]
                columns.append(sum_by_region(sample.partition, anchors[is_scored], counts))
        return np.hstack(columns)

    def find_informative(self, sums: CellSums) -> Array:
        tracked = sums.both_survive + sums.forecast_survives + sums.observed_survives + sums.both_decay
        return tracked[..., 0] + sums.occurrence.sum(axis=-1) > 0


def _compute_csi(counts: Array) -> Array:
    return counts[..., 0] / (counts[..., 0] + counts[..., 1] + counts[..., 3])


register_fraction = partial(metric, TrackedCells, units="1", bounds=(0, 1), undefined=NO_CELL)


@register_fraction(better="higher", label="Cell CSI")
def cell_csi(sums: CellSums) -> Array:
    """The CSI of all cells at the lead time, which are matched one to one within `match_km`."""
    return _compute_csi(sums.occurrence)


@register_fraction(better="higher", label="Cell survival CSI")
def cell_survival_csi(sums: CellSums, *, cells: CellTrend = "all") -> Array:
    """Of the initial cells that survive in the forecast or the truth, the fraction that survive in both."""
    errors = sums.forecast_survives + sums.observed_survives
    return (sums.both_survive / (sums.both_survive + errors))[..., TREND_INDICES[cells]]


@metric(TrackedCells, better=1, units="1", label="Cell survival bias", undefined=NO_CELL)
def cell_survival_bias(sums: CellSums, *, cells: CellTrend = "all") -> Array:
    """The number of initial cells that survive in the forecast over the number that survive in the truth."""
    ratios = (sums.both_survive + sums.forecast_survives) / (sums.both_survive + sums.observed_survives)
    return ratios[..., TREND_INDICES[cells]]


@register_fraction(better="higher", label="Cell decay CSI")
def cell_decay_csi(sums: CellSums, *, cells: CellTrend = "all") -> Array:
    """Of the initial cells that have ended in the forecast or the truth, the fraction that have in both."""
    errors = sums.forecast_survives + sums.observed_survives
    return (sums.both_decay / (sums.both_decay + errors))[..., TREND_INDICES[cells]]


@metric(TrackedCells, better="lower", units="km", label="Cell position error", undefined=NO_CELL)
def cell_position_error(sums: CellSums, *, cells: CellTrend = "all") -> Array:
    """The mean distance between the forecast and observed centroids of initial cells that survive in both."""
    return (sums.position_error / sums.both_survive)[..., TREND_INDICES[cells]]


@register_fraction(better="higher", label="Cell initiation CSI")
def cell_initiation_csi(sums: CellSums) -> Array:
    """The CSI of the cells that formed after the initial time, matched one to one within `match_km`."""
    return _compute_csi(sums.initiation)


@register_fraction(better="higher", label="Cell initiation POD")
def cell_initiation_pod(sums: CellSums) -> Array:
    """The fraction of the new observed cells that match a new forecast cell."""
    return sums.initiation[..., 0] / sums.initiation[..., :2].sum(axis=-1)


@register_fraction(better="lower", label="Cell initiation FAR")
def cell_initiation_far(sums: CellSums) -> Array:
    """The fraction of the new forecast cells that match no new observed cell."""
    return sums.initiation[..., 3] / sums.initiation[..., 2:].sum(axis=-1)
