"""Fits that know their noise: a covariance, read depths, and the intervals that follow."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import nnls

import cytowas
from cytowas.deconvolution.composition import estimate_composition
from cytowas.deconvolution.generalised import Generalised
from cytowas.deconvolution.intervals import from_misfit
from cytowas.matrix.blocks import BlockMatrix
from cytowas.numerics.constrained import solve_nonnegative


@pytest.mark.parametrize("gaps", [False, True])
def test_generalised_fit_equals_nnls_after_whitening(gaps):
    rng = np.random.default_rng(0)
    design, variance, factors = rng.random((40, 4)), rng.uniform(0.001, 0.01, 40), rng.normal(0, 0.1, (40, 3))
    rows = rng.dirichlet(np.full(4, 0.3), 10) @ design.T + rng.normal(0, 0.1, (10, 40))
    added = rng.uniform(0, 0.02, rows.shape) * gaps
    rows[rng.random(rows.shape) < 0.2 * gaps] = np.nan
    own = rng.normal(0, 0.1, (10, 2, 40))
    precision = ~np.isnan(rows) / (variance + added) if gaps else 1 / variance[None]
    sds = rng.uniform(0, 2, (len(precision), 3))
    fit = Generalised(design, precision, factors, own if gaps else None, sds).fit(np.nan_to_num(rows))
    for i, seen in enumerate(~np.isnan(rows)):
        scaled = factors * sds[i * gaps]
        covariance = np.diag(variance + added[i]) + scaled @ scaled.T + gaps * own[i].T @ own[i]
        covariance = covariance[np.ix_(seen, seen)]
        whiten = np.linalg.inv(np.linalg.cholesky(covariance))
        weights = nnls(whiten @ design[seen], whiten @ rows[i, seen])[0]
        np.testing.assert_allclose(fit.weights[i], weights, atol=1e-10)
        scaled = np.linalg.solve(covariance, (rows[i] - design @ weights)[seen])
        np.testing.assert_allclose(fit.residuals[i, seen], (variance + added[i])[seen] * scaled, atol=1e-10)
    assert (fit.weights == 0).any()


def sequenced(panel, n, mean_depth=10):
    """Simulated read counts of uneven depth, and the true fractions."""
    rng = np.random.default_rng(0)
    truth = rng.dirichlet(np.full(6, 2.0), n)
    levels = np.clip(panel.means.to_numpy() @ truth.T + rng.normal(0, 0.02, (len(panel.means), n)), 0, 1)
    depth = rng.poisson(rng.gamma(2, mean_depth / 2, levels.shape))
    names = panel.means.index, pd.Index([f"s{i}" for i in range(n)])
    betas = rng.binomial(depth, levels) / np.where(depth > 0, depth, np.nan)
    return BlockMatrix(*names, betas, depth=BlockMatrix(*names, depth)), truth


@pytest.mark.parametrize("method", ["auto", "houseman", "nnls", "rpc", "covariance"])
def test_weighting_by_depth_beats_unweighted_fits_at_ten_reads(method):
    panel = cytowas.load_panel("blood6-450k")
    if method == "covariance":
        panel, method = replace(panel, noise=pd.DataFrame({"variance": 0.02**2}, panel.means.index)), "auto"
    matrix, truth = sequenced(panel, 60)
    weighted, plain = (
        np.sqrt(np.mean((estimate_composition(m, panel, method).fractions.to_numpy() - truth) ** 2))
        for m in (matrix, replace(matrix, depth=None))
    )
    assert weighted < 0.9 * plain


@pytest.mark.parametrize("method", ["auto", "houseman", "rpc", "cbs"])
def test_very_deep_sequencing_is_fitted_like_an_array(method):
    panel = cytowas.load_panel("blood6-450k")
    matrix = sequenced(panel, 1, mean_depth=1e13)[0]
    weighted, plain = (estimate_composition(m, panel, method).fractions for m in (matrix, replace(matrix, depth=None)))
    pd.testing.assert_frame_equal(weighted, plain, rtol=0, atol=2e-3 if method == "cbs" else 1e-6)


def test_few_reads_widen_intervals_but_are_not_a_poor_fit():
    panel = cytowas.load_panel("blood6-450k")
    (shallow, truth), (deep, _) = sequenced(panel, 100, mean_depth=3), sequenced(panel, 100, mean_depth=100)
    found = estimate_composition(shallow, panel)
    assert not found.diagnostics["poor_fit"].any()
    assert (found.margins.mean() > 2 * estimate_composition(deep, panel).margins.mean()).all()
    assert 0.85 <= ((found.fractions - truth).abs() <= found.margins).mean(axis=None) <= 0.95


def test_margins_are_standard_errors_when_reads_explain_all_the_noise(monkeypatch):
    monkeypatch.setattr("cytowas.deconvolution.intervals._PURITY_SD", 0.0)
    means, rng = cytowas.load_panel("blood6-450k").means.to_numpy(), np.random.default_rng(0)
    truth = rng.dirichlet(np.full(6, 3.0), 300)
    betas = truth @ means.T + rng.normal(0, 0.03, (300, len(means)))
    fractions = solve_nonnegative((means.T @ means)[None], betas @ means, "one")
    margins = from_misfit(betas, fractions, means, np.array([[0.035**2]]), np.ones((1, 1))).half_widths
    assert 0.87 <= np.mean(np.abs(fractions - truth) < margins) <= 0.93


def test_intervals_do_not_follow_later_edits_of_the_callers_frame():
    means, rng = cytowas.load_panel("blood6-450k").means, np.random.default_rng(0)
    betas = means @ rng.dirichlet(np.ones(6), 4).T + rng.normal(0, 0.03, (len(means), 4))
    expected, result = cytowas.deconvolve(betas.copy()).intervals, cytowas.deconvolve(betas)
    betas.iloc[::2] = 0.5
    pd.testing.assert_frame_equal(result.intervals, expected)


def test_means_only_intervals_cover_cells_that_differ_from_the_panels(tmp_path):
    means, rng = cytowas.load_panel("blood6-450k").means, np.random.default_rng(0)
    truth = rng.dirichlet(np.full(6, 3.0), 300)
    # Each person's cells are a tenth of the way towards some other type, and differ at single markers too.
    apparent = 0.9 * truth + 0.1 * np.eye(6)[rng.integers(6, size=300)]
    betas = means @ apparent.T + rng.normal(0, 0.03, (len(means), 300))
    betas.iloc[5:, 0] = np.nan
    result = cytowas.deconvolve(betas)
    intervals = pd.read_csv(result.save(tmp_path, report=False) / "intervals.csv")
    assert list(intervals) == [
        "sample",
        "cell_type",
        "fraction",
        "lower",
        "upper",
        "detection_limit",
        "below_detection",
    ]
    assert intervals[["lower", "upper"]].iloc[:6].isna().all(axis=None)
    assert 0.8 <= pd.Series(truth.ravel()).between(intervals["lower"], intervals["upper"]).iloc[6:].mean() <= 0.95
    assert "misfit" in repr(result)
