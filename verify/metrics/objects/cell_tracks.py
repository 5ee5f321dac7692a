"""The cells of each frame of a `FrameHistory`, and their tracks from the observed frames onwards."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from verify.core.case_index import CaseIndex
from verify.core.frame_history import FrameHistory
from verify.metrics.objects.cell_detection import CellCriteria, detect_cells
from verify.metrics.objects.domain import find_anchor_points
from verify.metrics.objects.geometry import GridGeometry
from verify.metrics.objects.labelling import LabelledPoints
from verify.metrics.objects.linking import link_frames

# A block needs the frames before its own lead times too. The cache saves reading them again.
MAX_CACHED_FRAMES = 256


class FrameCells(NamedTuple):
    """The cells of one field."""

    centroids: np.ndarray  # (cell, 3), in km
    anchors: np.ndarray  # the flat index of the cell's point that is nearest to its centroid
    volumes: np.ndarray  # proportional to the rain rate times the area


class DetectedFrame(NamedTuple):
    members: dict[int, FrameCells]  # without the members that are missing
    packed_gaps: np.ndarray | None  # the bits of the points that any of those members lacks


_frame_cache: dict[tuple[object, ...], DetectedFrame] = {}
_cache_lock = threading.Lock()


def measure_cells(cells: LabelledPoints, dbz: np.ndarray, geometry: GridGeometry) -> FrameCells:
    positions, areas = geometry.locate_points(cells.points)
    centroids = cells.sum_values(positions * areas[:, None]) / cells.sum_values(areas)[:, None]
    return FrameCells(
        geometry.project_to_surface(centroids),
        find_anchor_points(cells, positions - centroids[cells.labels]),
        cells.sum_values(areas * 10 ** (dbz[cells.points] / 16)),
    )


def load_frame(
    history: FrameHistory, frame: CaseIndex, geometry: GridGeometry, criteria: CellCriteria
) -> DetectedFrame:
    """Return the cells of the single case `frame`. A frame that the source lacks has no members."""
    time = frame.valid_time[0] if history.is_observed else (frame.init[0], frame.lead[0])
    key = history.token, time, frame.level[0], geometry.spacing, criteria
    if (cached := _frame_cache.get(key)) is not None:
        return cached
    members, gaps = {}, np.zeros(geometry.shape, bool).ravel()
    if history.has_cases(frame)[0]:
        batch = history.read(frame)
        for member, row in enumerate(batch.get_rows_by_member()[0]):
            if row >= 0 and not np.isnan(dbz := history.convert_to_dbz(batch.values[row])).all():
                cells = detect_cells(dbz.reshape(geometry.shape), geometry, criteria)
                members[member] = measure_cells(cells, dbz, geometry)
                gaps |= np.isnan(dbz)
    detected = DetectedFrame(members, np.packbits(gaps) if gaps.any() else None)
    with _cache_lock:
        _frame_cache[key] = detected
        if len(_frame_cache) > MAX_CACHED_FRAMES:
            del _frame_cache[next(iter(_frame_cache))]
    return detected


@dataclass(frozen=True, eq=False)
class CellTracks:
    """Linked frames. Both dictionaries have the frame's time, in seconds from the initial time, as key."""

    cells: dict[int, FrameCells]
    tracks: dict[int, np.ndarray]  # the track of each cell

    @classmethod
    def from_frames(cls, cells: dict[int, FrameCells], max_distance: float, step: int) -> "CellTracks":
        """Link `cells`, which may deviate from their predicted positions by `max_distance` in each `step`."""
        positions, times = [frame.centroids for frame in cells.values()], np.array(list(cells)) / step
        tracks = link_frames(positions, max_distance, shared_motion=True, times=times)
        return cls(cells, dict(zip(cells, tracks, strict=True)))

    def find_cells(self, tracks: np.ndarray, time: int) -> np.ndarray:
        """Return the index at `time` of the cell of each of `tracks`, or −1 where it has none."""
        indices = np.full(max(tracks.max(initial=0), self.tracks[time].max(initial=0)) + 1, -1)
        indices[self.tracks[time]] = np.arange(len(self.tracks[time]))
        return indices[tracks]

    def classify_trends(self) -> np.ndarray:
        """Return (cell, 3) masks of the cells at the initial time: all, the growing and the decaying ones.

        A cell grows if it is new or its volume exceeds its mean in the earlier frames. Without an earlier
        frame, no cell has a trend.
        """
        volumes, earlier_times = self.cells[0].volumes, [time for time in self.cells if time < 0]
        changes = np.zeros(len(volumes))
        for time in earlier_times:
            indices = self.find_cells(self.tracks[0], time)
            changes[indices >= 0] += volumes[indices >= 0] - self.cells[time].volumes[indices[indices >= 0]]
        if earlier_times:
            changes[self.find_cells(self.tracks[0], earlier_times[-1]) < 0] = np.inf
        tolerance = 1e-9 * volumes
        return np.column_stack([np.ones(len(volumes), bool), changes > tolerance, changes < -tolerance])

    def trace_paths(self, times: Sequence[int], shape: tuple[int, ...]) -> dict[int, np.ndarray]:
        """Return the flat index at `times` of each cell of the initial time, or −1 outside the grid.

        After its track ends, a cell continues at the track's mean velocity. A track of one frame takes the
        median velocity of the others.
        """
        starts, positions = np.zeros((2, len(self.tracks[0]), 2))
        start_times, last_times = np.full((2, len(positions)), np.nan)
        paths = {}
        for time in sorted({*self.cells, *times}):
            if time in self.cells:
                indices = self.find_cells(self.tracks[0], time)
                is_alive = indices >= 0
                positions[is_alive] = np.transpose(
                    np.divmod(self.cells[time].anchors[indices[is_alive]], shape[1])
                )
                last_times[is_alive] = time
                is_first = is_alive & np.isnan(start_times)
                starts[is_first], start_times[is_first] = positions[is_first], time
            if time in times:
                durations = last_times - start_times
                velocities = (positions - starts) / np.maximum(durations, 1)[:, None]
                if (durations > 0).any():
                    velocities[durations == 0] = np.median(velocities[durations > 0], axis=0)
                expected = np.rint(positions + velocities * (time - last_times)[:, None]).astype(np.intp)
                is_inside = ((expected >= 0) & (expected < shape)).all(axis=1)
                paths[time] = np.where(is_inside, expected[:, 0] * shape[1] + expected[:, 1], -1)
        return paths

    def find_initiations(self, interiors: dict[int, np.ndarray], time: int) -> np.ndarray:
        """Return a mask of the cells at `time` whose tracks began in the interior after the initial time."""
        is_initiated = np.zeros(len(self.tracks[time]), bool)
        is_seen, was_interior = np.isin(self.tracks[time], self.tracks[0]), interiors[0]
        for earlier in (other for other in self.cells if 0 < other <= time):
            indices = self.find_cells(self.tracks[time], earlier)
            is_first = (indices >= 0) & ~is_seen
            anchors = self.cells[earlier].anchors[indices[is_first]]
            # A cell that appears where the previous frame had a gap may have existed before.
            is_initiated[is_first] = interiors[earlier][anchors] & was_interior[anchors]
            is_seen, was_interior = is_seen | is_first, interiors[earlier]
        return is_initiated
