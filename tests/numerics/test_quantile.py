import numpy as np
from numpy.testing import assert_allclose
from scipy.stats import rankdata

from cytowas.numerics.quantile import average_ranks, quantile_normalise


def test_columns_end_with_the_mean_distribution_in_their_own_order():
    columns = np.random.default_rng(0).gamma([1, 2, 9], size=(200, 3))
    normalised = quantile_normalise(columns)
    assert_allclose(np.sort(normalised, axis=0), np.sort(columns, axis=0).mean(axis=1, keepdims=True).repeat(3, 1))
    assert (normalised.argsort(axis=0) == columns.argsort(axis=0)).all()


def test_ties_and_missing_values_equal_limma():
    columns = np.array([[5, 4, 3], [2, 1, np.nan], [3, 4, 6], [4, 2, 8], [3, 4, 1.0]])
    from_limma = np.reshape(
        [
            5.666667,
            1.333333,
            3.166667,
            4.833333,
            3.166667,
            4.833333,
            1.333333,
            4.833333,
            2.5,
            4.833333,
            2.944444,
            np.nan,
            4.5,
            5.666667,
            1.333333,
        ],
        (3, 5),
    ).T
    assert_allclose(quantile_normalise(columns), from_limma, atol=1e-6)


def test_an_empty_column_changes_nothing():
    columns = np.random.default_rng(1).random((20, 2))
    padded = quantile_normalise(np.column_stack([columns, np.full(20, np.nan)]))
    assert_allclose(padded[:, :2], quantile_normalise(columns))
    assert np.isnan(padded[:, 2]).all()


def test_ranks_equal_scipy():
    values = np.random.default_rng(2).integers(0, 9, 100).astype(float)
    assert_allclose(average_ranks(values) + 1, rankdata(values))
