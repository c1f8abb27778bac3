import numpy as np
import pandas as pd
import pytest
from scipy.stats import kstest

import cytowas
from cytowas import InputError

LIMMA = {"correct": "none", "p_values": "limma"}


def read(folder, name):
    return pd.read_csv(folder / name, index_col=0)


@pytest.mark.parametrize(
    ("name", "model", "options"),
    [
        ("factor", "~ diet + case + age", {}),
        ("factor", "~ case + age + diet", {"test": "diet[meat] - diet[fish], diet[plants] - diet[meat]"}),
        ("spline", "~ case + ns(age, 3)", {"test": "age"}),
        ("contrast", "~ case + age + diet", {"test": "plants vs meat = diet[plants] - diet[meat]"}),
        ("contrast", "~ case + age + diet", {"test": "diet[plants]", "baseline": {"diet": "meat"}}),
        ("average", "~ case + age + diet", {"test": "(diet[meat] + diet[plants]) / 2 - diet[fish]"}),
        ("interaction", "~ case * age", {"test": "case:age"}),
    ],
)
def test_joint_tests_and_contrasts_equal_limma(name, model, options, expected):
    results = cytowas.ewas(
        read(expected, "betas.csv")[:60], expected / "samples.csv", model, **options, **LIMMA
    ).results
    np.testing.assert_allclose(results["p"], read(expected, "limma_terms.csv")[name], rtol=1e-8)


def test_a_joint_test_reports_each_level_and_skips_cpgs_that_lack_one(expected):
    results = cytowas.ewas(expected / "betas.csv", expected / "samples.csv", "~ diet", **LIMMA).results
    means = read(expected, "betas.csv").T.groupby(read(expected, "samples.csv")["diet"]).mean().T
    np.testing.assert_allclose(results["effect:diet[plants]"], means["plants"] - means["fish"])
    np.testing.assert_allclose(results["effect"], np.ptp(means.to_numpy(), axis=1))
    assert results["p"].isna().tolist() == [False] * 89 + [True]


def test_robust_fit_equals_limma_with_missing_values(expected):
    betas, model = read(expected, "betas.csv")[:89], "~ case + age + diet"
    results = cytowas.ewas(betas, expected / "samples.csv", model, robust=True, **LIMMA).results
    pd.testing.assert_frame_equal(results[["effect", "t", "p"]], read(expected, "limma_robust.csv"), rtol=1e-7, atol=0)


def test_robust_fit_equals_limma_on_real_blood(validation_data):
    folder = validation_data / "expected/hnscc"
    betas, samples = read(folder, "input_beta.csv.gz").dropna(), folder / "input_samples.csv.gz"
    results = cytowas.ewas(betas, samples, "~ case + age", scale="m", robust=True, **LIMMA).results
    in_r = read(folder, "limma_unadjusted_robust.csv.gz")
    np.testing.assert_allclose(results[["effect", "t", "p"]], in_r[["coef", "t", "p"]], rtol=1e-8)


def test_defences_against_outliers_gain_power_and_keep_the_level():
    rng, case = np.random.default_rng(0), np.arange(80) % 2
    values = 0.5 + 0.01 * rng.standard_t(2, (3000, 80)).clip(-40, 40)
    values[:500] += 0.012 * case
    betas, samples = pd.DataFrame(values).add_prefix("S"), pd.DataFrame({"case": case}).add_prefix("S", axis=0)
    plain, *defended = (
        cytowas.ewas(betas, samples, "~ case", correct="none", **options).results["p"] < 0.05
        for options in ({}, {"robust": True}, {"winsorise": 0.1})
    )
    for small in defended:
        assert small[:500].mean() > 1.25 * plain[:500].mean()
        assert 0.035 < small[500:].mean() < 0.065


