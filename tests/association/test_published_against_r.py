"""The published corrections against their original programs, on real blood."""

from dataclasses import replace
from functools import cache, partial
from itertools import islice

import numpy as np
import pandas as pd
import pytest
from scipy import special
from scipy.cluster import hierarchy

import cytowas
from cytowas.association.corrections import refactor
from cytowas.association.corrections.ewasher.kinship import mixed_tests
from cytowas.association.corrections.reffree_cellmix.factorisation import (
    cluster_means,
    clusters,
    fit_mixture,
    held_out_errors,
)
from cytowas.association.corrections.reffree_ewas.projection import Projection
from cytowas.association.corrections.sva.local_fdr import local_fdr
from cytowas.association.corrections.sva.surrogates import following, reweighted
from cytowas.association.study import Study
from cytowas.design.formula import build_design
from cytowas.inference.linear import fit_linear
from cytowas.io.matrices.betas import read_betas

MODEL = "~ case + age"
EXACT, SMOOTHED = 1e-8, 2e-3


@pytest.fixture(scope="module")
def r(validation_data):
    @cache
    def read(name, index_col=0):
        return pd.read_csv(validation_data / "expected" / "hnscc" / f"{name}.csv.gz", index_col=index_col)

    return read


@pytest.fixture(scope="module")
def run(r):
    return partial(cytowas.ewas, r("input_beta").dropna(), r("input_samples"), MODEL, p_values="limma", threads=1)


@pytest.fixture(scope="module")
def blood(r):
    matrix = replace(read_betas(r("input_beta").dropna()), block_rows=400)
    return Study(matrix, build_design(MODEL, r("input_samples")), scale="m")


def close(ours, theirs, tolerance=EXACT):
    np.testing.assert_allclose(np.asarray(ours), np.asarray(theirs), atol=tolerance, rtol=0)


def close_up_to_sign(ours, theirs, tolerance=EXACT):
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    close(ours * np.sign((ours * theirs).sum(axis=0)), theirs, tolerance)


def equals_limma(result, limma, tolerance=EXACT):
    close(result.results[["effect", "t", "p", "fdr"]], limma[["coef", "t", "p", "p_bh"]], tolerance)


def test_local_fdr(r):
    expected = r("sva_lfdr")
    close(local_fdr(special.stdtrit(179, expected["p"].to_numpy() / 2) ** 2, 1, 179), expected["lfdr"], SMOOTHED)


@pytest.mark.parametrize(("name", "rounds"), [("sva_irw_1iter", 1), ("sva_irw", 5), ("smartsva", 18)])
def test_sva_weights(r, blood, name, rounds):
    *_, last = islice(reweighted(blood.variation, 5, 0.25 if name == "smartsva" else 1.0), rounds)
    close_up_to_sign(last.vectors, r(f"{name}_sv"), SMOOTHED)
    close(np.column_stack([last.hidden, 1 - last.unaffected]), r(f"{name}_cpg")[["pprob_gam", "pprob_b"]], SMOOTHED)


def test_sva(r, run):
    equals_limma(run(correct="sva", factors=5, scale="m"), r("limma_sva_irw"), SMOOTHED)


def test_smartsva(r, run):
    equals_limma(
        run(correct="smartsva", factors=5, scale="m", settings={"iterations": 18}), r("limma_smartsva"), SMOOTHED
    )
    # R's correlation passes the threshold by 7e-6 in round 18, which is within the smoother's error.
    assert run(correct="smartsva", factors=5, scale="m").counts["iterations"] in (18, 19)


def test_two_step_sva(r, run, blood):
    close(following(blood.variation, blood.variation.residual_vectors(5)), r("sva_twostep_lfdr"), SMOOTHED)
    result = run(correct="sva-two-step", factors=5, scale="m")
    close_up_to_sign(result.covariates, r("sva_twostep_sv"))
    equals_limma(result, r("limma_sva_twostep"))


def test_numbers_of_factors(r, blood):
    variations, scalars = (blood.variation, blood.beta_variation), r("scalars")["value"]
    assert [each.count("permutation") for each in variations] == r("num_sv_be").iloc[0].tolist()
    assert [each.count("random-matrix") for each in variations] == scalars[
        ["rmt.m_resid.dim", "rmt.beta_resid.dim"]
    ].tolist()


