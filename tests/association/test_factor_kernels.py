import numpy as np
import pytest
from scipy import optimize, stats

from cytowas.association.corrections.reffree_cellmix.unit_box import solve_in_unit_box
from cytowas.association.corrections.sva.local_fdr import local_fdr
from cytowas.association.published_factors.shuffling import shuffle_rows
from cytowas.evaluation.pseudo_exposure import draw_pseudo_exposure
from cytowas.numerics.eigen import leading_vectors


@pytest.mark.parametrize("size", [30, 420])
def test_leading_vectors_are_the_singular_vectors(size):
    rows = np.random.default_rng(0).normal(size=(500, size))
    cosines = np.linalg.svd(rows, full_matrices=False)[2][:4] @ leading_vectors(rows.T @ rows, 4)
    np.testing.assert_allclose(np.abs(cosines), np.eye(4), atol=1e-8)


def test_local_fdr_recovers_a_known_mixture():
    rng = np.random.default_rng(0)
    z = rng.normal(np.where(np.arange(50_000) < 10_000, -3.0, 0.0))
    truth = 0.8 * stats.norm.pdf(z) / (0.8 * stats.norm.pdf(z) + 0.2 * stats.norm.pdf(z, -3))
    assert np.abs(local_fdr(stats.chi2.isf(stats.norm.cdf(z), 2) / 2, 2, 10**7) - truth).mean() < 0.03


@pytest.mark.parametrize("n_null", [0, 20])
def test_local_fdr_stays_finite_when_most_p_values_are_clipped(n_null):
    rates = local_fdr(np.r_[np.full(200, 1e4), np.linspace(0.001, 2, n_null)], 1, 50)
    assert rates[:200].max() < 1e-6
    assert np.isfinite(rates).all()


def test_shuffles_are_uniform_and_leave_gaps_in_place():
    rows = np.tile(np.array([1, 2, np.nan, 3, 4], np.float32), (24_000, 1))
    out = np.empty_like(rows)
    shuffle_rows(rows, np.random.default_rng(0).integers(2**64, size=len(rows), dtype=np.uint64), out)
    orders, counts = np.unique(out, axis=0, return_counts=True)
    assert (orders[:, 2] == 0).all()
    assert (np.sort(orders) == np.arange(5)).all()
    assert len(orders) == 24
    assert stats.chisquare(counts).pvalue > 0.01


def test_unit_box_equals_bounded_least_squares():
    rng = np.random.default_rng(0)
    design = rng.dirichlet(np.ones(5), 30)
    rows = rng.normal(0.5, 0.7, (100, 5)) @ design.T
    ours = solve_in_unit_box(design.T @ design, rows @ design, np.zeros((100, 5)))
    np.testing.assert_allclose(ours, [optimize.lsq_linear(design, y, (0, 1), "bvls").x for y in rows], atol=1e-7)


def test_unit_box_keeps_a_weight_that_nothing_determines():
    weights = solve_in_unit_box(np.diag([2.0, 0.0]), np.array([[1.0, 0.0], [3.0, 0.0]]), np.full((2, 2), 0.3))
    np.testing.assert_allclose(weights, [[0.5, 0.3], [1.0, 0.3]], atol=1e-8)


@pytest.mark.parametrize("shape", [lambda z: z, lambda z: z > 0, lambda z: z > 1.5, lambda z: np.exp(z / 2)])
def test_pseudo_exposures_keep_the_values_and_the_link_and_nothing_else(shape):
    rng = np.random.default_rng(0)
    known = np.column_stack([np.ones(300), rng.normal(size=(300, 5))])
    exposure, basis = shape(0.6 * known[:, 1] + rng.normal(size=300)) * 1.0, np.linalg.qr(known)[0]
    drawn = np.array([draw_pseudo_exposure(exposure, basis, rng) for _ in range(10)])
    assert (np.sort(drawn) == np.sort(exposure)).all()
    # A plain permutation misses each coordinate by about one SD of the exposure.
    assert np.abs((drawn - exposure) @ basis).mean() < 0.25 * exposure.std()
    residuals = np.vstack([exposure, drawn]) @ (np.eye(300) - basis @ basis.T)
    assert abs(np.corrcoef(residuals)[0, 1:].mean()) < 0.1