def test_tied_values_make_no_robust_hits():
    rng = np.random.default_rng(0)
    depth = 5 + rng.poisson(12, (2000, 20))
    betas = pd.DataFrame(rng.binomial(depth, rng.uniform(0.005, 0.15, (2000, 1))) / depth).add_prefix("S")
    samples = pd.DataFrame({"case": np.arange(20) % 2, "dose": rng.normal(size=20)}, betas.columns)
    assert cytowas.ewas(betas, samples, "~ case + dose", correct="none", robust=True).hits.empty


def test_ewasher_skips_a_cpg_that_winsorising_makes_constant(study):
    betas = study.betas.copy()
    betas.iloc[-1] = [0.9] + [0.5] * (betas.shape[1] - 1)
    results = cytowas.ewas(
        betas, study.samples, "~ case", correct="ewasher", scale="m", winsorise=0.1, factors=1
    ).results
    assert np.isnan(results["p"].iloc[-1])
    assert results["p"].count() > 100


def test_winsorising_clips_each_cpg_at_its_quantiles(study):
    betas = study.betas.mask(np.random.default_rng(0).random(study.betas.shape) < 0.1)
    clipped = betas.clip(betas.quantile(0.05, axis=1), betas.quantile(0.95, axis=1), axis=0)
    result = cytowas.ewas(betas, study.samples, "~ case", winsorise=0.05, **LIMMA)
    pd.testing.assert_frame_equal(result.results, cytowas.ewas(clipped, study.samples, "~ case", **LIMMA).results)
    assert result.counts["values_winsorised"] == ((clipped - betas).abs() > 0).sum(axis=None)


@pytest.mark.parametrize("term", ["case", "dose", "visit"])
def test_mixed_model_equals_lme4_on_balanced_and_unbalanced_designs(term, expected):
    files, model = (expected / "repeated.csv", expected / "visits.csv"), "~ case + dose + visit"
    results = cytowas.ewas(*files, model, test=term, group="person", **LIMMA).results
    in_r = read(expected, "lme4.csv").filter(like=term).rename(columns=lambda name: name.partition("_")[2])
    estimates = in_r.columns.intersection(["effect", "se", "f"])
    np.testing.assert_allclose(results[estimates], in_r[estimates], rtol=1e-4, atol=1e-7)
    # lmerTest takes its degrees of freedom from the observed information, and cytowas from the expected.
    np.testing.assert_allclose(results["p"], in_r["p"], atol=0.01)


@pytest.mark.parametrize("correct", ["none", "auto"])
@pytest.mark.parametrize("icc", [0.0, 0.9])
@pytest.mark.parametrize("exposure", ["case", "visit"])
def test_repeated_measures_keep_the_level(exposure, icc, correct):
    options = {"cell_shift": 0, "batch_shift": 0, "batch_sd": 0.01 * (correct == "auto")}
    study = cytowas.simulate_blood(120, n_cpgs=4000, affected=0, n_people=50, icc=icc, **options)
    sheet, model = study.samples, f"~ {exposure}"
    if correct == "none":
        sheet, model = sheet.join(study.fractions), f"{model} + NK + Bcell + CD4T + CD8T + Mono"
    betas = study.betas.mask(np.random.default_rng(0).random(study.betas.shape) < 0.02)
    result = cytowas.ewas(betas, sheet, model, group="person", correct=correct)
    assert 0.038 < (result.results["p"] < 0.05).mean() < 0.062
    assert result.covariates.filter(like="factor").shape[1] <= 2


def test_joint_test_removes_confounding_and_withstands_a_rare_level():
    study, rng = cytowas.simulate_blood(90, n_cpgs=3000, affected=0, seed=3), np.random.default_rng(0)
    betas = (study.betas + 0.3 * (rng.random(study.betas.shape) < 0.003)).clip(0, 1)
    arm = study.samples["case"].map({0: "control", 1: "treated"}).mask(np.arange(90) < 4, "rare")
    default, plain = (cytowas.ewas(betas, arm.to_frame("arm"), "~ arm", p_values=p) for p in ("auto", "limma"))
    assert len(default.hits) <= 1 < 10 < len(plain.hits)
    assert kstest(default.results["p"], "uniform").statistic < 0.06


