import numpy as np
import pandas as pd
import pytest

import cytowas
from cytowas import InputError

PANEL = cytowas.load_panel("blood6-450k")


@pytest.mark.parametrize("suffixes", [("_BC11", "_TC110"), ("", "")])
def test_epicv2_replicates_are_averaged_and_counted(suffixes, study, tmp_path):
    replicate = study.betas.iloc[:50].add_suffix(suffixes[1], axis=0) + 0.02
    first = study.betas.add_suffix(suffixes[0], axis=0)
    first.iloc[:50] -= 0.02
    pd.concat([first, replicate]).to_csv(tmp_path / "betas.csv")
    result = cytowas.deconvolve(tmp_path / "betas.csv")
    pd.testing.assert_frame_equal(result.fractions, cytowas.deconvolve(study.betas).fractions)
    assert result.counts["replicate_probes_averaged"] == 50
    assert (result.diagnostics["markers"] == 600).all()


def test_the_panel_follows_the_array():
    epic = cytowas.simulate_blood(2, n_cpgs=600, panel="blood6-epic").betas
    older = cytowas.simulate_blood(2, n_cpgs=600).betas
    both = epic.combine_first(older)
    assert cytowas.deconvolve(both.sample(frac=0.8, random_state=0)).panel.name == "blood6-epic"
    assert cytowas.deconvolve(older.combine_first(epic.iloc[:100])).panel.name == "blood6-450k"


def test_no_markers_is_refused_with_ids_from_both_sides(study, tmp_path):
    study.betas.iloc[600:].to_csv(tmp_path / "betas.csv")
    with pytest.raises(InputError, match=r"0 of the 600.*include cg\d+.*look like sim0000001"):
        cytowas.deconvolve(tmp_path / "betas.csv")


def test_losing_one_types_markers_is_refused_or_leaves_that_sample_out(study):
    lost = PANEL.marks.index[PANEL.marks == "Bcell"]
    with pytest.raises(InputError, match=f"Bcell 0/100.*so Bcell cannot be told apart.*{lost[0]}"):
        cytowas.deconvolve(study.betas.drop(lost))
    betas = study.betas.copy()
    betas.loc[lost, "S0002"] = np.nan
    result = cytowas.deconvolve(betas)
    assert result.fractions.index[result.fractions["Neu"].isna()].tolist() == ["S0002"]
    assert result.counts["samples_with_too_few_markers"] == 1


def test_another_tissue_is_flagged(study):
    betas = study.betas.assign(other=np.random.default_rng(0).permutation(study.betas["S0001"]))
    diagnostics = cytowas.deconvolve(betas).diagnostics
    assert diagnostics.index[diagnostics["poor_fit"]].tolist() == ["other"]


@pytest.mark.parametrize(
    ("means", "message"),
    [
        (PANEL.means.assign(Gran=0.9 * PANEL.means["Neu"]), "Gran includes Neu"),
        (PANEL.means.assign(Twin=PANEL.means["NK"] + 0.001), "cannot tell NK from Twin"),
        (PANEL.means[["Neu"]], "1 cell type"),
        (100 * PANEL.means, "percentages.*Convert them"),
        ("blood7", "blood6-450k"),
    ],
)
def test_unusable_panels_are_refused(means, message, study):
    with pytest.raises(InputError, match=message):
        cytowas.deconvolve(study.betas, panel=means)


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("blood6-450k", "blood6_450k_reinius"),
        ("blood6-epic", "blood6_epic_salas2018"),
        ("blood12-epic", "blood12_epic"),
    ],
)
def test_embedded_panels_equal_their_source(name, source, validation_data):
    table = pd.read_csv(validation_data / f"embeddable/blood-panels/{source}.csv.gz", index_col=0)
    pd.testing.assert_frame_equal(cytowas.load_panel(name).means, table, atol=1.1e-5)
