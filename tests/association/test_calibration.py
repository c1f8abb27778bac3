"""Quick forms of validation/default_ewas.py."""

import numpy as np
import pandas as pd
import pytest

import cytowas

LIMMA = {"correct": "none", "p_values": "limma"}


def score(results, affected):
    hits = results["fdr"] < 0.05
    return (hits & ~affected).sum() / max(hits.sum(), 1), hits[affected].mean()


def null_runs_with_hits(betas, kind, runs, **options):
    rng, n, found = np.random.default_rng(0), betas.shape[1], 0
    for _ in range(runs):
        x = rng.lognormal(size=n) if kind == "log-normal" else rng.permutation(np.arange(n) < kind)
        found += len(cytowas.ewas(betas, pd.DataFrame({"x": x}, betas.columns), "~ x", **options).hits) > 0
    return found


@pytest.mark.parametrize(("affected", "correct"), [(0.03, "auto"), (0.3, "auto"), (0.03, "latent")])
def test_confounding_is_removed_at_little_cost_in_power(affected, correct):
    scores = []
    for seed in range(5):
        study = cytowas.simulate_blood(100, n_cpgs=3000, affected=affected, effect=0.018, seed=seed)
        sheet = study.samples.join(study.fractions).join(study.batch)
        oracle = cytowas.ewas(study.betas, sheet, "~ case + NK + Bcell + CD4T + CD8T + Mono + batch", **LIMMA)
        result = cytowas.ewas(study.betas, sheet, "~ case", correct=correct)
        scores.append(
            [score(table, study.effects != 0) for table in (result.results, oracle.results, result.unadjusted)]
        )
    (false_share, power), (_, best), (uncorrected, _) = np.mean(scores, axis=0)
    assert false_share <= 0.08 < 0.5 < uncorrected
    assert power >= 0.9 * best


def test_factors_remove_confounding_when_a_quarter_of_some_samples_is_missing():
    study = cytowas.simulate_blood(100, n_cpgs=3000, affected=0, seed=0)
    rng = np.random.default_rng(0)
    betas = study.betas.mask(rng.random(study.betas.shape) < 0.25 * study.samples["case"].to_numpy())
    result = cytowas.ewas(betas, study.samples, "~ case", correct="latent")
    assert result.covariates.shape[1] == 6
    assert 0.9 < result.inflation < 1.1


@pytest.mark.parametrize(("n", "kind"), [(80, "log-normal"), (80, 5), (80, 2), (10, 5)])
def test_outliers_and_genotypes_give_no_false_hits(n, kind):
    rng = np.random.default_rng(1)
    betas = 0.2 + 0.01 * rng.standard_t(4, (3000, n)).clip(-15, 15)
    betas[:1200] += 0.3 * rng.binomial(2, rng.uniform(0.005, 0.4, (1200, 1)), (1200, n))
    betas = pd.DataFrame(betas, columns=[f"S{i}" for i in range(n)])
    assert null_runs_with_hits(betas, kind, 20, **LIMMA) >= 6
    assert null_runs_with_hits(betas, kind, 20, correct="none") <= 3


@pytest.mark.parametrize("n", [6, 12, 30])
def test_small_studies_keep_their_power(n):
    study = cytowas.simulate_blood(n, n_cpgs=3000, affected=0.03, effect=0.3 / n**0.5, cell_shift=0, batch_sd=0)
    betas, affected = study.betas.iloc[600:], study.effects.iloc[600:] != 0
    default, plain = (cytowas.ewas(betas, study.samples, "~ case", **options) for options in ({}, LIMMA))
    assert score(default.results, affected)[1] >= 0.8 * score(plain.results, affected)[1] > 0.3


@pytest.mark.parametrize("kind", [50, "log-normal", 5])
@pytest.mark.parametrize("cohort", ["cohorts/arthritis-100/betas.csv.gz", "expected/hnscc/input_beta.csv.gz"])
def test_null_exposures_on_real_blood_rarely_find_anything(cohort, kind, validation_data):
    # A true rate of one in twenty passes 4 of 25 less than once in a hundred times.
    assert null_runs_with_hits(pd.read_csv(validation_data / cohort, index_col=0), kind, 25) <= 4


def test_effects_that_vary_with_dose_are_not_mistaken_for_a_factor():
    study, rng = cytowas.simulate_blood(200, n_cpgs=8000, affected=0, seed=2), np.random.default_rng(0)
    effects = pd.Series(0.0, study.betas.index)
    effects.iloc[-100:] = -rng.exponential(0.04, 100)
    betas = study.betas + np.outer(effects, study.samples["case"] * rng.gamma(4, 1 / 4, 200))
    oracle = cytowas.ewas(betas.clip(0, 1), study.samples.join(study.batch), "~ case + batch", correct="reference")
    result = cytowas.ewas(betas.clip(0, 1), study.samples, "~ case")
    assert score(result.results, effects != 0)[1] >= 0.9 * score(oracle.results, effects != 0)[1] > 0.5
