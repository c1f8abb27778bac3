import numpy as np
import pandas as pd
import pytest

from cytowas.design.model_matrix import Design
from cytowas.inference.linear import fit_linear, moderated_tests
from cytowas.io.annotation.genome import CHROMOSOMES
from cytowas.matrix.blocks import BlockMatrix
from cytowas.numerics.significance import benjamini_hochberg


@pytest.fixture(scope="session")
def tested():
    """The arguments of ``find_regions`` for values at positions on chr1, with the exposure's columns last."""

    def build(values, positions, exposure, groups=None, samples=None):
        exposure = np.column_stack([exposure]).astype(float)
        samples = pd.Index([f"s{i}" for i in range(len(exposure))] if samples is None else samples)
        columns = pd.DataFrame(np.column_stack([np.ones(len(samples)), exposure]), samples).rename(columns=str)
        groups = None if groups is None else pd.Series(groups, samples, name="person")
        design = Design(columns, n_tested=exposure.shape[1], groups=groups)
        matrix = BlockMatrix(pd.RangeIndex(len(values)).astype(str), samples, values, "m")
        tests = moderated_tests(fit_linear(matrix, design))
        results = {"effect": tests.effect, "se": tests.se, "p": tests.p, "fdr": benjamini_hochberg(tests.p)}
        chromosome = pd.Categorical(["chr1"] * len(values), dtype=CHROMOSOMES)
        return matrix, design, pd.DataFrame({**results, "chr": chromosome, "pos": positions}, matrix.cpgs)

    return build
