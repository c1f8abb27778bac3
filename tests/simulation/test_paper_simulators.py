import numpy as np
import pandas as pd
import pytest

from cytowas import InputError
from cytowas.simulation.groups import dispersions, simulate_groups
from cytowas.simulation.latent import simulate_latent
from cytowas.simulation.leukocytes import CELL_TYPES, simulate_leukocytes

MEANS = pd.DataFrame(np.random.default_rng(0).uniform(0.1, 0.9, (50, 3)), columns=list("abc"))
USUAL = pd.Series({"c": 0.1, "a": 0.6, "b": 0.3})


def test_latent_study_has_the_stated_parameters():
    study = simulate_latent(8000, n_cpgs=130, important=10, rho=0.7, seed=1)
    variables = study.samples.join(study.latents)
    np.testing.assert_allclose(variables.cov().iloc[0], 0.7 ** np.arange(6), atol=0.05)
    np.testing.assert_allclose(variables.mean(), [0, 0, 3, 0, 2, 0], atol=0.05)
    slopes, rss = np.linalg.lstsq(variables.assign(intercept=1.0), study.values.T)[:2]
    np.testing.assert_allclose(slopes[0], study.effects, atol=0.07)
    np.testing.assert_allclose(slopes[1:].mean(axis=1), 0.5, atol=0.03)
    np.testing.assert_allclose(rss / 8000, np.repeat([1.2, 2], [110, 20]), rtol=0.07)


@pytest.mark.parametrize("distance", [0, 0.2, 0.5])
def test_groups_lie_the_given_distance_apart_and_vary_within(distance):
    study = simulate_groups(MEANS, pd.Series(50.0, MEANS.index), USUAL, per_group=2000, dissimilarity=distance)
    groups = study.fractions.groupby(study.samples["group"])
    assert np.linalg.norm(groups.mean().diff().iloc[1]) == pytest.approx(distance, abs=0.01)
    assert groups.std().max(axis=1).min() > 0.04
    expected = MEANS @ study.fractions.T
    assert ((study.betas - expected) ** 2 / (expected * (1 - expected))).mean(axis=None) == pytest.approx(
        1 / 51, rel=0.02
    )


def test_dispersions_recover_those_of_beta_distributions():
    phi = np.array([[10.0], [300.0]])
    betas = pd.DataFrame(np.random.default_rng(0).beta(0.3 * phi, 0.7 * phi, (2, 20_000)))
    np.testing.assert_allclose(dispersions(betas), phi[:, 0], rtol=0.04)


def test_leukocyte_mixtures_hold_their_stated_fractions():
    made = simulate_leukocytes(1000)
    means = made.sorted.T.groupby(made.samples["cell_type"]).mean().T[CELL_TYPES]
    np.testing.assert_allclose(np.linalg.lstsq(means, made.mixtures)[0].T, made.truth[CELL_TYPES], atol=0.06)
    assert made.truth["set"].value_counts().to_dict() == {"AdultMixed": 6, "MethodA": 6, "MethodB": 6}


def test_impossible_designs_are_refused():
    with pytest.raises(InputError, match="rho is 1"):
        simulate_latent(rho=1)
    with pytest.raises(InputError, match="dissimilarity is 2"):
        simulate_groups(MEANS, MEANS["a"], USUAL, dissimilarity=2)


def test_fractions_to_mix_must_have_every_cell_type():
    with pytest.raises(InputError, match="no column NK"):
        simulate_leukocytes(700, truth=simulate_leukocytes(700).truth.drop(columns="NK"))
