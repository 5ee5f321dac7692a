"""The kernels of events, ranks and neighbourhoods, through their statistics, against plain NumPy."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from regions.grids import LatLonGrid, ProjectedGrid
from regions.partition import Partition
from verify.core.field_batch import FieldBatch
from verify.metrics.categorical import ContingencyTable
from verify.metrics.fractions import NeighborhoodFractions
from verify.metrics.multicategory import ConfusionMatrix
from verify.metrics.pooling import PooledDistances, TailDistances
from verify.metrics.probabilities import ProbabilityErrors, ProbabilityTable
from verify.metrics.ranks import RankHistogram
from verify.metrics.sample import CommonSample


@dataclass
class Problem:
    x: np.ndarray  # (member, y, x)
    y: np.ndarray
    regions: np.ndarray
    weights: np.ndarray

    @property
    def valid(self):
        return np.isfinite(self.x + self.y).all(axis=0)

    def compute_sums(self, *statistics, is_periodic=False):
        """Return the sums of the second of two cases, so that a kernel which confuses cases fails."""
        ny, nx = self.y.shape
        grid = ProjectedGrid(1000.0 * np.arange(ny), 1000.0 * np.arange(nx))
        grid = LatLonGrid(np.arange(ny) * 1.0, np.arange(nx) * 360 / nx) if is_periodic else grid
        masks = dict(zip("ab", self.regions.reshape(2, -1), strict=True))
        truth, forecast = (
            FieldBatch.from_array(np.stack([np.full_like(f, 9), f]).reshape(2, -1, ny * nx))
            for f in (self.y, self.x)
        )
        common = CommonSample.from_batches(
            truth, {"x": forecast}, grid, Partition.from_masks(masks, self.weights.ravel())
        )
        variant_sums = type(statistics[0]).compute_variant_sums(
            statistics, common.forecasts["x"], common.sample
        )
        return [sums.map_arrays(lambda values: values[1]) for sums in variant_sums]

    def compute_expected_sum(self, values):
        """Return the expected weighted sum of `values` (..., y, x) by region, as (region, ...)."""
        expected = np.einsum("...yx,ryx->r...", np.where(self.valid, values, 0), self.regions * self.weights)
        return pytest.approx(expected, rel=1e-11, abs=1e-10)


@st.composite
def draw_problem(draw):
    """Draw precipitation with ties, dry rows and missing values, under two overlapping regions."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    members = draw(st.sampled_from([1, 2, 3, 5, 20, 33, 70]))
    shape = draw(st.sampled_from([(5, 5), (6, 37), (19, 8), (41, 53)]))
    fields = np.round(rng.gamma(0.5, 4, (members + 1, *shape))).astype(draw(st.sampled_from(["f4", "f8"])))
    fields[:, rng.random(shape[0]) < draw(st.sampled_from([0, 0.8]))] = 0
    fields[rng.random(fields.shape) < draw(st.sampled_from([0, 0.1])) / members] = np.nan
    regions = rng.random((2, *shape)) < np.array([0.5, draw(st.sampled_from([0.9, 1]))])[:, None, None]
    return Problem(fields[1:], fields[0], regions, rng.random(shape))


