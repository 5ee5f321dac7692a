"""The largest single errors at stations, which a map tile stores beside its sums."""

from collections import defaultdict

import numpy as np

from verify.store.tile_layout import LARGEST_ERROR_COLUMNS, LARGEST_ERROR_COUNT


class LargestErrors:
    """Collects the LARGEST_ERROR_COUNT largest absolute errors of each level and system of one tile."""

    def __init__(self) -> None:
        self._rows: dict[tuple[int, int], np.ndarray] = defaultdict(
            lambda: np.zeros((0, len(LARGEST_ERROR_COLUMNS)))
        )

    def add_case(
        self, level: int, system: int, init: np.datetime64, errors: np.ndarray, truth: np.ndarray
    ) -> None:
        """Add the `errors` at each point, which are 0 outside the sample. Of ties, the first is kept."""
        rows = self._rows[level, system]
        smallest = abs(rows[-1, -1]) if len(rows) == LARGEST_ERROR_COUNT else 0
        if len(points := np.flatnonzero(np.abs(errors) > smallest)):
            labels = np.tile([level, system, init.astype(np.int64)], (len(points), 1))
            rows = np.vstack([rows, np.column_stack([labels, points, truth[points], errors[points]])])
            self._rows[level, system] = rows[
                np.argsort(-np.abs(rows[:, -1]), kind="stable")[:LARGEST_ERROR_COUNT]
            ]

    def discard_level(self, level: int) -> None:
        for key in [key for key in self._rows if key[0] == level]:
            del self._rows[key]

    def to_array(self) -> np.ndarray:
        """Return one row of LARGEST_ERROR_COLUMNS for each error."""
        return np.vstack([np.zeros((0, len(LARGEST_ERROR_COLUMNS))), *self._rows.values()])
