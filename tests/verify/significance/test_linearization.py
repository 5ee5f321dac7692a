import numpy as np
import pytest

from verify.metrics.base import Sums
from verify.significance.estimates import SampleSums, ScoreEstimate

SQUARED, WEIGHT = np.array([[1.0], [9.0], [2.0]]), np.array([[1.0], [1.0], [2.0]])
EXPECTED = ((SQUARED - 3 * WEIGHT) / (2 * 3**0.5 * 4)).T


def compute_contributions(compute, **sums):
    return ScoreEstimate(SampleSums.from_sums(Sums(**sums)), compute, "lower").linearization.contributions


def test_contributions_follow_the_derivative():
    actual = compute_contributions(lambda s: np.sqrt(s.squared / s.weight), squared=SQUARED, weight=WEIGHT)
    assert actual == pytest.approx(EXPECTED, rel=1e-3)


def test_sums_with_an_extra_axis_are_linearized():
    actual = compute_contributions(
        lambda s: np.sqrt(s.both[..., 0] / s.both[..., 1]), both=np.dstack([SQUARED, WEIGHT])
    )
    assert actual == pytest.approx(EXPECTED, rel=1e-3)


def test_a_large_offset_does_not_affect_the_contributions_to_a_standard_deviation():
    x = 300 + np.random.default_rng(0).standard_normal((50, 1))

    def compute_deviation(s):
        with np.errstate(invalid="ignore"):
            return np.sqrt(s.squares / s.count - (s.total / s.count) ** 2)

    actual = compute_contributions(compute_deviation, total=x, squares=x**2, count=np.ones_like(x))
    assert actual == pytest.approx((((x - x.mean()) ** 2 - x.var()) / (2 * 50 * x.std())).T, abs=1e-6)
