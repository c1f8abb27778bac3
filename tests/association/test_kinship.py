from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from cytowas.association.corrections.ewasher.kinship import WINDOW, choose_kinship, draw_folds, mixed_tests
from cytowas.matrix.blocks import BlockMatrix


def standardised(rows):
    rows = (rows - rows.mean(axis=1, keepdims=True)) / rows.std(axis=1, keepdims=True)
    return BlockMatrix(pd.RangeIndex(len(rows)), pd.RangeIndex(rows.shape[1]), rows)


@pytest.mark.parametrize("spacing", [WINDOW // 3, WINDOW // 30])
def test_excluding_neighbours_equals_refitting_without_them(spacing):
    rng = np.random.default_rng(0)
    matrix = replace(standardised(rng.normal(size=(90, 25))), block_rows=40)
    rows, members, places = matrix.read(), np.sort(rng.choice(90, 60, replace=False)), rng.permutation(90) * spacing
    exposure, covariates = rng.normal(size=25), np.column_stack([np.ones(25), rng.normal(size=25)])
    tests = mixed_tests(matrix, exposure, covariates, members, places, share=0.7)
    for row in range(90):
        far = rows[members[np.abs(places[members] - places[row]) > WINDOW]]
        root = np.linalg.cholesky(0.7 * far.T @ far / 60 + 0.3 * np.eye(25))
        design = np.linalg.solve(root, np.column_stack([covariates, rows[row]]))
        slopes, rss = np.linalg.lstsq(design, np.linalg.solve(root, exposure))[:2]
        assert tests.slope[row] == pytest.approx(slopes[-1])
        assert tests.t[row] == pytest.approx(slopes[-1] / np.sqrt(rss[0] / 22 * np.linalg.inv(design.T @ design)[2, 2]))


def test_cross_validation_takes_about_as_many_cpgs_as_carry_the_confounder():
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=200)
    rows, exposure = rng.normal(size=(3000, 200)), hidden + 0.1 * rng.normal(size=200)
    rows[:400] += 0.3 * hidden
    chosen = choose_kinship(standardised(rows), exposure, np.ones((200, 1)), draw_folds(exposure, rng))
    assert 300 <= len(chosen) <= 1000
    assert np.isin(np.arange(400), chosen).mean() > 0.7
