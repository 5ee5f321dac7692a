import numpy as np
import pytest
from scipy.optimize import linprog, minimize
from scipy.signal import lfilter

from verify.studies.likelihood import compute_kernel_moments, one_sample, two_sample
from verify.studies.modes import compare_samples

METHODS = ("tilting", "likelihood")


@pytest.mark.parametrize(
    ("method", "weights", "divergence"),
    [
        ("likelihood", [0.637146, 0.225708, 0.137146], 0.210047),
        ("tilting", [0.616204, 0.267592, 0.116204], 0.197378),
    ],
)
def test_weights_match_the_authors_code_whatever_features_are_redundant(method, weights, divergence):
    for features in (lambda x: x, lambda x: np.column_stack([x, 1e6 + 3 * x, np.full(len(x), 0.1)])):
        fit = one_sample(features(np.arange(3.0)), features(np.full(7, 0.5)), method=method)
        np.testing.assert_allclose(fit.weights, weights, atol=1e-6)
        assert fit.divergence == pytest.approx(divergence, abs=1e-6)


def test_only_tilting_has_a_solution_on_the_boundary():
    fit = one_sample([0, 0, 1, 1], [0])
    np.testing.assert_allclose(fit.weights, [0.5, 0.5, 0, 0], atol=1e-9)
    assert fit.divergence == pytest.approx(np.log(2))
    assert one_sample([0, 0, 1, 1], [0], method="likelihood").status == "on the hull's boundary"


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("fit", [one_sample, two_sample])
def test_outside_the_hull_there_is_no_solution(fit, method):
    result = fit([0, 1, 2], [3], method=method)
    assert (result.status, result.divergence, result.weights) == ("outside hull", np.inf, None)


@pytest.mark.parametrize("method", METHODS)
def test_the_hull_is_that_of_linear_programming(method):
    rng, inside = np.random.default_rng(0), []
    for _ in range(60):
        truth, mean = rng.standard_normal((20, 4)), 0.7 * rng.standard_normal(4)
        inside.append(linprog(np.zeros(20), A_eq=np.vstack([truth.T, np.ones(20)]), b_eq=[*mean, 1]).success)
        assert (one_sample(truth, [mean], method=method).status == "solved") == inside[-1]
    assert 10 < sum(inside) < 50


@pytest.mark.parametrize("method", METHODS)
def test_two_samples_match_a_general_optimiser(method):
    truth, model, sizes = np.array([0.0, 1, 2]), np.array([0.5, 1.5, 2, 4]), np.repeat([3, 4], [3, 4])

    def divergence(w):
        return w @ np.log(sizes * w) if method == "tilting" else -np.sum(np.log(sizes * w) / sizes)

    equal = {"type": "eq", "fun": lambda w: [w[:3].sum() - 1, w[3:].sum() - 1, w[:3] @ truth - w[3:] @ model]}
    best = minimize(divergence, 1 / sizes, bounds=[(1e-6, 1)] * 7, constraints=equal, tol=1e-12)
    fit = two_sample(truth, model, method=method)
    np.testing.assert_allclose([*fit.weights, *fit.model_weights], best.x, atol=1e-5)
    assert fit.divergence == pytest.approx(best.fun)


def test_the_kernel_is_of_features_standardised_by_the_truth():
    truth = np.array([[0.0, 10], [2, 30]])
    assert compute_kernel_moments(np.array([[3.0, 30]]), truth[1:], truth).item() == pytest.approx(
        np.exp(3 / 2)
    )


def test_kernel_moments_see_a_lack_of_variety_that_means_do_not():
    rng = np.random.default_rng(0)
    truth, narrow = rng.standard_normal((400, 2)), 0.6 * rng.standard_normal((400, 2))
    assert compare_samples(truth, narrow, witnesses=0).p_value > 0.05
    modes = compare_samples(truth, narrow, witnesses=6)
    assert modes.p_value < 0.01
    assert np.isnan(modes.weights).sum() == 6


def test_alike_samples_are_seldom_told_apart_though_they_persist():
    series = lfilter([1], [1, -0.8], np.random.default_rng(0).standard_normal((100, 2, 120, 3)), axis=2)
    p_values = np.array([compare_samples(*pair).p_value for pair in series])
    assert compare_samples(series[0, 0], series[0, 0]).p_value == 1
    assert np.isfinite(p_values).all()
    assert np.sum(p_values < 0.05) <= 9
    assert np.isnan(compare_samples(*series[0, :, :40], block=5).p_value)
