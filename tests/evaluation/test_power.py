import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import cytowas
from cytowas.evaluation.sample_size import samples_per_group


@pytest.fixture(scope="module")
def planned(study):
    return cytowas.power(study.betas, study.samples, "~ case + age", difference=[0.02, 0.05], price=250)


def test_sizes_equal_those_of_r():
    table = pd.read_csv(Path(__file__).parent / "data/power.csv")
    for (sd, power, tests), rows in table.groupby(["sd", "power", "tests"]):
        sizes = cytowas.power(sd=sd, difference=rows["difference"], power=power, tests=int(tests)).sizes
        # R goes on below two samples in a group.
        np.testing.assert_allclose(sizes["per_group_mean"], np.maximum(rows["n"], 2), rtol=1e-6)


def test_a_simulated_study_of_the_planned_size_has_the_planned_power():
    n = cytowas.power(sd=0.05, difference=0.04, tests=1000).sizes["samples"].item() // 2
    groups = np.random.default_rng(0).normal([[[0.0]], [[0.04]]], 0.05, (2, 4000, n))
    assert np.mean(stats.ttest_ind(*groups, axis=1).pvalue < 0.05 / 1000) == pytest.approx(0.8, abs=0.025)


def test_residual_sds_are_those_of_the_adjusted_model(planned, study):
    fractions = cytowas.deconvolve(study.betas).fractions.drop(columns="Neu")
    design = sm.add_constant(study.samples[["case", "age"]].join(fractions))
    for cpg in study.betas.index[::400]:
        assert planned.residual_sd.loc[cpg, "reference"] == pytest.approx(
            sm.OLS(study.betas.loc[cpg], design).fit().scale ** 0.5
        )
    inflation = 1 / (1 - sm.OLS(design["case"], design.drop(columns="case")).fit().rsquared)
    before = 1 / (1 - study.samples["case"].corr(study.samples["age"]) ** 2)
    assert planned.corrections.loc["reference", "vif"] == pytest.approx(inflation / before)


def test_sizes_summarise_every_cpg_and_costs_follow(planned):
    rows = planned.sizes.query("difference == 0.02").set_index("correction")
    each = samples_per_group(0.02 / planned.residual_sd["none"].to_numpy(), 0.8, 0.05 / 400_000)
    summaries = rows.loc["none", ["per_group_mean", "per_group_median", "per_group_90"]].to_numpy(float)
    np.testing.assert_allclose(summaries, [each.mean(), *np.quantile(each, [0.5, 0.9])], rtol=1e-4)
    assert rows.loc["none", "samples"] > rows.loc["reference", "samples"] > rows.loc["auto", "samples"]
    assert rows["cost"].tolist() == (250 * rows["samples"]).tolist()
    assert rows["extra_cost"].tolist() == (rows["cost"] - rows.loc["auto", "cost"]).tolist()


def test_noise_alone_needs_the_same_samples_under_any_correction():
    betas = pd.DataFrame(np.random.default_rng(0).normal(0.5, 0.03, (500, 80))).add_prefix("S")
    betas.iloc[0] = 0.5
    result = cytowas.power(betas, correct="none,reference,auto,reffree-ewas", difference=0.02)
    known = cytowas.power(sd=0.03, difference=0.02).sizes["samples"].item()
    assert result.sizes["correction"].tolist() == ["none", "auto", "reffree-ewas"]
    np.testing.assert_allclose(result.sizes["samples"], known, rtol=0.05)
    assert "markers" in result.corrections.loc["reference", "reason"]


def test_a_standard_error_that_includes_confounding_is_not_inflated_again(study):
    betas = study.betas.copy()
    betas.iloc[-1, :2] = np.nan
    result = cytowas.power(betas, study.samples, "~ case", correct="none,ewasher")
    assert result.corrections.loc["ewasher", "covariates"] > 0
    assert result.corrections.loc["ewasher", "vif"] == 1
    assert result.counts["none.values_missing"] == 2
    assert f"<td>{result.residual_sd['ewasher'].count()}</td>" in result.to_html()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either a cohort"),
        ({"sd": 0.1, "model": "~ case"}, "model= has no effect"),
        ({"sd": 5}, "SD of beta values"),
        ({"sd": 0.1, "difference": 2}, "percentage points"),
        ({"sd": 0.1, "difference": []}, "percentage points"),
        ({"sd": 0.1, "power": 80}, "power is 80"),
        ({"sd": 0.1, "tests": 0}, "tests is 0"),
        ({"sd": 0.1, "price": -1}, "price is -1"),
    ],
)
def test_mistakes_are_refused(options, message):
    with pytest.raises(cytowas.InputError, match=message):
        cytowas.power(**options)


def test_the_command_prints_sizes_or_compares_panels_in_a_folder(command, study, tmp_path):
    status, output, _ = command("power", "--sd", 0.11, "--difference", 0.05)
    assert (status, len(pd.read_csv(io.StringIO(output)))) == (0, 1)
    study.betas.to_csv(tmp_path / "betas.csv")
    cytowas.load_panel("blood6-450k").means.iloc[::20].to_csv(tmp_path / "<few>.csv")
    panels = "--panel", "blood6-450k", "--panel", tmp_path / "<few>.csv"
    assert (
        command("power", tmp_path / "betas.csv", "--correct", "none,reference", *panels, "-o", tmp_path / "out")[0] == 0
    )
    names = pd.read_csv(tmp_path / "out/corrections.csv")["correction"].tolist()
    assert names == ["none", "reference (blood6-450k)", "reference (<few>.csv)"]
    assert pd.read_csv(tmp_path / "out/explained_tests.csv")["cpgs"].item() == 900
    assert "<few>" not in (tmp_path / "out/report.html").read_text()
