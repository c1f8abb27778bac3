"""Methylation as the predictor, and the sandwich errors: against R, a known truth and a null."""

import numpy as np
import pandas as pd
import pytest

import cytowas
from cytowas.errors import InputError

COX = "Surv(time, event) ~ methylation + age"
AS_IN_R = {
    "logistic": ("case ~ methylation + age + chip", {"p_values": "ols"}),
    "logistic_sandwich": ("case ~ methylation + age", {"p_values": "sandwich"}),
    "logistic_families": ("case ~ methylation + age", {"p_values": "sandwich", "group": "family"}),
    "conditional": ("matched ~ methylation + age + strata(family)", {"p_values": "ols"}),
    "cox": (f"{COX} + chip", {"p_values": "ols"}),
    "cox_strata": (f"{COX} + strata(sex)", {"p_values": "limma"}),
    "cox_sandwich": (f"{COX} + strata(sex)", {"p_values": "sandwich"}),
    "linear": ("bmi ~ age + methylation + sex", {"p_values": "ols"}),
    "linear_sandwich": ("bmi ~ methylation + age + sex", {"p_values": "sandwich"}),
    "linear_families": ("bmi ~ methylation + age + sex", {"p_values": "sandwich", "group": "family"}),
    "ols": ("methylation ~ case + age", {"p_values": "ols"}),
    "ols_trimmed": ("~ case + age", {"p_values": "ols", "trim": 1.5}),
    "sandwich": ("~ case + age", {"p_values": "sandwich"}),
    "sandwich_families": ("~ case + age", {"p_values": "sandwich", "group": "family"}),
    "sandwich_joint": ("~ chip + age", {"p_values": "sandwich"}),
    "huber_sandwich": ("~ case + age", {"p_values": "sandwich", "robust": True}),
}


def plain(betas, samples, model, **options):
    return cytowas.ewas(betas, samples, model, correct="none", **options).results


def as_betas(values, samples):
    return pd.DataFrame(values, [f"cg{i:08d}" for i in range(len(values))], samples.index)


@pytest.fixture(scope="module")
def cohort(expected):
    return tuple(pd.read_csv(expected / "outcomes" / f"{name}.csv", index_col=0) for name in ("betas", "samples"))


@pytest.mark.parametrize("name", AS_IN_R)
def test_equals_r(cohort, expected, name):
    model, options = AS_IN_R[name]
    theirs = pd.read_csv(expected / "outcomes/results.csv", index_col=[0, 1]).loc[name].dropna(axis=1)
    np.testing.assert_allclose(plain(*cohort, model, **options)[theirs.columns], theirs, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "model", "options", "in_errors", "relative"),
    [
        ("glm_binomial", "case ~ methylation", {"p_values": "ols"}, 1e-5, 1e-3),
        ("coxph_efron", "Surv(time, event) ~ methylation", {"p_values": "ols"}, 1e-5, 1e-5),
        ("rlm_hc0", "~ case", {"p_values": "sandwich", "robust": True}, 1e-7, 1e-7),
    ],
)
def test_equals_r_on_real_blood(validation_data, name, model, options, in_errors, relative):
    folder, covariates = validation_data / "expected/meta", ["age", "male", *(f"c{i}" for i in range(1, 9))]
    betas = validation_data / "cohorts/blood-729/betas.csv.gz"
    ours = plain(betas, folder / "samples.csv.gz", " + ".join([model, *covariates]), **options)
    theirs = pd.read_csv(folder / f"{name}.csv.gz", index_col=0).loc[ours.index]
    assert ((ours["effect"] - theirs["estimate"]) / theirs["se"]).abs().max(skipna=False) < in_errors
    np.testing.assert_allclose(ours["se"], theirs["se"], rtol=relative)
    np.testing.assert_allclose(np.log(ours["p"]), np.log(theirs["p"]), rtol=3 * relative, atol=1e-4)


@pytest.mark.parametrize("model", ["case ~ methylation + age", COX, "bmi ~ methylation + age"])
def test_order_and_other_cpgs_do_not_matter(cohort, model):
    betas, samples = cohort
    whole, shuffled = (
        plain(betas, samples, model),
        plain(betas.iloc[::-2, ::-1], samples.sample(frac=1, random_state=0), model),
    )
    columns = ["effect", "se", "n"] + ["p"] * (not model.startswith("bmi"))
    np.testing.assert_allclose(shuffled[columns], whole.loc[shuffled.index, columns], rtol=1e-4)


def test_separation_is_marked_and_keeps_a_default_p_value(cohort):
    betas, samples = cohort[0].copy(), cohort[1]
    betas.iloc[0] += 0.3 * samples["case"]
    betas.iloc[1] = 0.5 + 0.1 * (samples["case"] * (np.arange(90) < 10))
    betas.iloc[2], betas.iloc[3] = 0.4, betas.iloc[3].where(samples["case"] == 0)
    default, wald = (plain(betas, samples, "case ~ methylation + age", p_values=p) for p in ("auto", "ols"))
    assert list(default["status"][:5]) == ["separation", "separation", "not tested", "not tested", "fitted"]
    assert default[["effect", "se"]][:4].isna().all(axis=None)
    assert default["p"].iloc[0] < 1e-12
    assert default["p"].iloc[1] > 1e-3
    assert default["p"][2:4].isna().all()
    assert wald["p"][:4].isna().all()
    assert "2 CpGs with separation" in cytowas.ewas(betas, samples, "case ~ methylation + age", correct="none").methods


