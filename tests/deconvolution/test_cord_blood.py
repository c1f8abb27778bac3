"""Cord blood under a panel without nucleated red cells."""

import numpy as np
import pandas as pd
import pytest

import cytowas
from cytowas.deconvolution.cell_types import standard_name
from cytowas.deconvolution.cord_blood import sentinels

MEANS = cytowas.load_panel("blood6-450k").means
GROUPS = sentinels(list(MEANS)).drop(MEANS.index, errors="ignore")
ADULT, NEWBORN = {"falling": 0.35, "rising": 0.66, "nRBC": 0.9}, {"falling": 0.64, "rising": 0.41, "nRBC": 0.85}


def with_sentinels(betas, newborn):
    """Simulated blood with the sentinels' usual values added: a newborn's in the samples ``newborn``."""
    levels = pd.DataFrame({name: GROUPS.map(NEWBORN if name in newborn else ADULT) for name in betas})
    return pd.concat([betas, levels + np.random.default_rng(0).normal(0, 0.05, levels.shape)]).clip(0, 1)


@pytest.mark.parametrize("n", [4, 120])
def test_one_newborn_is_named_on_any_scale_and_keeps_its_fractions(n, tmp_path):
    betas = cytowas.simulate_blood(n, n_cpgs=len(MEANS)).betas
    betas, newborn = 0.1 + 0.8 * betas**1.2, betas.columns[2]
    both = with_sentinels(betas, [newborn])
    both.mask(both.index.isin(GROUPS.index[::3])[:, None] & (both > 0)).to_csv(tmp_path / "betas.csv")
    result = cytowas.deconvolve(tmp_path / "betas.csv")
    assert result.diagnostics.query("poor_fit").index.tolist() == [newborn]
    assert f"1 sample ({newborn}). They look like cord blood" in result.notes[0]
    assert "idol-cord-517" in result.notes[0]
    np.testing.assert_allclose(result.fractions, cytowas.deconvolve(betas).fractions, atol=1e-9)


def test_neither_a_failed_array_nor_a_cord_panel_gets_the_advice():
    betas = with_sentinels(pd.DataFrame({"blood": MEANS.mean(axis=1), "flat": 0.5}), ["blood", "flat"])
    assert "failed array" in cytowas.deconvolve(betas[["flat"]]).notes[0]
    with_red_cells = MEANS.rename(columns={"NK": "nRBC"})
    assert not cytowas.deconvolve(betas[["blood"]], panel=with_red_cells).diagnostics["poor_fit"].any()


def test_an_ewas_of_cord_blood_is_told_and_still_adjusts_for_fractions():
    study = cytowas.simulate_blood(40, n_cpgs=1000)
    result = cytowas.ewas(with_sentinels(study.betas, study.betas.columns), study.samples, "~ case")
    assert any("look like cord blood" in note for note in result.notes)
    assert {"CD4T", "Mono"} <= set(result.covariates)


def test_red_cells_are_measured_in_a_source_that_did_not_choose_their_cpgs(validation_data):
    means = pd.read_csv(validation_data / "panels/ewastools/deGoede.csv.gz", index_col=0).rename(columns=standard_name)
    leukocytes = means[["Gran", "Mono", "Bcell", "CD4T", "CD8T", "NK"]] @ np.array([0.5, 0.1, 0.1, 0.2, 0.05, 0.05])
    share = np.array([0, 0.1, 0.3, 0.4])
    betas = pd.DataFrame(np.outer(leukocytes, 1 - share) + np.outer(means["nRBC"], share), means.index, list("abcd"))
    result = cytowas.deconvolve(betas, panel="blood6-450k")
    np.testing.assert_allclose(result.diagnostics["unexplained"][1:], share[1:], atol=0.07)
    assert result.diagnostics["poor_fit"].tolist() == [False, False, True, True]
    assert "2 samples (c, d). They look like cord blood" in result.notes[1]


def test_an_annotation_that_arrays_do_not_need_is_said_to_be_unused():
    annotation = pd.DataFrame({"chr": "1", "pos": range(1, len(MEANS) + 1)}, MEANS.index)
    assert "has no effect" in cytowas.deconvolve(MEANS, annotation=annotation).notes[0]
