"""The kernel for the wind direction error."""

import numpy as np

from verify.kernels.jit import compile_kernel


@compile_kernel
def sum_direction_errors(
    forecast_u: np.ndarray,
    forecast_v: np.ndarray,
    truth_u: np.ndarray,
    truth_v: np.ndarray,
    min_speed: float,
    valid: np.ndarray,
    masks: np.ndarray,
    weights: np.ndarray,
    runs: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add Σw and Σw·|direction error| in degrees to `out`, over points with a true speed ≥ `min_speed`."""
    for case in range(len(masks)):
        mask = valid[masks[case]]
        for run in range(len(runs)):
            weight = angle_sum = 0.0
            for p in range(runs[run, 0], runs[run, 1]):
                fu, fv = np.float64(forecast_u[case, p]), np.float64(forecast_v[case, p])
                u, v = np.float64(truth_u[case, p]), np.float64(truth_v[case, p])
                speed_squared = u * u + v * v
                if mask[p] and speed_squared > 0 and speed_squared >= min_speed**2:
                    # A calm forecast has no direction, and gets the mean error of a random one.
                    is_calm = fu == 0 and fv == 0
                    angle = np.pi / 2 if is_calm else np.arctan2(abs(fu * v - fv * u), fu * u + fv * v)
                    weight += weights[p]
                    angle_sum += weights[p] * np.rad2deg(angle)
            out[case, runs[run, 2], 0] += weight
            out[case, runs[run, 2], 1] += angle_sum
