"""The routes that make many covariates cheap give what the direct ones give."""

import numpy as np
import pytest

from cytowas.numerics import grouped
from cytowas.numerics.least_squares import fit_rows, fit_within, independent_columns, orthonormalise
from cytowas.numerics.weighted import fit_huber


@pytest.fixture(scope="module")
def chips():
    """120 samples of 50 people on 30 chips. Rows lack up to three values, and the last lacks a whole chip."""
    rng = np.random.default_rng(0)
    person, chip = np.r_[np.arange(50), rng.integers(50, size=70)], np.arange(120) % 30
    basis = orthonormalise(np.column_stack([np.ones(120), np.eye(30)[chip, 1:], rng.normal(size=(120, 3))]))[0]
    rows = rng.standard_t(4, (21, 120)) + rng.uniform(0, 2, (21, 1)) * rng.normal(size=(21, 50))[:, person]
    for count, row in enumerate(rows[:-1]):
        row[rng.choice(120, count % 4, replace=False)] = np.nan
    rows[-1, chip == 7] = np.nan
    return rows, basis, grouped.Groups(person)


@pytest.mark.parametrize(("n_tested", "as_lme4"), [(1, False), (2, False), (1, True)])
def test_absorbing_covariates_leaves_the_mixed_model_unchanged(chips, monkeypatch, n_tested, as_lme4):
    rows, basis, groups = chips
    absorbed = grouped.fit_grouped_rows(rows, basis, groups, n_tested, as_lme4)
    monkeypatch.setattr(grouped, "_COST_OF_INDICATOR", 1000)
    direct = grouped.fit_grouped_rows(rows, basis, groups, n_tested, as_lme4)
    assert not np.array_equal(absorbed.rss, direct.rss)
    for name in ("rss", "df", "last_pivot", "effects"):
        np.testing.assert_allclose(getattr(absorbed, name), getattr(direct, name), rtol=1e-6)
    np.testing.assert_allclose(absorbed.coordinates, direct.coordinates, atol=1e-6)


def test_a_missing_chip_gives_the_mixed_model_of_the_other_samples(chips):
    rows, basis, groups = chips
    kept = np.isfinite(rows[-1])
    fewer = orthonormalise(basis[kept][:, independent_columns(basis[kept])])[0]
    others = grouped.Groups(np.unique(groups.codes[kept], return_inverse=True)[1])
    gapped = grouped.fit_grouped_rows(rows[-1:], basis, groups, 1, False)
    whole = grouped.fit_grouped_rows(rows[-1:, kept], fewer, others, 1, False)
    for name in ("rss", "df", "effects"):
        assert getattr(gapped, name).flat[-1] == pytest.approx(getattr(whole, name).flat[-1], rel=1e-6)


def test_conjugate_gradients_leave_hubers_fit_unchanged(chips):
    rows, basis, _ = chips
    iterated, direct = (
        fit_huber(rows, basis, 20, coordinates=fit_rows(rows, basis).coordinates),
        fit_huber(rows, basis, 20),
    )
    np.testing.assert_allclose(iterated.coefficients[:, -3:], direct.coefficients[:, -3:], atol=1e-6)
    np.testing.assert_allclose(iterated.scale, direct.scale, rtol=1e-6)


def test_rows_with_gaps_equal_least_squares_on_their_own_samples(chips):
    rows, basis, _ = chips
    fits = fit_rows(rows, basis)
    for number, row in enumerate(rows):
        kept = np.isfinite(row)
        solution, _, rank, _ = np.linalg.lstsq(basis[kept], row[kept], rcond=1e-9)
        fitted = basis[kept] @ solution
        np.testing.assert_allclose(basis[kept] @ fits.coordinates[number], fitted, atol=1e-9)
        assert fits.rss[number] == pytest.approx(np.square(row[kept] - fitted).sum())
        assert fits.df[number] == kept.sum() - rank
        others = basis[kept, :-1] @ np.linalg.lstsq(basis[kept, :-1], row[kept], rcond=1e-9)[0]
        assert fits.effects[number, -1] ** 2 == pytest.approx(np.square(fitted - others).sum())
    assert fits.df[-1] == 116 - (basis.shape[1] - 1)


def test_fits_from_one_product_equal_separate_fits(chips):
    rows, basis, _ = chips
    rows = np.vstack([rows, np.nan_to_num(rows)])
    bases = [basis, orthonormalise(basis[:, [0, -1, -2]] @ np.triu(np.ones((3, 3))))[0]]
    for together, each in zip(fit_within(rows, basis, bases), bases, strict=True):
        for ours, alone in zip(together, fit_rows(rows, each), strict=True):
            np.testing.assert_allclose(ours, alone, atol=1e-9)
