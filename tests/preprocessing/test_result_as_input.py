"""The result of ``preprocess`` pickles, and goes into other verbs as it is."""

import gc
import pickle

import numpy as np

import cytowas
from cytowas.io.matrices.betas import read_betas


def test_a_pickled_result_outlives_its_temporary_files_and_stands_for_the_betas(arrays, tmp_path):
    result = arrays.preprocess()
    betas, pickled = result.betas, pickle.dumps(result)
    del result
    gc.collect()
    matrix = read_betas(cytowas.convert(pickle.loads(pickled), tmp_path / "betas.zarr"))
    np.testing.assert_allclose(matrix.to_frame(), betas, atol=1e-6)
    assert "chip" in matrix.sheet
