import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cytowas
from cytowas.summaries.meta.pooling import Estimate, between_variance, heterogeneity


@pytest.mark.parametrize("random", ["dl", "reml"])
def test_equals_metafor(expected, random):
    cohorts = dict(list(pd.read_csv(expected / "meta_cohorts.csv").groupby("cohort")))
    theirs = pd.read_csv(expected / "metafor.csv", index_col=0)
    result = cytowas.meta(cohorts, random=random)
    ours = result.results.loc[theirs.index]
    fixed = ["effect", "se", "p", "q", "q_p", "i2"]
    assert_allclose(ours[fixed], theirs[fixed], rtol=1e-9)
    mixed = ["effect_random", "se_random", "p_random", "tau2", "i2_random" if random == "reml" else "i2"]
    # metafor's half steps approach a τ² of 0 without reaching it.
    theirs.loc[theirs["reml_i2"] < 1e-8, ["reml_tau2", "reml_i2"]] = 0
    assert_allclose(ours[mixed], theirs.filter(like=f"{random}_"), rtol=1e-6)
    without_first = result.leave_one_out(theirs.index).groupby("cpg").first()
    assert_allclose(without_first["effect"] / without_first["se"], theirs["z_without_first"], rtol=1e-9)
    assert list(ours["studies"][:4]) == [4, 3, 2, 5]
    assert list(ours["n"][:4]) == [880, 1590, 490, 2080]
    assert ours["direction"].iloc[1] == "?+?++"


def test_equals_metafor_and_metal_on_real_blood(validation_data):
    folder = validation_data / "expected/meta"
    cohorts = [folder / f"cohort{number}.csv.gz" for number in range(1, 5)]
    for random, name, suffix, tolerance, in_i2 in (
        ("dl", "fixed", "", 1e-9, 1e-9),
        ("dl", "dl", "_random", 1e-9, 1e-9),
        ("reml", "reml_converged", "_random", 1e-5, 1e-3),
    ):
        ours = cytowas.meta(cohorts, random=random).results
        theirs = pd.read_csv(folder / f"metafor_{name}.csv.gz", index_col=0).loc[ours.index]
        assert_allclose(ours[f"effect{suffix}"] / ours[f"se{suffix}"], theirs["z"], rtol=0, atol=tolerance)
        assert_allclose(ours[[f"se{suffix}", "q", "q_p"]], theirs[["se", "Q", "Q_p"]], rtol=tolerance)
        assert_allclose(ours.get(f"i2{suffix}", ours["i2"]), theirs["I2"], rtol=0, atol=in_i2)
    metal = pd.read_csv(folder / "metal_fixed.csv.gz", index_col=0).loc[ours.index]
    assert_allclose(ours["z"], metal["Effect"] / metal["StdErr"], rtol=0, atol=1e-5)
    assert list(ours["direction"]) == list(metal["Direction"])


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e6])
def test_reml_finds_the_highest_peak_in_any_unit(unit):
    rng = np.random.default_rng(0)
    se = rng.lognormal(size=(4, 500))
    effect = rng.standard_t(3, se.shape) * np.hypot(se, rng.choice([0, 1], 500))

    def deviance(tau2):
        w = 1 / (se**2 + tau2)
        return (w * (effect - np.average(effect, 0, w)) ** 2 - np.log(w)).sum(axis=0) + np.log(w.sum(axis=0))

    cohorts = Estimate(unit * effect, unit * se)
    tau2 = between_variance(cohorts, heterogeneity(cohorts), "reml") / unit**2
    assert (deviance(tau2) <= np.min([deviance(t) for t in np.geomspace(1e-6, 1e5, 200)], axis=0) + 1e-9).all()
