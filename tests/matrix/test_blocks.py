import numpy as np
import pandas as pd
import pytest

from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.resources import using
from cytowas.matrix.scales import beta_to_m
from cytowas.matrix.spool import Spool, Turned

VALUES = np.random.default_rng(0).random((23, 4))


def spooled(in_memory):
    spool = Spool(4, in_memory)
    for chunk in np.split(VALUES, [5, 5, 16]):
        spool.append(chunk)
    return spool


@pytest.mark.parametrize("in_memory", [0, 200, 10**6])
@pytest.mark.parametrize(("block_rows", "threads"), [(1, 2), (7, 1), (100, 3)])
def test_results_do_not_depend_on_storage_blocks_or_threads(in_memory, block_rows, threads):
    matrix = BlockMatrix(pd.RangeIndex(23), pd.Index(list("abcd")), spooled(in_memory), block_rows=block_rows)
    rows = np.array([0, 1, 4, 5, 17, 22])
    part = matrix.select_rows(rows).select_samples(pd.Index(["d", "a"])).transform(np.sqrt)
    with using(threads):
        gram, n = matrix.sum(lambda block: (block.T @ block, len(block)))
        scaled = part.stack(lambda block, weights: block * weights[:, None], rows)
    np.testing.assert_allclose(gram, VALUES.T @ VALUES)
    assert n == 23
    np.testing.assert_array_equal(scaled, np.sqrt(VALUES[rows][:, [3, 0]]) * rows[:, None])


@pytest.mark.parametrize("in_memory", [0, 300, np.inf])
def test_spooled_values_come_back_either_way_round_and_leave_no_file(in_memory, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("cytowas.matrix.spool.SLAB_BYTES", 100)
    values, spool = np.random.default_rng(0).random((23, 7), np.float32), Spool(7, in_memory)
    for chunk in np.split(values, [1, 1, 12]):
        spool.append(chunk)
    for rows in (slice(None), slice(2, 5), np.array([0, 3, 6]), np.array([], int)):
        assert np.array_equal(spool[rows], values[rows])
        assert np.array_equal(spool.turned()[rows], values.T[rows])
        assert np.array_equal(Turned(np.split(values, 23), in_memory)[rows], values.T[rows])
    assert not list(tmp_path.iterdir())


def test_beta_to_m_clips_only_the_bounds_and_keeps_order():
    m = beta_to_m(np.array([[0, 1e-5, 0.5, 1.0, np.nan]]))[0]
    np.testing.assert_allclose(m, np.log2([1e-5 / (1 - 1e-5), 1e-5 / (1 - 1e-5), 1, 999, np.nan]))


@pytest.mark.parametrize(("exact_rows", "kind"), [(600, np.float32), (0, np.float64), (500, None)])
def test_holding_a_matrix_changes_no_value(exact_rows, kind):
    values = np.random.default_rng(0).random((600, 3))
    values[:exact_rows], values[1, 1] = values[:exact_rows].astype(np.float32), np.nan
    matrix = BlockMatrix(pd.RangeIndex(600), pd.Index(list("abc")), values, block_rows=100).transform(np.negative)
    held = matrix.held()
    np.testing.assert_array_equal(held.read(), -values)
    assert held is matrix if kind is None else held.source.dtype == kind
    assert matrix.held(room=100) is matrix
