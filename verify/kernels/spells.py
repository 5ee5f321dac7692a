"""The kernel that follows spells of consecutive days with an event."""

import numpy as np

from verify.kernels.jit import compile_kernel
from verify.kernels.validity import MAX_VALID_MAGNITUDE


@compile_kernel
def extend_spells(
    values: np.ndarray,
    rows: np.ndarray,
    thresholds: np.ndarray,
    minima: np.ndarray,
    below: bool,
    day: int,
    min_days: int,
    case_indices: np.ndarray,
    spells: np.ndarray,
) -> None:
    """Update `spells` with the values of `day`, and keep the first spell that lasts at least `min_days`.

    `spells` is (3, case, member, point): the duration, the onset and the peak beyond the threshold. A missing
    value or threshold makes the duration NaN. `rows`, `thresholds` and `minima` (the least values that reach
    the thresholds) have one entry for each of `case_indices`.
    """
    for index, case in enumerate(case_indices):
        for member in range(spells.shape[2]):
            duration, onset, peak = spells[0, case, member], spells[1, case, member], spells[2, case, member]
            if rows[index, member] < 0:
                duration[:] = np.nan
                continue
            field = values[rows[index, member]]
            for p in range(len(field)):
                excess = thresholds[index, p] - field[p] if below else field[p] - thresholds[index, p]
                if not abs(excess) < MAX_VALID_MAGNITUDE:
                    duration[p] = np.nan
                elif (field[p] >= minima[index, p]) != below:
                    if duration[p] > 0 and onset[p] + duration[p] == day:
                        duration[p], peak[p] = duration[p] + 1, max(peak[p], excess)
                    elif duration[p] < min_days:
                        duration[p], onset[p], peak[p] = 1, day, excess
