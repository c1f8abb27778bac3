import numpy as np
import pytest

from cytowas.association.corrections.auto.factor_count import count_spikes
from cytowas.association.corrections.auto.slopes import estimate_slopes


@pytest.mark.parametrize("n_factors", [0, 3])
@pytest.mark.parametrize("neighbours", [1, 10])
def test_count_spikes_is_not_inflated_by_correlated_rows(n_factors, neighbours):
    counts = []
    for seed in range(9):
        rng = np.random.default_rng(seed)
        shared = np.repeat(rng.normal(size=(3000 // neighbours, 80)), neighbours, axis=0)
        rows = 0.8 * shared + 0.6 * rng.normal(size=(3000, 80))
        rows += 0.4 * rng.normal(size=(3000, n_factors)) @ rng.normal(size=(n_factors, 80))
        counts.append(count_spikes(np.linalg.eigvalsh(rows.T @ rows)[::-1], 3000, 25).n_factors)
    assert np.median(counts) == n_factors
    assert max(counts) <= n_factors + 2


SLOPES = np.array([0.6, -0.4])


def linked(seed, affected):
    rng = np.random.default_rng(seed)
    truth = rng.normal([3, 0], [1.5, 1], (5000, 2))
    coefficients = truth @ SLOPES + 5 * (rng.random(5000) < affected) + rng.normal(size=5000)
    return coefficients, truth + rng.normal(size=truth.shape)


def test_slope_survives_noisy_loadings_and_many_effects_of_one_sign():
    coefficients, loadings = linked(0, affected=0.3)
    least_squares = np.linalg.lstsq(loadings, coefficients)[0]
    assert np.abs(estimate_slopes(coefficients, loadings).estimate - SLOPES).max() < 0.05
    assert np.abs(least_squares - SLOPES).min() > 0.15


def test_slope_is_unbiased_and_knows_its_own_error():
    links = [estimate_slopes(*linked(seed, affected=0)) for seed in range(40)]
    z = np.array([(link.estimate - SLOPES) / np.sqrt(np.diag(link.sampling)) for link in links])
    np.testing.assert_allclose(z.mean(axis=0), 0, atol=0.5)
    np.testing.assert_allclose(z.std(axis=0), 1, atol=0.3)


def test_slope_does_not_magnify_rounding_errors_in_weak_factors():
    rng = np.random.default_rng(0)
    loadings = rng.normal(0, 1.12, (3000, 15))
    coefficients = rng.standard_t(5, 3000)
    first, second = (estimate_slopes(coefficients * (1 + error), loadings).estimate for error in (0, 1e-13))
    np.testing.assert_allclose(first, second, rtol=0, atol=1e-10)
