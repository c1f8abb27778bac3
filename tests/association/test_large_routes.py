"""The routes that the default takes in large studies give what the direct ones give."""

import numpy as np
import pytest

import cytowas
from cytowas.association.corrections.auto import decorrelation, residual_space


def largest_change(first, second):
    assert first.covariates.shape == second.covariates.shape
    return (first.results["t"] - second.results["t"]).abs().max()


@pytest.mark.parametrize(
    ("n_cpgs", "setting", "value", "tolerance"),
    [(2500, "LARGEST_GRAM", 100, 0.02), (300, "LARGEST_GRAM", 100, 0.02), (2500, "_MOST_IN_DOUBLE_PRECISION", 0, 1e-3)],
    ids=["Krylov", "few CpGs", "single precision"],
)
def test_factors_are_those_of_the_exact_gram_matrix(monkeypatch, n_cpgs, setting, value, tolerance):
    study = cytowas.simulate_blood(600, n_cpgs=2500, affected=0.03)
    betas = study.betas.mask(np.random.default_rng(0).random(study.betas.shape) < 0.01)
    betas = betas.sample(n_cpgs, random_state=0)
    exact = cytowas.ewas(betas, study.samples, "~ case", correct="latent")
    monkeypatch.setattr(residual_space, setting, value)
    assert exact.covariates.shape[1] >= 5
    assert 0 < largest_change(cytowas.ewas(betas, study.samples, "~ case", correct="latent"), exact) < tolerance


def test_some_of_the_groups_give_their_typical_correlation_in_any_order(monkeypatch):
    study = cytowas.simulate_blood(240, n_cpgs=1000, n_people=120)
    ratios, measure = [], decorrelation.typical_ratio
    monkeypatch.setattr(
        "cytowas.association.corrections.auto.factors.typical_ratio",
        lambda *arguments: ratios.append(measure(*arguments)) or ratios[-1],
    )
    shuffled = study.samples.sample(frac=1, random_state=0)
    for most, sheet in ((500, study.samples), (60, study.samples), (60, shuffled)):
        monkeypatch.setattr(decorrelation, "_MOST_DIMENSIONS", most)
        cytowas.ewas(study.betas[sheet.index], sheet, "~ case", correct="latent", group="person")
    every, some, reordered = ratios
    assert some != every
    assert some == pytest.approx(every, rel=0.15)
    assert reordered == pytest.approx(some, rel=1e-6)
