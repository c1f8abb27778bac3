"""Cells that the panel lacks, and limits of detection."""

import numpy as np
import pandas as pd
import pytest

import cytowas

MEANS = cytowas.load_panel("blood6-450k").means


def blood(n, rng, absent=()):
    """Simulated blood: betas, and the true fractions."""
    truth = pd.DataFrame(rng.dirichlet(np.full(6, 3.0), n), columns=MEANS.columns).rename(index="s{}".format)
    truth[list(absent)] = 0.0
    truth = truth.div(truth.sum(axis=1), axis=0)
    return MEANS @ truth.T + rng.normal(0, 0.02, (len(MEANS), n)), truth


def with_foreign_cells(betas, share, rng):
    """Adds a type that is like blood at half the markers, and low or high at random at the rest."""
    foreign = np.where(rng.random(len(MEANS)) < 0.5, MEANS.median(axis=1), rng.choice([0.1, 0.9], len(MEANS)))
    return (1 - share) * betas + np.outer(foreign, share)


def test_foreign_cells_are_measured_flagged_and_described():
    rng, share = np.random.default_rng(0), np.array([0, 0, 0.25, 0.3, 0.4, 0.5])
    result = cytowas.deconvolve(with_foreign_cells(blood(6, rng)[0], share, rng).clip(0, 1))
    np.testing.assert_allclose(result.diagnostics["unexplained"], share, rtol=0.35, atol=0.02)
    assert result.diagnostics["poor_fit"].tolist() == list(share > 0)
    assert "Poor fit to blood6-450k in 4 samples" in result.notes[0]
    assert "Try the panel saliva" in result.notes[0]


def test_a_left_out_type_is_found_on_average():
    rng, errors = np.random.default_rng(0), []
    for means in (MEANS, cytowas.load_panel("blood6-epic").means):
        truth = pd.DataFrame(rng.dirichlet(np.full(6, 2.0), 30), columns=means.columns).rename(index=str)
        betas = (means @ truth.T + rng.normal(0, 0.02, (len(means), 30))).clip(0, 1)
        for name, true in truth.items():
            found = cytowas.deconvolve(betas, panel=means.drop(columns=name)).diagnostics["unexplained"]
            errors.append((found - true)[true >= 0.1])
    assert abs(pd.concat(errors).mean()) < 0.05
    assert pd.concat(errors).abs().mean() < 0.06


def test_a_type_that_a_panel_was_built_without_is_found(validation_data):
    betas, sheet = (
        pd.read_csv(validation_data / "sorted/blood" / name, index_col=0) for name in ("betas.csv.gz", "samples.csv")
    )
    held = sheet.drop_duplicates("cell_type")["cell_type"]
    kept = sheet.drop(index=held.index).query("cell_type != 'NK'")
    share = np.array([0.0, 0.2, 0.3, 0.4])
    mixed = betas[held.index] @ np.where((held == "NK").to_numpy()[:, None], share, (1 - share) / 5)
    result = cytowas.deconvolve(mixed.rename(columns=str), panel=cytowas.build_panel(betas[kept.index], kept, folds=0))
    np.testing.assert_allclose(result.diagnostics["unexplained"], share, atol=0.07)


def test_another_blood_cell_suggests_the_cord_panel():
    betas = 0.5 * blood(3, np.random.default_rng(0), ["Mono"])[0].add(MEANS["Mono"], axis=0)
    assert "idol-cord-517" in cytowas.deconvolve(betas, panel=MEANS.drop(columns="Mono")).notes[0]


def test_technical_misfit_is_not_unknown_cells():
    rng = np.random.default_rng(0)
    betas = 0.07 + 0.85 * blood(20, rng)[0].clip(0, 1) ** 1.2 + rng.normal(0, 0.03, (len(MEANS), 1))
    diagnostics = cytowas.deconvolve(betas.mask(rng.random(betas.shape) < 0.02, rng.random(betas.shape))).diagnostics
    assert diagnostics["unexplained"].max() < 0.05 < diagnostics["fit_error"].max()
    assert not diagnostics["poor_fit"].any()


def test_the_share_depends_neither_on_the_method_nor_on_other_samples():
    rng = np.random.default_rng(0)
    betas = with_foreign_cells(blood(3, rng)[0], np.array([0.3, 0, 0.5]), rng).clip(0, 1)
    betas = betas.mask(rng.random(betas.shape) < 0.2)
    together, alone = cytowas.deconvolve(betas), cytowas.deconvolve(betas[["s0"]].dropna(), method="nnls")
    assert alone.diagnostics.at["s0", "unexplained"] == pytest.approx(together.diagnostics.at["s0", "unexplained"])


@pytest.mark.parametrize("method", ["auto", "houseman", "nnls"])
def test_a_blank_array_is_flagged(method):
    betas = pd.DataFrame({"pure": MEANS["Neu"], "blank": 0.0, "flat": 0.5})
    result = cytowas.deconvolve(betas, method=method)
    assert result.diagnostics["poor_fit"].tolist() == [False, True, True]
    assert "failed array" in result.notes[0]


def test_one_poor_sample_is_named_in_a_large_study():
    rng = np.random.default_rng(0)
    result = cytowas.deconvolve(with_foreign_cells(blood(150, rng)[0], 0.3 * (np.arange(150) == 7), rng).clip(0, 1))
    assert "in 1 sample (s7)" in result.notes[0]


def test_an_absent_type_is_below_its_limit_and_a_common_one_above():
    betas, truth = blood(60, np.random.default_rng(0), ["NK"])
    result = cytowas.deconvolve(betas.clip(0, 1))
    intervals = result.intervals.assign(true=truth.to_numpy().ravel())
    assert intervals.query("cell_type == 'NK'")["below_detection"].mean() >= 0.95
    assert not intervals.query("true > 0.06")["below_detection"].any()
    assert result.detection_limits.between(0.002, 0.04).all()


@pytest.mark.parametrize(
    ("cohort", "panel"),
    [
        ("blood-reinius-6", "auto"),
        ("blood-10", "auto"),
        ("arthritis-50", "auto"),
        ("arthritis-100", "reference.csv.gz"),
    ],
)
def test_real_whole_blood_is_not_flagged(cohort, panel, validation_data):
    folder = validation_data / "cohorts" / cohort
    result = cytowas.deconvolve(folder / "betas.csv.gz", panel=panel if panel == "auto" else folder / panel)
    assert not result.diagnostics["poor_fit"].any()
    assert result.diagnostics["unexplained"].mean() < 0.03


def test_real_saliva_is_flagged_and_its_immune_cells_are_neutrophils(validation_data, tmp_path):
    arrays, pairs = validation_data / "arrays", tmp_path / "pairs"
    pairs.mkdir()
    for path in arrays.glob("hm450-saliva/GSM18651[46]8_*"):
        (pairs / path.name).symlink_to(path)
    files = {"manifest": arrays / "manifests/hm450_probes.csv.gz", "controls": arrays / "manifests/hm450_controls.csv"}
    betas, broad = cytowas.preprocess(pairs, **files).betas, validation_data / "panels/epidish/centEpiFibIC.csv.gz"
    as_blood = cytowas.deconvolve(betas)
    divided = cytowas.deconvolve(betas, panel=broad, within={"IC": "blood6-450k"}).fractions
    assert as_blood.diagnostics["poor_fit"].all()
    assert "Try the panel saliva" in as_blood.notes[0]
    np.testing.assert_allclose(as_blood.diagnostics["unexplained"], divided["Epi"], atol=0.12)
    assert (divided["Neu"] > 0.6 * (1 - divided["Epi"])).all()
