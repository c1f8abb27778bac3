"""The published corrections against R, on a small simulated study that ships with the tests."""

from functools import cache, partial

import numpy as np
import pandas as pd
import pytest

import cytowas
from cytowas.association.corrections.ewasher.kinship import mixed_tests
from cytowas.association.inputs import Inputs, Request
from cytowas.association.options import DataOptions, StudyOptions

MODEL = "~ case + age"
CONTROLS = [f"cg{number:08d}" for number in range(1, 101)]
# R smooths the local FDR's density by a spline, where we interpolate.
EXACT, SMOOTHED = 1e-7, 2e-3


@pytest.fixture(scope="module")
def r(expected):
    return cache(lambda name: pd.read_csv(expected / "corrections" / f"{name}.csv.gz", index_col=0))


@pytest.fixture(scope="module")
def run(r):
    return partial(cytowas.ewas, r("betas"), r("samples"), MODEL, p_values="limma", threads=1)


@pytest.fixture(scope="module")
def simulated(r):
    return Request.parse(StudyOptions(MODEL), ["none"]).study(Inputs.read(DataOptions(r("betas"), r("samples"))))


@pytest.mark.parametrize(
    ("column", "options", "tolerance"),
    [
        ("sva", {"correct": "sva"}, SMOOTHED),
        ("sva-two-step", {"correct": "sva-two-step"}, EXACT),
        ("smartsva", {"correct": "smartsva", "settings": {"iterations": 3}}, SMOOTHED),
        ("ruv2", {"correct": "ruv", "controls": CONTROLS}, EXACT),
        ("ruv4", {"correct": "ruv", "controls": CONTROLS, "settings": {"ruv": 4}}, EXACT),
        ("refactor", {"correct": "refactor", "settings": {"markers": 60, "min-sd": 0.015}}, EXACT),
    ],
)
def test_moderated_t(r, run, column, options, tolerance):
    np.testing.assert_allclose(run(factors=2, **options).results["t"], r("statistics")[column], atol=tolerance, rtol=0)


def test_reffree_ewas_effects(r, run):
    result = run(correct="reffree-ewas", factors=2, settings={"bootstraps": 2})
    np.testing.assert_allclose(result.results["effect"], r("statistics")["reffree-ewas"], atol=1e-10, rtol=0)


def test_cellmix_proportions(r, run):
    result = run(correct="reffree-cellmix", factors=3, settings={"iterations": 5})
    np.testing.assert_allclose(result.estimates["proportions"], r("cellmix_proportions"), atol=EXACT, rtol=0)


def test_ewasher_mixed_model(r, simulated):
    matrix = simulated.betas.transform(lambda rows: (rows - rows.mean(axis=1)[:, None]) / rows.std(axis=1)[:, None])
    tests = mixed_tests(matrix, simulated.design.exposure, simulated.design.basis[:, :-1], np.arange(100), None)
    np.testing.assert_allclose(tests.t, r("statistics")["ewasher"], atol=1e-4, rtol=0)


def test_numbers_of_factors(r, simulated):
    assert {rule: simulated.variation.count(rule) for rule in r("counts").index} == r("counts")["factors"].to_dict()