def test_subset_equals_the_smaller_study(study):
    kept = study.samples[(study.samples["age"] >= 40) & (study.samples["sex"] == "F")]
    result = cytowas.ewas(study.betas, study.samples, "~ case", subset="age >= 40 & sex == 'f'")
    pd.testing.assert_frame_equal(result.results, cytowas.ewas(study.betas[kept.index], kept, "~ case").results)
    assert result.counts["samples_outside_subset"] == 60 - len(kept)


def test_a_covariate_may_lose_its_baseline_with_the_samples_that_lack_fractions(study):
    samples = study.samples.assign(centre=np.resize(["a", "b", "c"], len(study.samples)))
    options = {"fractions": study.fractions[samples["centre"] != "a"], "correct": "reference"}
    whole = cytowas.ewas(study.betas, samples, "~ case + centre", **options)
    subset = cytowas.ewas(study.betas, samples, "~ case + centre", subset="centre != 'a'", **options)
    pd.testing.assert_frame_equal(whole.results, subset.results)


def test_cell_specific_equals_celldmc(validation_data):
    folder = validation_data / "expected/hnscc"
    inputs = read(folder, "input_beta.csv.gz").dropna(), folder / "input_samples.csv.gz", "~ case + age"
    result = cytowas.ewas(*inputs, cell_specific=True, fractions=folder / "celldmc_input_fractions.csv.gz", **LIMMA)
    in_r = read(folder, "celldmc.csv.gz")
    assert len(result.cell_specific) == 4 * len(in_r)
    for name, table in result.cell_specific.groupby("cell_type"):
        theirs = in_r[[f"{name}.{column}" for column in ("Estimate", "SE", "t", "p", "adjP")]]
        np.testing.assert_allclose(table[["effect", "se", "t", "p", "fdr"]], theirs, rtol=1e-7, atol=1e-10)


def test_cell_specific_finds_the_type_unclipped_and_marks_rare_ones():
    study = cytowas.simulate_blood(300, n_cpgs=2000, affected=0, seed=4)
    betas = study.betas.mask(np.random.default_rng(0).random(study.betas.shape) < 0.02)
    betas.iloc[-20:] = 0.5 * betas.iloc[-20:] + 1.2 * study.fractions["Mono"] * study.samples["case"]
    fractions = study.fractions.assign(Bas=0.001)
    result = cytowas.ewas(betas, study.samples, "~ case", cell_specific=True, fractions=100 * fractions)
    assert result.cell_types["too_rare"].to_dict() == {name: name == "Bas" for name in fractions}
    assert result.cell_types["hits"].drop("Mono").sum() <= 2
    within = result.cell_specific.query("cell_type == 'Mono'")
    assert (within["fdr"][-20:] < 0.05).all()
    assert within["effect"][-20:].mean() == pytest.approx(1.2, abs=0.05)
    assert 0.03 < (within["p"][:-20] < 0.05).mean() < 0.07
    assert "little power" in result.to_html()


@pytest.mark.parametrize(
    ("model", "test", "effect"),
    [
        ("~ smoking", "quitting = smoking[ex] - smoking[current]", 0),
        ("~ smoking", "smoking[ex]", 1.2),
        ("~ ever * case", "ever:case", 0),
        ("~ case * ever", "case:ever", 0),
    ],
)
def test_cell_specific_effects_of_related_columns_do_not_leak_into_the_test(model, test, effect):
    study = cytowas.simulate_blood(300, n_cpgs=700, affected=0, seed=4)
    samples = study.samples.assign(smoking=["never", "ex", "current"] * 100, ever=[0, 1, 1] * 100)
    betas = 0.5 * study.betas[-50:] + 1.2 * study.fractions["Mono"] * samples["ever"]
    result = cytowas.ewas(betas, samples, model, test=test, cell_specific=True, fractions=study.fractions, **LIMMA)
    assert result.cell_specific.query("cell_type == 'Mono'")["effect"].mean() == pytest.approx(effect, abs=0.05)


