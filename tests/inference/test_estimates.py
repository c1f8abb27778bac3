"""Standard errors, intervals and the protection of small p-values, on simulated data."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import cytowas
from cytowas.inference.jackknife import JackknifeTest
from cytowas.inference.moderation import VariancePrior

LIMMA = {"correct": "none", "p_values": "limma"}


def analysed(values, exposure, **options):
    betas = pd.DataFrame(values).add_prefix("S").rename(lambda row: f"cg{row:08d}")
    return cytowas.ewas(betas, pd.DataFrame({"x": exposure}, betas.columns), "~ x", **options)


@pytest.mark.parametrize(("n", "exposed"), [(6, 3), (12, 6), (40, 20), (100, 5)])
def test_a_clean_strong_effect_keeps_limmas_error_and_about_its_p(n, exposed):
    rng, x = np.random.default_rng(0), 1.0 * (np.arange(n) < exposed)
    values = 0.3 + 0.01 * rng.standard_normal((2000, n)) * rng.lognormal(0, 0.3, (2000, 1))
    values[:50] += 0.3 * x
    default, limma = (analysed(values, x, **options).results for options in ({"correct": "none"}, LIMMA))
    pd.testing.assert_frame_equal(default[["effect", "se", "t", "ci_low"]], limma[["effect", "se", "t", "ci_low"]])
    assert np.median(np.log(default["p"][:50]) / np.log(limma["p"][:50])) > 0.85
    assert (default["p_raised"] == (default["p"] > limma["p"])).all()


def test_intervals_are_students_on_the_moderated_degrees_of_freedom(study):
    table = cytowas.ewas(study.betas, study.samples, "~ case + age", **LIMMA).results
    low, high = stats.t.interval(0.95, table["df"], table["effect"], table["se"])
    np.testing.assert_allclose(table[["ci_low", "ci_high"]].T, [low, high], rtol=1e-9)
    np.testing.assert_allclose(table["p"], 2 * stats.t.sf(table["t"].abs(), table["df"]), rtol=1e-8)


@pytest.mark.parametrize("correct", ["none", "reffree-ewas", "ewasher"])
def test_an_outlier_is_marked_and_cannot_mislead_a_meta_analysis(correct, tmp_path):
    rng = np.random.default_rng(1)
    x, values = rng.lognormal(size=80), 0.4 + 0.01 * rng.standard_normal((600, 80))
    x[0], values[7, 0] = 25, 0.9
    result = analysed(values, x, correct=correct, export="metal")
    row = result.results.iloc[7]
    assert row["p_raised"]
    assert row["p"] > 1e-3
    assert abs(row["t"]) > 5
    exported = pd.read_csv(result.save(tmp_path / "out", report=False) / "metal.txt", sep="\t", index_col=0)
    implied = 2 * stats.t.sf((exported["BETA"] / exported["SE"]).abs(), result.results["df"])
    np.testing.assert_allclose(implied, exported["P_VAL"], rtol=0.02)


def test_the_jackknife_variance_is_hc3_without_the_covariates_own_leverage():
    rng = np.random.default_rng(2)
    x = rng.lognormal(size=30)
    y = rng.standard_normal(30) + 3 * (x == x.max())
    fit = sm.OLS(y, sm.add_constant(x)).fit(cov_type="HC3")
    test = JackknifeTest(x, np.full((30, 1), 30**-0.5), VariancePrior(0.0, 0.0))
    assert test.statistics(y[None] - y.mean())[0, 0] == pytest.approx(abs(fit.tvalues[1]) / (1 - 1 / 30) ** 0.5)


def test_an_outlier_against_the_effect_does_not_count_against_it():
    x, noise = np.arange(20) % 2.0, 0.02 * np.random.default_rng(4).standard_normal(20)
    y = x + noise - (np.arange(20) == 1)
    plain = sm.OLS(y, sm.add_constant(x)).fit()
    test = JackknifeTest(x, np.full((20, 1), 20**-0.5), VariancePrior(0.0, 0.0))
    assert plain.get_robustcov_results("HC3").tvalues[1] < 0.96 * plain.tvalues[1]
    assert test.statistics(y[None] - y.mean())[0, 0] == pytest.approx(plain.tvalues[1])


def test_a_joint_test_does_not_depend_on_the_baseline():
    rng = np.random.default_rng(3)
    levels = np.repeat(["a", "b", "c"], [3, 17, 40])
    values = 0.2 + 0.01 * rng.standard_t(3, (1500, 60)).clip(-15, 15) + 0.3 * (rng.random((1500, 60)) < 0.02)
    first, second = (analysed(values, levels, correct="none", baseline={"x": level}).results for level in "ac")
    assert first["p_raised"].any()
    np.testing.assert_allclose(first["p"], second["p"], rtol=1e-6)
    assert (first["fdr"] > 0.05).all()