def sum_neighborhoods(field, size, is_periodic):
    """Return the sum over the neighbourhood of each point of the last two axes."""
    rows, columns = (np.abs(np.arange(n)[:, None] - np.arange(n)) for n in field.shape[-2:])
    columns = np.minimum(columns, len(columns) - columns) if is_periodic else columns
    return (rows <= size // 2) @ field.astype(float) @ (columns <= size // 2)


@pytest.mark.slow
@given(draw_problem(), st.sampled_from([(1, 3), (5,), (3, 17, 65), (5, 301)]), st.booleans(), st.booleans())
def test_fractions(problem, windows, is_periodic, below):
    is_periodic &= max(windows) <= problem.y.shape[1]
    statistics = [NeighborhoodFractions(threshold, n, below=below) for threshold in (1, 6) for n in windows]
    for statistic, sums in zip(
        statistics, problem.compute_sums(*statistics, is_periodic=is_periodic), strict=True
    ):
        valid_counts = sum_neighborhoods(problem.valid, statistic.window, is_periodic).clip(1)
        f, o = (
            sum_neighborhoods(
                ((z >= statistic.threshold) != below) & problem.valid, statistic.window, is_periodic
            )
            / valid_counts
            for z in (problem.x, problem.y)
        )
        assert sums.error == problem.compute_expected_sum(((f - o) ** 2).mean(axis=0))
        assert sums.reference == problem.compute_expected_sum((f**2 + o**2).mean(axis=0))


@pytest.mark.parametrize(("members", "window"), [(1, 255), (1, 257), (15, 129), (16, 129)])
def test_counts_do_not_overflow_when_every_point_is_an_event(members, window):
    ones = np.ones((260, 260), "f4")
    problem = Problem(np.stack([ones] * members), 0 * ones, np.ones((2, 260, 260), bool), ones)
    assert problem.compute_sums(NeighborhoodFractions(1, window))[0].error == problem.compute_expected_sum(1)


@given(draw_problem(), st.sampled_from(["members", "mean", 0.3, 1.0]), st.booleans())
def test_contingency_rules(problem, rule, below):
    x = problem.x.mean(axis=0, keepdims=True, dtype=float) if rule == "mean" else problem.x
    event_fraction, observed = ((x >= 2) != below).mean(axis=0), (problem.y >= 2) != below
    forecast = event_fraction if isinstance(rule, str) else event_fraction >= rule
    (sums,) = problem.compute_sums(ContingencyTable(2, rule, below=below))
    assert sums.hits == problem.compute_expected_sum(forecast * observed)
    assert sums.correct_negatives == problem.compute_expected_sum((1 - forecast) * ~observed)


@given(draw_problem())
def test_confusion_matrix(problem):
    f, o = (np.digitize(z, [1, 4]) for z in (problem.x, problem.y))
    expected = [[(f == i).mean(axis=0) * (o == j) for j in range(3)] for i in range(3)]
    assert problem.compute_sums(ConfusionMatrix((1, 4)))[0].matrix == problem.compute_expected_sum(expected)


@given(draw_problem())
def test_probabilities(problem):
    size, event_counts, observed = len(problem.x), (problem.x >= 2).sum(axis=0), problem.y >= 2
    classes, p = np.equal.outer(np.arange(size + 1), event_counts), event_counts / size
    (table,), (errors,) = (
        problem.compute_sums(ProbabilityTable(2)),
        problem.compute_sums(ProbabilityErrors(2)),
    )
    assert table.events == problem.compute_expected_sum(classes & observed)
    assert table.non_events == problem.compute_expected_sum(classes & ~observed)
    assert table.probability == problem.compute_expected_sum(classes * p)
    assert errors.squared == problem.compute_expected_sum((p - observed) ** 2)
    assert errors.sampling == problem.compute_expected_sum(p * (1 - p) / max(size - 1, 1))


@pytest.mark.slow
@given(draw_problem())
def test_ranks(problem):
    below, tied = (problem.x < problem.y).sum(axis=0), (problem.x == problem.y).sum(axis=0)
    expected = [((below <= k) & (k <= below + tied)) / (tied + 1) for k in range(len(problem.x) + 1)]
    assert problem.compute_sums(RankHistogram())[0].ranks == problem.compute_expected_sum(expected)


def compute_ecdf_crps(x, y):
    x, y = x.astype(float), y.astype(float)
    return abs(x - y).mean(axis=0) - np.mean([abs(x - member).mean(axis=0) for member in x], axis=0) / 2


@pytest.mark.slow
@given(draw_problem(), st.sampled_from([1, 2, 4, 5]), st.sampled_from(["mean", "max"]))
def test_pooled_distances(problem, size, pooling):
    def extract_windows(z):
        stride = math.ceil(size / 4)
        return sliding_window_view(z.astype(float), (size, size), (-2, -1))[..., ::stride, ::stride, :, :]

    x, y = (getattr(np, pooling)(extract_windows(z), axis=(-2, -1)) for z in (problem.x, problem.y))
    regions = extract_windows(problem.regions)[..., size // 2, size // 2]
    pooled = Problem(x, y, regions, extract_windows(problem.weights).mean(axis=(-2, -1)))
    (sums,) = problem.compute_sums(PooledDistances(size, pooling))
    assert sums.weight == pooled.compute_expected_sum(1)
    assert sums.distance - sums.ecdf == pooled.compute_expected_sum(compute_ecdf_crps(x, y))


def test_skipping_zero_tiles_does_not_change_the_crps():
    fields = np.zeros((4, 8, 256), "f4")
    fields[0, 1, 255] = fields[1, 3, 1] = fields[3, 5, 255] = fields[2:, 6, 0] = 2
    problem = Problem(fields[1:], fields[0], np.ones((2, 8, 256), bool), np.ones((8, 256)))
    (sums,) = problem.compute_sums(PooledDistances(1))
    assert sums.distance - sums.ecdf == problem.compute_expected_sum(compute_ecdf_crps(problem.x, problem.y))


@given(draw_problem(), st.sampled_from([(2, False, None), (2, True, None), (2, False, 5), (5, True, 2)]))
def test_tail_distances(problem, settings):
    threshold, below, until = settings
    x, y = (z.clip(*((until, threshold) if below else (threshold, until))) for z in (problem.x, problem.y))
    (sums,) = problem.compute_sums(TailDistances(*settings))
    assert sums.distance - sums.ecdf == problem.compute_expected_sum(compute_ecdf_crps(x, y))
