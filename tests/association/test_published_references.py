"""The published corrections that need a reference: houseman, minfi and ruv."""

import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import cytowas
from cytowas.association.corrections.minfi import normalised_together
from cytowas.io.matrices.betas import read_betas
from cytowas.numerics.quantile import quantile_normalise

MODEL = "~ case + age"


@pytest.fixture(scope="module")
def tissue(tmp_path_factory):
    """Simulated mixtures of three types with no true effect, and a folder of purified samples."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("sorted")
    cpgs, names = [f"cg{i:08d}" for i in range(6000)], [f"S{i}" for i in range(80)]
    profiles = np.where(rng.random((6000, 3)) < 0.1, rng.uniform(0.1, 0.9, (6000, 3)), rng.uniform(0.1, 0.9, (6000, 1)))
    case = np.arange(80) % 2
    fractions = np.array([rng.dirichlet([6 + 4 * each, 5, 4]) for each in case])
    betas = pd.DataFrame(profiles @ fractions.T + rng.normal(0, 0.01, (6000, 80)), cpgs, names)
    purified = pd.DataFrame(np.repeat(profiles, 5, axis=1) + rng.normal(0, 0.01, (6000, 15)), cpgs).add_prefix("P")
    purified.to_parquet(folder / "betas.parquet")
    pd.DataFrame({"sample": purified.columns, "cell_type": np.repeat(list("ABC"), 5)}).to_csv(
        folder / "samples.csv", index=False
    )
    return betas, pd.DataFrame({"case": case, "age": rng.normal(size=80)}, names), folder, fractions, purified


def test_minfi_is_non_negative_least_squares_and_houseman_also_caps_the_sum(study):
    means = cytowas.load_panel("blood6-450k").means
    betas = (study.betas * 1.05).clip(upper=1)
    minfi, houseman = (
        cytowas.ewas(betas, study.samples, MODEL, correct=name, panel="blood6-450k").fractions
        for name in ("minfi", "houseman")
    )
    np.testing.assert_allclose(
        minfi, [optimize.nnls(means, betas.loc[means.index, name])[0] for name in betas], atol=1e-8
    )
    assert minfi.sum(axis=1).min() > 1.01
    np.testing.assert_allclose(houseman.sum(axis=1), 1)


@pytest.mark.parametrize("correct", ["houseman", "minfi", "ruv"])
def test_markers_from_purified_samples_remove_the_confounding(tissue, correct):
    betas, samples, folder, fractions, _ = tissue
    result = cytowas.ewas(betas, samples, MODEL, correct=correct, sorted=folder)
    assert (result.unadjusted["fdr"] < 0.05).sum() > 300
    assert len(result.hits) <= 1
    if correct != "ruv":
        assert np.diag(np.corrcoef(result.fractions.T, fractions.T), 3).min() > 0.99


def test_ruv_takes_the_largest_f_statistics_as_controls(tissue):
    betas, samples, folder, _, purified = tissue
    f = stats.f_oneway(*np.split(purified.to_numpy(), 3, axis=1), axis=1).statistic
    chosen, given = (
        cytowas.ewas(betas, samples, MODEL, correct="ruv", **option)
        for option in ({"sorted": folder}, {"controls": purified.index[np.argsort(-f)[:500]]})
    )
    pd.testing.assert_frame_equal(chosen.covariates, given.covariates)


def test_minfi_withstands_a_distortion_of_the_study_that_houseman_does_not(tissue):
    betas, samples, folder, *_ = tissue

    def shift(correct):
        plain, distorted = (
            cytowas.ewas(values, samples, MODEL, correct=correct, sorted=folder) for values in (betas, betas**1.8)
        )
        return (plain.fractions - distorted.fractions).abs().mean(axis=None)

    assert shift("minfi") < shift("houseman") / 2


def test_normalising_block_by_block_equals_normalising_the_joined_matrix(tissue):
    betas, purified = tissue[0].mask(tissue[0] > 0.9), tissue[4]
    ours = normalised_together(read_betas(betas), read_betas(purified.iloc[::-1]))
    joined = np.hstack([ours[0].read(), ours[1].read()[::-1]])
    np.testing.assert_allclose(joined, quantile_normalise(np.hstack([betas, purified])), atol=1e-12)


@pytest.mark.parametrize(("correct", "name"), [("houseman", "houseman-500"), ("minfi", "minfi-600")])
def test_the_default_is_each_methods_own_catalogue_panel(validation_data, tmp_path, monkeypatch, correct, name):
    for file in ("houseman-dmrs.txt", "modelBloodCoef.rda"):
        shutil.copy(validation_data / "panels" / "published" / file, tmp_path)
    monkeypatch.setenv("CYTOWAS_CACHE", str(tmp_path))
    study = cytowas.simulate_blood(40, n_cpgs=1000, panel=name, batch_sd=0)
    result = cytowas.ewas(study.betas, study.samples, MODEL, correct=correct)
    assert name in result.correction
    assert (result.fractions - study.fractions).abs().mean(axis=None) < 0.015
