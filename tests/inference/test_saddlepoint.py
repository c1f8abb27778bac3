import numpy as np
import pytest
from scipy.special import comb

from cytowas.inference.saddlepoint import PermutationTest

N = 60
EXPOSURES = {
    "balanced": lambda rng: np.arange(N) % 2.0,
    "rare": lambda rng: (np.arange(N) < 5) * 1.0,
    "skewed": lambda rng: rng.lognormal(size=N),
}


@pytest.mark.parametrize("exposure", EXPOSURES)
@pytest.mark.parametrize("tails", [3, 1000])
def test_tail_matches_actual_shuffling(exposure, tails):
    rng = np.random.default_rng(0)
    x, residuals = EXPOSURES[exposure](rng), rng.standard_t(tails, N)
    x, residuals = x - x.mean(), residuals - residuals.mean()
    levels = np.array([0.03, 3e-3, 3e-4])
    shuffled = np.abs(rng.permuted(np.tile(x, (200_000, 1)), axis=1) @ residuals)
    p = PermutationTest(x).saddlepoint(np.tile(residuals, (3, 1)), np.quantile(shuffled, 1 - levels), np.zeros(3))
    np.testing.assert_allclose(p, levels, rtol=0.35)


def test_perfect_separation_is_no_more_significant_than_its_one_arrangement():
    x = (np.arange(N) < 4) - 4 / N
    p = PermutationTest(x).saddlepoint(x[None], np.array([x @ x]), np.zeros(1))
    assert 0.3 < p[0] * comb(N, 4) < 10
