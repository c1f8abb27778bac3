import numpy as np
import pandas as pd
import pytest

import cytowas
from cytowas import InputError

LIMMA = {"correct": "none", "p_values": "limma"}


def test_equals_limma_on_simulated_data_with_missing_values(expected):
    results = cytowas.ewas(expected / "betas.csv", expected / "samples.csv", "~ case + age + diet", **LIMMA).results
    in_r = pd.read_csv(expected / "limma.csv", index_col=0)
    pd.testing.assert_frame_equal(results[in_r.columns], in_r, rtol=1e-9, atol=0)
    assert results["n"].tolist() == pd.read_csv(expected / "betas.csv", index_col=0).count(axis=1).tolist()
    np.testing.assert_allclose(results["effect"] / results["se"], results["t"])


@pytest.mark.parametrize("missing", [False, True])
def test_equals_limma_on_real_blood(missing, validation_data):
    folder = validation_data / "expected/hnscc"
    betas = folder / "input_beta.csv.gz"
    betas = betas if missing else pd.read_csv(betas, index_col=0).dropna()
    results = cytowas.ewas(betas, folder / "input_samples.csv.gz", "~ case + age", scale="m", **LIMMA).results
    in_r = pd.read_csv(folder / f"limma_unadjusted{'_with_missing' * missing}.csv.gz", index_col=0)
    np.testing.assert_allclose(results[["effect", "t", "p", "fdr"]], in_r[["coef", "t", "p", "p_bh"]], rtol=1e-8)


def test_results_do_not_depend_on_order_threads_blocks_or_the_inputs_scale(study, monkeypatch):
    betas = study.betas.mask(np.random.default_rng(0).random(study.betas.shape) < 0.02)
    before = betas.copy()
    results = cytowas.ewas(betas, study.samples, "~ case + age", threads=1).results
    pd.testing.assert_frame_equal(betas, before)

    monkeypatch.setattr("cytowas.matrix.blocks._BLOCK_VALUES", 1)
    shuffled = betas.sample(frac=1, random_state=0).sample(frac=1, axis=1, random_state=0)
    for values, data in (("percent", 100 * shuffled), ("m", np.log2(shuffled / (1 - shuffled)))):
        other = cytowas.ewas(data, study.samples[::-1], "~ case + age", values=values, threads=2).results
        pd.testing.assert_frame_equal(other.loc[results.index], results, rtol=1e-6)


def test_saved_covariates_reproduce_the_effects(study):
    result = cytowas.ewas(study.betas, study.samples, "~ case + sex", p_values="limma")
    assert result.covariates.columns.tolist() == ["NK", "Bcell", "CD4T", "CD8T", "Mono", "factor1"]
    model = " + ".join(["~ case + sex", *result.covariates.columns])
    by_hand = cytowas.ewas(study.betas, study.samples.join(result.covariates), model, **LIMMA)
    pd.testing.assert_frame_equal(by_hand.results, result.results.drop(columns=["p_strict", "fdr_strict"]))


def test_m_scale_reports_beta_differences_and_counts_what_it_set_aside(study):
    betas = study.betas.copy()
    betas.iloc[700], betas.iloc[701], betas.iloc[702, :2] = 0.5, np.nan, [0, 1]
    on_m, on_beta = (cytowas.ewas(betas, study.samples, "~ case", scale=s, correct="none") for s in ("m", "beta"))
    np.testing.assert_allclose(on_m.results["delta_beta"], on_beta.results["effect"])
    assert np.flatnonzero(on_m.results["p"].isna()).tolist() == [700, 701]
    assert [on_m.counts[name] for name in ("cpgs_constant", "cpgs_with_too_few_values", "values_clipped")] == [1, 1, 2]


def test_auto_says_why_it_used_factors_alone(study):
    no_markers = study.betas.iloc[600:]
    other_tissue = study.betas.set_axis(study.betas.index[::-1])
    for betas, reason in ((no_markers, "too few markers"), (other_tissue, "fits 60 of 60 samples poorly")):
        result = cytowas.ewas(betas, study.samples, "~ case")
        assert reason in result.correction
        assert result.covariates.columns.str.startswith("factor").all()
        assert "Houseman" not in result.methods
    for options in ({"panel": "blood6-450k"}, {"correct": "reference"}):
        with pytest.raises(InputError, match="Too few markers"):
            cytowas.ewas(no_markers, study.samples, "~ case", **options)


@pytest.mark.parametrize(("lost", "count"), [(600, "samples_without_fractions"), (1500, "samples_without_values")])
def test_a_sample_without_fractions_or_values_is_left_out(lost, count, study):
    result = cytowas.ewas(study.betas.assign(S0003=study.betas["S0003"].iloc[lost:]), study.samples, "~ case")
    without = cytowas.ewas(study.betas.drop(columns="S0003"), study.samples, "~ case")
    pd.testing.assert_frame_equal(result.results, without.results)
    assert result.counts[count] == 1


def test_given_fractions_that_lack_a_type_adjust_as_the_whole_set_does(study):
    whole, partial = (
        cytowas.ewas(study.betas, study.samples, "~ case", correct="reference", fractions=fractions).results
        for fractions in (study.fractions, study.fractions.drop(columns="Mono").assign(Eos=np.nan))
    )
    pd.testing.assert_frame_equal(partial, whole)


def test_fractions_that_add_nothing_are_dropped_and_named(study):
    means = cytowas.load_panel("blood6-450k").means
    sheet = study.samples.join(cytowas.deconvolve(study.betas).fractions["NK"])
    result = cytowas.ewas(study.betas, sheet, "~ case + NK", panel=means, correct="reference")
    assert result.covariates.columns.tolist() == ["Bcell", "CD4T", "CD8T", "Mono"]
    assert any("Left NK out" in note for note in result.notes)


def test_factors_are_capped_and_too_many_parameters_refused(study):
    few = study.samples.groupby("case").head(3)
    result = cytowas.ewas(study.betas[few.index], few, "~ case", correct="latent", factors=50)
    assert result.covariates.shape[1] == 2
    assert "not 50" in result.notes[0]
    with pytest.raises(InputError, match=r"7 parameters .* only 6 samples"):
        cytowas.ewas(study.betas[few.index], few, "~ case", correct="reference")


@pytest.mark.parametrize(
    "options",
    [{"correct": "svaa"}, {"scale": "logit"}, {"factors": -1}, {"threads": 0}, {"correct": "none", "factors": 3}],
)
def test_bad_options_are_named(options, study):
    with pytest.raises(InputError, match=list(options)[-1]):
        cytowas.ewas(study.betas, study.samples, "~ case", **options)
