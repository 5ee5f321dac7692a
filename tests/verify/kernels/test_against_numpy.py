"""The kernels of errors, ensembles and spectra, through their statistics, against plain NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from regions.grids import PointGrid, ProjectedGrid
from regions.partition import Partition
from verify.core.field_batch import FieldBatch
from verify.kernels.ensemble import (
    build_sorting_network,
    compute_crps_terms,
    compute_member_moments,
    compute_quantile_losses,
)
from verify.metrics.categorical import ContingencyTable
from verify.metrics.continuous import PointErrors
from verify.metrics.ensemble import MemberDistances, MemberVariance
from verify.metrics.sample import CommonSample
from verify.metrics.spectra import RadialSpectrum


@st.composite
def draw_problem(draw):
    """Draw members and a truth with ties, missing values and odd sizes, under overlapping regions."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    member_count = draw(st.sampled_from([1, 2, 3, 7, 20, 51]))
    point_count = draw(st.sampled_from([1, 5, 255, 257, 1031]))
    dtype = draw(st.sampled_from(["f4", "f8", "u1", "i2"]))
    fields = np.round(
        rng.gamma(1, 3, (2, member_count + 1, point_count)), draw(st.sampled_from([0, 3]))
    ).astype(dtype)
    if dtype[0] == "f":
        fields[rng.random(fields.shape) < draw(st.sampled_from([0, 0.2])) / member_count] = np.nan
        fields[:, :, 0] = 1  # no member is entirely missing
    return fields[:, 1:], fields[:, :1], rng.random((3, point_count)) < 0.6, rng.random(point_count)


def compute_problem_sums(statistic, problem):
    """Return the statistic's sums, the fields in float64, and a function for the expected weighted sum."""
    x, y, masks, weights = problem
    partition = Partition.from_masks(dict(zip("abc", masks, strict=True)), weights)
    common = CommonSample.from_batches(
        FieldBatch.from_array(y), {"x": FieldBatch.from_array(x)}, PointGrid((len(weights),)), partition
    )
    x, y = x.astype(float), y.astype(float)
    valid = np.isfinite(x + y).all(axis=1)

    def compute_expected_sum(values):
        return pytest.approx(np.where(valid, values, 0) @ (masks * weights).T, rel=1e-11, abs=1e-10)

    return statistic.compute_sums(common.forecasts["x"], common.sample), x, y, compute_expected_sum


@given(draw_problem())
def test_errors(problem):
    sums, x, y, compute_expected_sum = compute_problem_sums(PointErrors(), problem)
    error = x.mean(axis=1) - y[:, 0]
    assert sums.weight == compute_expected_sum(1)
    assert sums.signed == compute_expected_sum(error)
    assert sums.absolute == compute_expected_sum(abs(error))
    assert sums.squared == compute_expected_sum(error**2)


@given(draw_problem())
def test_crps_terms(problem):
    sums, x, y, compute_expected_sum = compute_problem_sums(MemberDistances(), problem)
    size = x.shape[1]
    pairs = abs(x[:, :, None] - x[:, None]).sum(axis=(1, 2))
    assert sums.distance == compute_expected_sum(abs(x - y).mean(axis=1))
    assert sums.ecdf == compute_expected_sum(pairs / (2 * size**2))
    assert sums.fair == compute_expected_sum(pairs / (2 * size * max(size - 1, 1)))


@given(draw_problem())
def test_variance(problem):
    sums, x, _, compute_expected_sum = compute_problem_sums(MemberVariance(), problem)
    assert sums.variance == compute_expected_sum(x.var(axis=1, ddof=1) if x.shape[1] > 1 else 0)
    assert sums.weight == compute_expected_sum(x.shape[1] > 1)


@given(draw_problem(), st.sampled_from([0, 1, 4]))
def test_contingency_table(problem, threshold):
    sums, x, y, compute_expected_sum = compute_problem_sums(ContingencyTable(threshold), problem)
    forecast, observed = x >= threshold, y >= threshold
    assert sums.hits == compute_expected_sum((forecast & observed).mean(axis=1))
    assert sums.false_alarms == compute_expected_sum((forecast & ~observed).mean(axis=1))
    assert sums.misses == compute_expected_sum((~forecast & observed).mean(axis=1))
    assert sums.correct_negatives == compute_expected_sum((~forecast & ~observed).mean(axis=1))


@given(st.integers(4, 21), st.integers(4, 21), st.sampled_from([1.0, 2.5]), st.integers(1, 3))
def test_radial_spectrum(ny, nx, dy, member_count):
    rng = np.random.default_rng([ny, nx])
    x, y = rng.standard_normal((member_count, ny, nx)), rng.standard_normal((ny, nx))
    grid = ProjectedGrid(1000 * dy * np.arange(ny), 1000.0 * np.arange(nx))
    partition = Partition.from_masks({"all": np.ones(ny * nx, bool)}, grid.compute_area_weights())
    common = CommonSample.from_batches(
        FieldBatch.from_array(y.reshape(1, 1, -1)),
        {"x": FieldBatch.from_array(x.reshape(1, member_count, -1))},
        grid,
        partition,
    )

    taper = np.outer(np.hanning(ny + 1)[:-1], np.hanning(nx + 1)[:-1])
    tapered = (x - x.mean(axis=(1, 2), keepdims=True)) * taper
    power = (abs(np.fft.fft2(tapered)) ** 2).mean(axis=0) * dy / (taper**2).sum()
    longest = max(ny * dy, nx)
    ring = np.floor(longest * np.hypot(np.fft.fftfreq(ny, dy)[:, None], np.fft.fftfreq(nx)) + 0.5 + 1e-9)
    expected = [power[ring == k].mean() for k in range(1, 99) if k / longest < 0.5 / dy - 1e-9]
    assert RadialSpectrum().compute_sums(common.forecasts["x"], common.sample).forecast[
        0, 0
    ] == pytest.approx(expected)


@pytest.mark.parametrize("size", [*range(1, 20), 50, 51, 100])
def test_network_sorts(size):
    tile = np.random.default_rng(size).integers(0, 9, (size, 300))
    expected = np.sort(tile, axis=0)
    for low, high in build_sorting_network(size):
        tile[low], tile[high] = np.minimum(tile[low], tile[high]), np.maximum(tile[low], tile[high])
    assert (tile == expected).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [*range(1, 10), 50, 51])
def test_member_kernels_handle_both_signs_and_incomplete_groups(size, dtype):
    fields = np.random.default_rng(size).normal(0, 3, (size + 1, 300)).round(1).astype(dtype)
    x, y = fields[:-1].astype(np.float64), fields[-1]
    arrays = fields, np.array([[*range(size), -1]]), fields, np.array([[size]])
    distance, differences = compute_crps_terms(*arrays)
    np.testing.assert_allclose(distance[0], np.abs(x - y).sum(axis=0), atol=1e-10)
    np.testing.assert_allclose(differences[0], np.abs(x - x[:, None]).sum(axis=(0, 1)) / 2, atol=1e-10)
    excess = np.quantile(x, 0.9, axis=0) - y
    expected_losses = ((excess > 0) - 0.9) * excess
    np.testing.assert_allclose(compute_quantile_losses(*arrays, 0.9)[0], expected_losses, atol=1e-10)
    mean, variance = np.empty((2, 1, 300))
    compute_member_moments(*arrays[:2], mean, variance)
    np.testing.assert_allclose(mean[0], x.mean(axis=0), atol=1e-12)
    np.testing.assert_allclose(variance[0], x.var(axis=0, ddof=min(size - 1, 1)), atol=1e-12)
