import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.api import OLS
from statsmodels.stats.multitest import multipletests

from cytowas.numerics.least_squares import fit_rows, orthonormalise
from cytowas.numerics.significance import benjamini_hochberg, inflation, two_sided_p


@given(st.integers(0, 10**6), st.sampled_from([0.0, 0.3]), st.sampled_from([1.0, 1e-5]), st.sampled_from("CF"))
def test_fit_rows_equals_statsmodels(seed, missing, spread, order):
    rng = np.random.default_rng(seed)
    design = np.column_stack([np.ones(30), rng.normal(50, 10, 30), rng.normal(size=30)])
    block = 0.9 + spread * rng.normal(size=(3, 30))
    block[rng.random(block.shape) < missing] = np.nan
    basis, triangle = orthonormalise(design)
    fits = fit_rows(np.asarray(block, order=order), basis)
    for i, row in enumerate(block):
        reference = OLS(row, design, missing="drop").fit()
        np.testing.assert_allclose(np.linalg.solve(triangle, fits.coordinates[i]), reference.params, atol=1e-8 * spread)
        assert fits.rss[i] == pytest.approx(reference.ssr, rel=1e-8, abs=0)
        assert fits.df[i] == reference.df_resid
        unscaled = reference.normalized_cov_params[-1, -1] ** 0.5
        assert 1 / (fits.last_pivot[i] * triangle[-1, -1]) == pytest.approx(unscaled)


def test_fit_rows_marks_constant_empty_and_inestimable_rows():
    group = np.arange(8) % 2
    block = np.array([np.full(8, 0.3), np.full(8, np.nan), np.where(group, np.nan, np.arange(8.0))])
    fits = fit_rows(block, orthonormalise(np.column_stack([np.ones(8), group]))[0])
    assert fits.rss.tolist() == [0, 0, pytest.approx(20)]
    assert fits.last_pivot.tolist() == [1, 0, 0]
    assert fits.df.tolist() == [6, 0, 3]


def test_benjamini_hochberg_equals_statsmodels_and_skips_missing():
    p = np.random.default_rng(0).random(200).round(2) ** 3
    fdr = benjamini_hochberg(np.r_[np.nan, p])
    assert np.isnan(fdr[0])
    np.testing.assert_allclose(fdr[1:], multipletests(p, method="fdr_bh")[1])


def test_inflation_recovers_the_scale_of_the_statistics():
    statistics = stats.chi2.ppf(np.linspace(0, 1, 1001)[1:-1], 1)
    assert inflation(stats.chi2.sf(1.7 * statistics, 1)) == pytest.approx(1.7)


@pytest.mark.parametrize("usual", [1, 4.5, 300, 1e7])
def test_many_p_values_equal_scipy(usual):
    t, df = np.r_[0, np.nan, np.random.default_rng(0).normal(0, 5, 20_000)], np.full(20_002, float(usual))
    df[5::7], df[6] = usual / 2, np.nan
    np.testing.assert_allclose(two_sided_p(t, df), 2 * stats.t.sf(np.abs(t), df), rtol=1e-9)
