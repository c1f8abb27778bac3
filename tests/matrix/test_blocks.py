import numpy as np
import pandas as pd
import pytest

from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.resources import using
from cytowas.matrix.scales import beta_to_m
from cytowas.matrix.spool import Spool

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


def test_spool_removes_its_files(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    spool = spooled(0)
    assert list(tmp_path.glob("*/*.npy"))
    del spool
    assert not list(tmp_path.iterdir())


def test_beta_to_m_clips_only_the_bounds_and_keeps_order():
    m = beta_to_m(np.array([[0, 1e-5, 0.5, 1.0, np.nan]]))[0]
    np.testing.assert_allclose(m, np.log2([1e-5 / (1 - 1e-5), 1e-5 / (1 - 1e-5), 1, 999, np.nan]))