@pytest.mark.parametrize(("name", "residualise"), [("plain", "none"), ("age", "covariates")])
def test_refactor(r, run, blood, name, residualise):
    matrix = refactor.standardised(replace(blood, settings={"residualise": residualise}))
    assert matrix.cpgs[refactor.ranking(matrix, 5)].tolist() == r(f"refactor_{name}_ranking")["cpg"].tolist()
    result = run(correct="refactor", factors=5, scale="m", settings={"markers": 200, "residualise": residualise})
    close_up_to_sign(result.covariates, r(f"refactor_{name}_components").filter(like="rc"))
    if name == "plain":
        equals_limma(result, r("limma_refactor"))


@pytest.mark.parametrize("version", [2, 4])
def test_ruv(r, run, blood, version):
    controls, expected = r("ruv_controls").query("control == 1").index, r(f"ruv{version}")
    result = run(correct="ruv", factors=5, scale="m", controls=controls, settings={"ruv": version})
    close_up_to_sign(result.covariates, r(f"ruv{version}_w"))
    close(result.results["effect"], expected["beta"])
    fit = fit_linear(blood.outcome, blood.design.adjusted_for(result._analysis.adjustment.covariates))
    close(fit.variance, expected["sigma2"])
    close(fit.effect / fit.unscaled_se / np.sqrt(fit.variance), expected["t"])


def test_reffree_ewas_effects(r, run):
    result = run(correct="reffree-ewas", factors=5, settings={"bootstraps": 300})
    close(result.results["effect"], r("reffreeewas_fit")["beta_case"])
    ratio = result.results["se"] / r("reffreeewas_boot_case")["beta_sd_500"]
    assert ratio.median() == pytest.approx(1, abs=0.02)
    assert ratio.std() < 0.07
    options = {"correct": "reffree-ewas", "factors": 5, "p_values": "limma", "settings": {"bootstraps": 2}}
    gaps = cytowas.ewas(r("input_beta"), r("input_samples"), MODEL, **options)
    close(gaps.results["effect"], r("reffreeewas_fit_with_missing")["beta_case"])


def test_reffree_ewas_bootstrap(r, blood):
    resamples = r("reffreeewas_boot_indices", None).to_numpy().T - 1
    moments = Projection(blood.betas, blood.design, 5).bootstrap(resamples)
    close(np.transpose(moments), r("reffreeewas_boot_case")[["beta_mean", "beta_sd"]], 1e-12)


@pytest.mark.parametrize("iterations", [1, 10])
def test_cellmix(r, run, iterations):
    result = run(correct="reffree-cellmix", factors=4, settings={"iterations": iterations})
    close(result.estimates["proportions"], r(f"cellmix_k4_iter{iterations}_omega"))
    close(result.estimates["profiles"], r(f"cellmix_k4_iter{iterations}_mu"))
    if iterations == 10:
        equals_limma(result, r("limma_cellmix_beta"))


def test_cellmix_start(r, blood):
    close(cluster_means(blood.betas, clusters(blood.beta_variation.gram, 4)), r("cellmix_k4_start"))


@pytest.mark.parametrize("count", range(2, 9))
def test_cellmix_deviance(r, blood, count):
    labels = hierarchy.cut_tree(hierarchy.linkage(blood.betas.read().T, "complete"), count)[:, 0]
    start = fit_mixture(blood.betas, cluster_means(blood.betas, labels), 10).profiles
    copies = [np.bincount(drawn - 1, minlength=182) for drawn in r("cellmix_boot_indices", None).to_numpy().T]
    errors = [held_out_errors(blood.betas, start, each, 5).T for each in copies]
    deviances = [(np.log(2 * np.pi * inside) + outside / inside).sum() for inside, outside in errors]
    np.testing.assert_allclose(deviances, r("cellmix_deviance")[f"k{count}"].iloc[1:], rtol=EXACT)


def test_ewasher_mixed_model(r, blood):
    expected = r("lmm_cpg")
    matrix = blood.betas.select_rows(blood.betas.cpgs.get_indexer(expected.index))
    matrix = matrix.transform(lambda rows: (rows - rows.mean(axis=1)[:, None]) / rows.std(axis=1)[:, None])
    design, share = blood.design, r("lmm_null").index[-1]
    tests = mixed_tests(matrix, design.exposure, design.basis[:, :-1], np.arange(245), None, share)
    close(np.column_stack([tests.slope, tests.variance, tests.t**2]), expected[["beta", "sigma2", "f"]])
