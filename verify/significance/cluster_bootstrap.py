"""The cluster bootstrap: whole days or weather events are drawn with replacement."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from verify.significance.circular_bootstrap import draw_circular_blocks
from verify.significance.draws import DrawGroup, generate_draw_counts
from verify.significance.estimates import MIN_TIMES
from verify.significance.resampling import ResamplingTest


def assign_cluster_labels(inits: np.ndarray, informative: np.ndarray, cluster_type: str) -> np.ndarray:
    """Return the cluster index of each initial time, for the `cluster_type` "day" or "event".

    An event ends at a gap in the initial times, or at a time that is not informative, such as a dry one.
    """
    if cluster_type == "day":
        return np.unique(inits.astype("M8[D]"), return_inverse=True)[1]
    steps = np.diff(inits).astype(float)
    is_start = informative & np.r_[True, ~informative[:-1] | (steps > 1.5 * np.median(steps))]
    return np.maximum(np.cumsum(is_start) - 1, 0)


class ClusterBootstrap(ResamplingTest):
    untested_reason = f"fewer than {MIN_TIMES} clusters"

    @property
    def description(self) -> str:
        return f"cluster bootstrap by {self.settings.config.clusters}"

    def iter_draws(
        self, contributions: np.ndarray, used: np.ndarray, informative: np.ndarray, *, is_stepwise: bool
    ) -> Iterator[DrawGroup]:
        config, cells_by_masks = self.settings.config, defaultdict(list)
        for cell in np.flatnonzero(used.any(axis=1)):
            event_mask = informative[cell].tobytes() if config.clusters == "event" else None
            cells_by_masks[used[cell].tobytes(), event_mask].append(cell)
        for cells in cells_by_masks.values():
            times = used[cells[0]]
            labels = assign_cluster_labels(
                self.settings.inits[times], informative[cells[0], times], config.clusters
            )
            if (cluster_count := int(labels[-1]) + 1) >= MIN_TIMES:
                batches = generate_draw_counts(draw_circular_blocks, config.draws, cluster_count, 1)
                yield np.array(cells), [batch[:, labels] for batch in batches]
