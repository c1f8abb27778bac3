"""The published corrections on simulated studies whose truth is known, and on awkward input."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

import cytowas
from cytowas import InputError
from cytowas.association.corrections import apply_correction
from cytowas.association.study import Study
from cytowas.design.formula import build_design
from cytowas.io.matrices.betas import read_betas
from cytowas.simulation.latent import simulate_latent

MODEL = "~ case + age"
FACTOR_METHODS = ["ruv", "sva", "sva-two-step", "smartsva", "refactor", "reffree-ewas", "reffree-cellmix", "ewasher"]


def run(study, correct, betas=None, samples=None, **options):
    betas, samples = study.betas if betas is None else betas, study.samples if samples is None else samples
    return cytowas.ewas(betas, samples, MODEL, correct=correct, threads=1, **options)


@pytest.fixture(scope="module")
def confounded():
    """Few effects: many would make a component of their own, which ReFACTor and EWASher then remove."""
    return cytowas.simulate_blood(120, n_cpgs=2500, affected=0.0016, effect=0.04, batch_shift=0.7, seed=3)


def with_gaps(betas):
    """Up to a fifth missing, unevenly between samples, with a constant and an empty CpG."""
    gaps = betas.mask(np.random.default_rng(0).random(betas.shape) < np.linspace(0, 0.2, betas.shape[1]))
    gaps.iloc[-1], gaps.iloc[-2] = 0.5, np.nan
    return gaps


def test_the_simulated_study_is_confounded(confounded):
    assert run(confounded, "none").inflation > 4


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("correct", FACTOR_METHODS)
def test_confounding_is_removed_and_effects_are_kept(confounded, correct, gaps):
    # Five rounds of iterative SVA are not enough to converge under confounding this strong.
    settings = {"iterations": 15} if correct == "sva" else None
    result = run(confounded, correct, with_gaps(confounded.betas) if gaps else None, settings=settings)
    table, truth = result.results, confounded.effects
    affected = table[(truth != 0) & table["p"].notna()]
    assert 0.8 < result.inflation < 1.2
    assert (table["p"][truth == 0].dropna() < 0.01).mean() < 0.02
    assert len(affected)
    assert (abs(affected["effect"] - truth[affected.index]) < 3.5 * affected["se"]).all()
    assert (affected["fdr"] < 0.05).mean() >= 0.5
    assert table["p"].iloc[-2:].isna().all() or not gaps


@pytest.mark.parametrize("correct", FACTOR_METHODS)
def test_outliers_under_a_skewed_null_exposure_make_no_hits(correct):
    study, rng = cytowas.simulate_blood(80, n_cpgs=1500, affected=0, seed=4), np.random.default_rng(4)
    exposure = rng.lognormal(0, 1.5, 80)
    betas = study.betas.to_numpy().copy()
    betas[np.arange(600, 1500), rng.integers(80, size=900)] += 0.2 * np.sign(0.5 - betas[600:].mean(axis=1))
    betas = pd.DataFrame(betas, study.betas.index, study.betas.columns)
    analyse = partial(run, study, correct, betas, study.samples.assign(case=exposure), factors=3)
    assert len(analyse().hits) <= 1
    # EWASher's kinship takes up the outliers, so its plain test has no false hits to remove.
    assert len(analyse(p_values="limma").hits) >= 5 or correct == "ewasher"


@pytest.mark.parametrize("correct", FACTOR_METHODS)
def test_results_do_not_depend_on_sample_order_or_blocks(study, correct):
    def outcome(order, block_rows):
        matrix = replace(read_betas(study.betas.iloc[:, order]), block_rows=block_rows)
        adjustment = apply_correction(correct, Study(matrix, build_design(MODEL, study.samples.iloc[order])))
        return adjustment.tests.p if adjustment.tests else adjustment.covariates.values.sort_index().sort_index(axis=1)

    first, second = outcome(np.arange(60), None), outcome(np.random.default_rng(0).permutation(60), 211)
    if correct == "reffree-cellmix":
        # Types are numbered by their first sample, so only the number of them is fixed.
        assert first.shape == second.shape
    else:
        np.testing.assert_allclose(first, second, atol=1e-6)


def test_cellmix_recovers_the_number_of_types_and_their_proportions():
    rng = np.random.default_rng(0)
    proportions, profiles = rng.dirichlet([0.5] * 3, 80), rng.beta(0.4, 0.4, (800, 3))
    betas = pd.DataFrame(np.clip(profiles @ proportions.T + rng.normal(0, 0.02, (800, 80)), 0, 1))
    betas = betas.rename(index="cg{:08d}".format, columns="S{}".format)
    samples = pd.DataFrame({"case": np.arange(80) % 2, "age": rng.normal(size=80)}, betas.columns)
    result = run(None, "reffree-cellmix", betas, samples)
    found = result.estimates["proportions"].to_numpy()
    assert found.shape == (80, 3)
    assert np.corrcoef(proportions.T, found.T)[:3, 3:].max(axis=1).min() > 0.99
    assert result.estimates["profiles"].stack().between(0, 1).all()
    assert not result.run.journal.warnings


@pytest.mark.parametrize("correct", ["sva", "smartsva"])
def test_collapsed_weights_stop_the_run_and_name_the_alternatives(correct):
    rng = np.random.default_rng(0)
    exposure = rng.normal(size=200)
    values = 0.5 * (exposure + rng.normal(size=200)) + rng.normal(size=(500, 200))
    values = pd.DataFrame(values).rename(index="cg{:08d}".format, columns="S{}".format)
    samples = pd.DataFrame({"case": exposure, "age": rng.normal(size=200)}, values.columns)
    analyse = partial(run, None, betas=values, samples=samples, values="m", scale="m")
    with pytest.raises(InputError, match=r"collapsed.*sva-two-step"):
        analyse(correct)
    assert len(analyse("sva-two-step").hits) == 0


@pytest.mark.parametrize("correct", ["ruv", "sva", "sva-two-step", "refactor", "reffree-ewas"])
def test_pure_noise_has_no_factors(study, correct):
    noise = study.betas * 0 + np.random.default_rng(1).normal(0.5, 0.03, study.betas.shape)
    result = run(study, correct, noise)
    assert result.covariates.shape[1] == 0
    assert len(result.hits) == 0


def test_reffree_ewas_does_not_depend_on_the_units_of_the_model(study):
    samples = study.samples.assign(case=study.samples["case"] * 10 + 1, age=study.samples["age"] / 1e4)
    plain, rescaled = (run(study, "reffree-ewas", samples=sheet, factors=4).results for sheet in (None, samples))
    np.testing.assert_allclose(rescaled[["effect", "se"]] * 10, plain[["effect", "se"]], rtol=1e-6)


def test_reffree_ewas_keeps_its_power_when_fitted_values_leave_the_unit_interval(study):
    betas, age = study.betas.copy(), study.samples["age"]
    betas.iloc[-1] = np.maximum(0.003 * (age - 45), 0) + 0.05 * study.samples["case"] + 0.001
    table = run(study, "reffree-ewas", betas, factors=4).results
    assert table["se"].iloc[-1] < 0.01
    assert table["fdr"].iloc[-1] < 0.05


def test_own_tests_of_m_values_give_differences_in_beta(confounded):
    table = run(confounded, "reffree-ewas", scale="m").results[confounded.effects != 0]
    np.testing.assert_allclose(table["delta_beta"], confounded.effects[table.index], atol=0.015)


def test_refactor_takes_its_filter_as_a_percentile_and_refuses_one_that_leaves_nothing(study):
    assert "500 of 1,425 variable" in run(study, "refactor", settings={"min-sd": "5%"}).correction
    with pytest.raises(InputError, match=r"settings=.'min-sd': '5%'"):
        run(study, "refactor", settings={"min-sd": 0.4})


def test_factors_that_absorb_the_effects_bring_a_warning():
    study = cytowas.simulate_blood(60, n_cpgs=1500, affected=0.1, effect=0.08)
    assert any("absorbed true effects" in note for note in run(study, "refactor").notes)
    assert not run(study, "ruv", controls=study.effects.index[study.effects == 0]).run.journal.warnings


def test_ewasher_tests_only_mapped_cpgs_of_intermediate_methylation(study):
    positions = pd.DataFrame({"probe_id": study.betas.index, "chr": "1", "pos": 1 + 20_000 * np.arange(1500)})
    tested = run(study, "ewasher", annotation=positions.iloc[100:]).results["p"].notna()
    assert tested.tolist() == (study.betas.mean(axis=1).between(0.2, 0.8) & (np.arange(1500) >= 100)).tolist()


@pytest.mark.parametrize("correct", FACTOR_METHODS)
def test_too_many_factors_are_capped(study, correct):
    result = run(study, correct, study.betas.iloc[:, :24], factors=50, p_values="limma")
    assert any("Capped" in warning for warning in result.run.journal.warnings)
    assert result.results["p"].count() > 500


def test_controls_may_be_a_plain_list_in_a_file(study, tmp_path, command):
    for name, table in (("betas.csv", study.betas), ("samples.csv", study.samples)):
        table.to_csv(tmp_path / name)
    (tmp_path / "controls.txt").write_text("\n".join(study.betas.index[:80]))
    inputs = tmp_path / "betas.csv", "--samples", tmp_path / "samples.csv", "--model", MODEL, "--no-report"
    options = "--correct", "ruv", "--controls", tmp_path / "controls.txt", "--set", "ruv=4"
    status, _, messages = command("ewas", *inputs, *options, "-o", tmp_path / "out")
    assert status == 0
    assert "RUV-4, with 80 control CpGs" in messages


@pytest.mark.parametrize(
    ("correct", "options", "message"),
    [
        ("sva", {"settings": {"rounds": 3}}, "no setting named rounds"),
        ("sva", {"settings": {"ruv": 4}}, "applies to ruv, not to sva"),
        ("ruv", {"settings": {"ruv": 3}}, "give 2 or 4"),
        ("sva", {"settings": {"count": "leek"}}, "permutation, random-matrix"),
        ("ruv", {"controls": ["cg00000001"]}, "at least 20"),
        ("sva", {"controls": ["cg00000001"]}, "controls= applies to ruv"),
        ("auto", {"sorted": "folder"}, "sorted= applies to"),
        ("minfi", {"sorted": "folder", "panel": "blood6-450k"}, "one of them"),
        ("houseman", {"factors": 2}, "factors= applies to .*, not to houseman"),
        ("houseman", {"method": "rpc"}, "method= applies to .*, not to houseman"),
        ("reffree-cellmix", {"factors": 0}, "at least 1"),
    ],
)
def test_mistaken_options_are_refused(study, correct, options, message):
    with pytest.raises(InputError, match=message):
        run(study, correct, **options)


@pytest.mark.parametrize("correct", ["reffree-ewas", "reffree-cellmix"])
def test_a_factor_that_moves_all_cpgs_alike_is_adjusted_for(correct):
    for seed in range(3):
        data = simulate_latent(200, n_cpgs=800, important=60, rho=0.3, effect=0.5, seed=seed)
        result = cytowas.ewas(data.values, data.samples, "~ exposure", correct=correct, values="m", scale="m")
        assert (result.results["fdr"][data.effects == 0] < 0.05).mean() < 0.03
        assert (result.results["fdr"][data.effects != 0] < 0.05).mean() > 0.8
