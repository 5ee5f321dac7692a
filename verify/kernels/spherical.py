"""The kernel that reduces spherical harmonic coefficients to power by degree."""

import numpy as np

from verify.kernels.jit import compile_kernel


@compile_kernel
def add_degree_power(coefficients: np.ndarray, power: np.ndarray) -> None:
    """Add Σₘ|c|² / 4π to the (component, degree) array `power`. Each order m > 0 also stands for −m."""
    degree_count = power.shape[1]
    for component in range(len(power)):
        start = 0
        for order in range(degree_count):
            factor = (2.0 if order else 1.0) / (4 * np.pi)
            values, totals = coefficients[component, start:], power[component, order:]
            for index in range(degree_count - order):
                real, imaginary = np.float64(values[index].real), np.float64(values[index].imag)
                totals[index] += factor * (real * real + imaginary * imaginary)
            start += degree_count - order