@pytest.mark.parametrize("correct", ["none", "reference"])
def test_fractions_estimated_for_cell_specific_effects_are_reported(correct, study):
    result = cytowas.ewas(study.betas, study.samples, "~ case", cell_specific=True, correct=correct)
    pd.testing.assert_frame_equal(result.fractions, cytowas.deconvolve(study.betas).fractions)
    assert result.methods.count("Cell fractions were estimated") == 1
    assert "Cell fractions were estimated" in result.to_html()


def test_empirical_null_is_not_fooled_by_real_signal():
    study = cytowas.simulate_blood(100, n_cpgs=6000, affected=0.3, effect=0.03)
    result = cytowas.ewas(study.betas, study.samples, "~ case")
    assert result.inflation > 2
    assert result.empirical_null == pytest.approx((0, 1), abs=0.12)


def test_exports(study, command, tmp_path):
    study.betas.to_parquet(tmp_path / "betas.parquet")
    study.samples.to_csv(tmp_path / "samples.csv")
    inputs = tmp_path / "betas.parquet", "--samples", tmp_path / "samples.csv", "--model", "~ case"
    assert command("ewas", *inputs, "--export", "metal,catalog,betas", "--no-report", "-o", tmp_path / "out")[0] == 0
    results = read(tmp_path, "out/results.csv")
    metal, catalog = pd.read_csv(tmp_path / "out/metal.txt", sep=r"\s+"), pd.read_csv(tmp_path / "out/ewas_catalog.csv")
    assert (list(metal), list(catalog)) == (
        ["probeID", "BETA", "SE", "P_VAL", "N"],
        ["CpG", "Beta", "SE", "P", "Details"],
    )
    raised = results["p_raised"].to_numpy()
    np.testing.assert_array_equal(metal[["BETA", "P_VAL", "N"]], results[["effect", "p", "n"]])
    np.testing.assert_array_equal(metal["SE"][~raised], results["se"][~raised])
    assert (metal["SE"][raised].to_numpy() > results["se"][raised].to_numpy()).all()

    adjusted = read(tmp_path, "out/adjusted_betas.csv")
    inside = (adjusted.min(axis=1) > 0) & (adjusted.max(axis=1) < 1)
    again = cytowas.ewas(adjusted, study.samples, "~ case", **LIMMA).results
    np.testing.assert_allclose(again["effect"][inside], results["effect"][inside], atol=1e-12)
    assert inside.mean() > 0.9


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("~ case", {"group": "sample"}, "no repeated measures"),
        ("~ case", {"group": "case"}, "in the model or as group="),
        ("~ case + (1 | sex)", {}, "group=COLUMN"),
        ("~ sex", {"test": "sex[F]"}, "it is the baseline"),
        ("~ sex", {"test": "sex[X] - sex[F]"}, r"Name a term \(sex\), a coefficient \(sex\[M\]\)"),
        ("~ sex", {"baseline": {"sex": "X"}}, r"not a level of sex \(F, M\)"),
        ("~ case", {"subset": "sex == 'female'"}, "not a text value"),
        ("~ case", {"subset": "age > 200"}, "No sample"),
        ("~ case", {"subset": "print(age)"}, "only comparisons"),
        ("~ case", {"subset": "age"}, "not a condition"),
        ("~ case", {"winsorise": 5}, "winsorise is 5"),
        ("~ ns(age, 3)", {"cell_specific": True}, "one coefficient"),
        ("~ ns(age, 3)", {"export": "metal"}, "one coefficient"),
        ("~ ns(age, 3)", {"correct": "sva"}, "sva"),
    ],
)
def test_designs_that_cannot_work_are_refused(model, options, message, study):
    with pytest.raises(InputError, match=message):
        cytowas.ewas(study.betas, study.samples, model, **options)
