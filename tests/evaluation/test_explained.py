from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm

import cytowas
from cytowas.deconvolution.composition import estimate_composition
from cytowas.evaluation.explained import explained_variance
from cytowas.io.matrices.betas import read_betas


@pytest.fixture(scope="module")
def cohort():
    study = cytowas.simulate_blood(80, n_cpgs=1100, affected=0, batch_sd=0, seed=3)
    # The markers that this panel lacks are CpGs that truly follow the cell types.
    matrix, panel = read_betas(study.betas.iloc[:600]), cytowas.load_panel("blood6-450k").means.iloc[::6]
    return study, matrix, estimate_composition(matrix, cytowas.load_panel(panel))


def compared(cohort, errors, seed, swaps=39):
    """Two panels whose fractions are the true ones plus these errors."""
    (study, matrix, found), rng = cohort, np.random.default_rng(seed)
    noisy = [
        replace(found, panel=replace(found.panel, name=name), fractions=study.fractions + rng.normal(0, sd, (80, 6)))
        for name, sd in zip("ab", errors, strict=True)
    ]
    return explained_variance(matrix, noisy, swaps, seed).comparisons.iloc[0]


def test_r2_is_that_of_statsmodels_with_missing_values_and_in_any_order(cohort):
    betas = cohort[0].betas.copy()
    betas.iloc[700, :9], betas.iloc[701] = np.nan, 0.4
    panels = ["blood6-450k", cytowas.load_panel("blood6-450k").means.iloc[::10]]
    result, turned = (
        cytowas.evaluate_panel(panels, betas=given, permutations=19) for given in (betas, betas.iloc[:, ::-1])
    )
    design = sm.add_constant(result.fractions["blood6-450k"].drop(columns="Neu"))
    for row in (0, 700, 900):
        assert result.explained.iloc[row, 0] == pytest.approx(sm.OLS(betas.iloc[row], design, "drop").fit().rsquared)
    assert result.explained.iloc[701].isna().all()
    more = result.explained.iloc[600:].dropna().diff(axis=1).iloc[:, 1] < 0
    assert result.explained_tests[["cpgs", "share"]].iloc[0].tolist() == pytest.approx([499, more.mean()])
    assert result.explained_tests["p"].item() == turned.explained_tests["p"].item()


def test_the_more_accurate_panel_explains_more(cohort):
    better, worse = compared(cohort, (0.002, 0.04), 0), compared(cohort, (0.04, 0.002), 0)
    assert better["share"] > 0.6 > 0.4 > worse["share"]
    assert better["p"] == worse["p"] == 1 / 40


def test_equally_accurate_panels_rarely_differ(cohort):
    p = np.array([compared(cohort, (0.02, 0.02), seed, 19)["p"] for seed in range(40)])
    assert (p <= 0.05).sum() <= 6
    assert 0.38 < p.mean() < 0.68
    assert compared(cohort, (0, 0), 0)[["share", "p"]].tolist() == [0.5, 1.0]


def test_what_cannot_be_measured_is_left_out_with_a_note(cohort):
    panels, betas = ["blood6-450k", "blood6-450k"], cohort[0].betas
    small, markers = (cytowas.evaluate_panel(panels, betas=part) for part in (betas.iloc[:, :6], betas.iloc[:600]))
    assert small.explained is small.explained_tests is None
    assert any("too few to measure" in note for note in small.notes)
    assert markers.explained is None
    assert any("only the panels' markers" in note for note in markers.notes)


def test_on_real_blood_a_whole_reference_explains_more_than_a_tenth_of_it(validation_data):
    folder = validation_data / "cohorts/arthritis-100"
    whole = cytowas.load_panel(folder / "reference.csv.gz")
    result = cytowas.evaluate_panel([whole, whole.means.iloc[::10]], betas=folder / "betas.csv.gz", permutations=19)
    assert result.explained_tests["cpgs"].item() == 3000
    assert result.explained_tests["share"].item() > 0.5
    assert any("compared at their markers" in note for note in result.notes)