def test_a_cpg_that_orders_the_events_has_no_hazard_ratio(cohort):
    betas, samples = cohort[0].copy(), cohort[1].assign(time=np.arange(90.0) + 1)
    betas.iloc[0] = 1 - samples["time"] / 100
    first = plain(betas, samples, COX).iloc[0]
    assert first["status"] in ("separation", "not converged")
    assert np.isnan(first["effect"])
    assert first["p"] < 1e-6


def test_covariates_that_predict_the_outcome_leave_the_discriminant_estimate():
    rng = np.random.default_rng(3)
    samples = pd.DataFrame({"score": rng.normal(size=120)}).rename("S{}".format).eval("case = score > 0")
    betas = as_betas(rng.normal(0.5 + 0.025 * samples["case"] + 0.02 * samples["score"], 0.05, (1000, 120)), samples)
    results = plain(betas, samples, "case ~ methylation + score")
    assert set(results["status"]) == {"discriminant"}
    assert results["effect"].mean() == pytest.approx(0.025 / 0.05**2, rel=0.05)
    assert 0.93 < ((results["ci_low"] < 10) & (results["ci_high"] > 10)).mean() < 0.97
    np.testing.assert_allclose(results["p"], plain(betas, samples, "~ case + score")["p"])
    with pytest.raises(InputError, match="predict the outcome perfectly"):
        plain(betas, samples, "case ~ methylation + score", p_values="ols")


@pytest.fixture(scope="module")
def rare():
    """15 events in 300 people, and CpGs that each have two far outliers."""
    rng = np.random.default_rng(1)
    samples = pd.DataFrame({"age": rng.normal(60, 8, 300), "time": rng.exponential(size=300)}).rename("S{}".format)
    samples["event"] = (samples["time"].rank() <= 15).astype(int)
    values = rng.normal(0.1, 0.01, (6000, 300))
    np.put_along_axis(values, rng.integers(300, size=(6000, 2)), 0.9, axis=1)
    return as_betas(values, samples), samples


@pytest.mark.parametrize("model", [COX, "event ~ methylation + age"])
def test_rare_outcomes_and_outliers_make_no_false_hits(rare, model):
    results = plain(*rare, model)
    assert results["fdr"].min() > 0.05
    assert 0.02 < (results["p"] < 0.05).mean() < 0.07
    assert (results["p"] < 0.002).mean() < 0.004
    if model == COX:
        wald = plain(*rare, model, p_values="ols")
        assert wald["fdr"].min() < 0.05
        assert results["p_raised"][wald["fdr"] < 0.05].all()


@pytest.mark.parametrize("model", ["case ~ methylation", "Surv(time, event) ~ methylation"])
def test_a_true_ratio_is_found_and_covered(model):
    # Normal values shifted by d between cases and controls have the log odds ratio d / variance. Given the outcome's
    # cause, a CpG has the same log hazard ratio.
    rng = np.random.default_rng(2)
    cause, case = rng.normal(0.5, 0.05, 800), rng.integers(2, size=800)
    samples = pd.DataFrame({"case": case, "time": rng.exponential(np.exp(-10 * cause)), "event": 1}).rename(
        "S{}".format
    )
    values = rng.normal(0.5 + 0.025 * case, 0.05, (300, 800)) if model.startswith("case") else [cause]
    results = plain(as_betas(values, samples), samples, model)
    assert ((results["ci_low"] < 10) & (results["ci_high"] > 10)).mean() > 0.92
    assert (
        np.log(results["p"]) / np.log(plain(as_betas(values, samples), samples, model, p_values="ols")["p"])
    ).median() > 0.8


@pytest.mark.parametrize("model", ["case ~ methylation + age", "bmi ~ methylation + age"])
def test_every_person_twice_with_a_group_gives_the_errors_of_once(cohort, model):
    betas, samples = cohort
    twice = pd.concat([samples.assign(person=samples.index), samples.assign(person=samples.index).rename("{}b".format)])
    doubled = plain(betas.join(betas.add_suffix("b")), twice, model, group="person")
    once = plain(betas, samples, model)
    np.testing.assert_allclose(doubled["effect"], once["effect"], rtol=1e-6)
    np.testing.assert_allclose(doubled["se"], once["se"], rtol=0.02)


@pytest.mark.parametrize("model", ["case ~ methylation + age", "Surv(time, case) ~ methylation + age"])
def test_the_default_correction_removes_confounding_and_keeps_effects(model):
    study = cytowas.simulate_blood(300, n_cpgs=1500, affected=0.03, effect=0.04, seed=1)
    # Cases fall ill during ten years of follow-up.
    samples = study.samples.assign(time=10 - study.samples["case"] * np.random.default_rng(0).uniform(0, 10, 300))
    result = cytowas.ewas(study.betas, samples, model)
    affected = study.effects != 0
    assert (result.unadjusted["fdr"][~affected] < 0.05).sum() > 50
    assert (~affected[result.hits.index]).sum() <= 0.15 * len(result.hits)
    assert affected[result.hits.index].sum() > 0.7 * affected.sum()
