from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls

from cytowas.numerics.constrained import solve_nonnegative


def best_on_simplex(x, y):
    """Try every support."""
    best = np.inf
    for size in range(1, x.shape[1] + 1):
        for support in combinations(range(x.shape[1]), size):
            last, rest = x[:, support[-1]], x[:, support[:-1]]
            weights = np.linalg.lstsq(rest - last[:, None], y - last)[0]
            if (weights >= 0).all() and weights.sum() <= 1:
                best = min(best, np.linalg.norm(y - last - (rest - last[:, None]) @ weights))
    return best


@given(st.integers(0, 10**6), st.integers(1, 6), st.sampled_from(["free", "at_most_one", "one"]), st.booleans())
def test_solution_is_feasible_and_optimal_from_any_start(seed, k, total, duplicate):
    rng = np.random.default_rng(seed)
    x = rng.random((12, k))
    x[:, -1] = x[:, 0] if duplicate else x[:, -1]
    y = x @ rng.normal(0.3, 0.5, k) + rng.normal(0, 0.1, 12)
    with_slack = np.column_stack([x, np.zeros(12)])
    best = nnls(x, y)[1] if total == "free" else best_on_simplex(x if total == "one" else with_slack, y)
    for start in (None, np.zeros(k), rng.random(k) * (rng.random(k) < 0.5)):
        weights = solve_nonnegative((x.T @ x)[None], (y @ x)[None], total, start)[0]
        assert (weights >= 0).all()
        assert total == "free" or weights.sum() <= 1 + 1e-12
        assert total != "one" or weights.sum() == pytest.approx(1)
        assert np.linalg.norm(y - x @ weights) == pytest.approx(best, abs=1e-9)


@pytest.mark.parametrize("total", ["free", "at_most_one", "one"])
def test_plain_python_and_the_compiled_solver_agree_exactly(total, monkeypatch):
    rng = np.random.default_rng(0)
    x, y = rng.random((12, 5)), rng.random((30, 12))
    found = []
    for limit in (np.inf, 0):
        monkeypatch.setattr("cytowas.numerics.constrained._INTERPRETED_ENTRIES", limit)
        found.append(solve_nonnegative((x.T @ x)[None], y @ x, total))
    np.testing.assert_array_equal(*found)
