import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cytowas
from cytowas import InputError
from cytowas.deconvolution.folder import write_folder
from cytowas.selection.folds import held_out
from cytowas.simulation.mixtures import mix

FORMAT_1 = Path(__file__).parent / "format_1"


@pytest.fixture(scope="module")
def built(cells):
    return cytowas.build_panel(*cells.purified(12))


def rmse(fractions, truth):
    return np.sqrt(((fractions - truth) ** 2).mean()).mean()


def test_auto_beats_the_same_markers_without_their_covariance(built, cells):
    betas, truth = cells.mixed(200)
    error = rmse(cytowas.deconvolve(betas, panel=built.panel).fractions, truth)
    assert error < 0.7 * rmse(cytowas.deconvolve(betas, panel=built.panel.means).fractions, truth)
    assert error == pytest.approx(built.cross_validation.query("method == 'auto'")["rmse"].mean(), rel=0.35)


@pytest.mark.parametrize("method", ["auto", "houseman"])
def test_intervals_cover_new_donors(method, built, cells):
    betas, truth = cells.mixed(300)
    intervals = cytowas.deconvolve(betas, panel=built.panel, method=method).intervals
    true = truth.to_numpy().ravel()
    assert 0.85 <= np.mean((intervals["lower"] <= true) & (true <= intervals["upper"])) <= 0.95


def test_a_built_panel_withstands_failed_probes_and_keeps_samples_apart(built, cells):
    betas, truth = cells.mixed(40)
    rng = np.random.default_rng(0)
    damaged = (0.05 + 0.9 * betas).mask(rng.random(betas.shape) < 0.02, 0.0).mask(rng.random(betas.shape) < 0.2)
    together = cytowas.deconvolve(damaged, panel=built.panel)
    assert rmse(together.fractions, truth) < 2 * rmse(cytowas.deconvolve(betas, panel=built.panel).fractions, truth)
    alone = cytowas.deconvolve(damaged[["mix3"]].dropna(), panel=built.panel)
    pd.testing.assert_frame_equal(alone.intervals, together.intervals.loc[["mix3"]], rtol=0, atol=1e-9)


def test_auto_beats_minfi_on_real_held_out_donors(validation_data):
    betas, sheet = (
        pd.read_csv(validation_data / "sorted/brain" / f, index_col=0) for f in ("betas.csv.gz", "samples.csv")
    )
    building = sheet["donor"].isin(sheet["donor"].unique()[::2])
    others = sheet[~building]
    codes = pd.factorize(others["cell_type"], sort=True)[0]
    mixed, truth = mix(betas[others.index].to_numpy(), codes, np.zeros((len(betas), 2)), 100, np.random.default_rng(0))
    mixed = pd.DataFrame(mixed.T, betas.index)

    def error(select, method):
        panel = cytowas.build_panel(betas, sheet[building], select=select, folds=0).panel
        return rmse(cytowas.deconvolve(mixed, panel=panel, method=method).fractions, truth)

    assert error("auto", "auto") < 0.85 * min(error("minfi", "nnls"), error("minfi", "rpc"))


@pytest.mark.parametrize("select", ["auto", "anova"])
def test_cross_validation_finds_nothing_in_noise(select):
    # Markers chosen outside the folds would separate these types almost perfectly.
    betas = pd.DataFrame(np.random.default_rng(0).normal(0.5, 0.1, (3000, 24))).rename(index="cg{:08d}".format)
    sheet = pd.DataFrame({"id": range(24), "cell_type": ["x", "y"] * 12})
    result = cytowas.build_panel(betas, sheet, select=select, size=100, folds=3)
    assert result.cross_validation["r2"].max() < 0.1
    assert "cannot reliably tell apart x and y" in result.notes[0]


def test_tuning_leaves_the_usual_size_when_few_cpgs_are_markers():
    rng = np.random.default_rng(0)
    betas = pd.DataFrame(rng.normal(0.5, 0.05, (3000, 8))).rename(index="cg{:08d}".format)
    betas.iloc[:40] += np.outer(np.tile([0.15, -0.15], 20), [1, -1] * 4)
    result = cytowas.build_panel(betas, pd.DataFrame({"id": range(8), "cell_type": ["x", "y"] * 4}), size=[40, 1000])
    assert len(result.panel.means) == 40
    assert result.panel.means.index.isin(betas.index[:40]).mean() > 0.9
    assert result.tuning.query("chosen")["size"].item() == 40


def test_types_that_are_the_same_are_named(cells):
    betas, sheet = cells.purified(8)
    sheet.loc[(sheet["cell_type"] == "NK") & (sheet["donor"] < 4), "cell_type"] = "NK2"
    assert "tell apart NK and NK2:" in cytowas.build_panel(betas, sheet, select="anova", folds=2).notes[0]
    betas, sheet = cells.purified(3)
    betas.iloc[:, 3::4] = betas.iloc[:, 0::4].to_numpy()
    with pytest.raises(InputError, match="cannot tell Bcell from NK"):
        cytowas.build_panel(betas, sheet)


def test_donors_stay_in_one_fold(built):
    assert built.folds.groupby(built.folds.index.str.partition("_").get_level_values(0)).nunique().max() == 1
    assert built.folds.nunique() == 5


@given(st.integers(0, 10**6), st.integers(2, 6), st.integers(2, 6))
def test_folds_have_every_type_and_split_no_donor(seed, n_types, folds):
    rng = np.random.default_rng(seed)
    has = rng.random((12, n_types)) < 0.5
    has[:3] = True
    donors, codes = np.nonzero(has)
    masks = held_out(codes, donors, folds, rng)
    assert 2 <= len(masks) <= folds
    assert (np.sum(masks, axis=0) == 1).all()
    for mask in masks:
        assert set(codes[mask]) == set(codes[~mask]) == set(range(n_types))
        assert not set(donors[mask]) & set(donors[~mask])


@pytest.mark.parametrize("select", ["auto", "anova", "minfi", "idol"])
def test_two_replicates_build_but_claim_no_accuracy(select, cells):
    result = cytowas.build_panel(*cells.purified(2), select=select, iterations=3)
    assert result.cross_validation is None
    assert any("Too few replicates to cross-validate: Bcell, CD4T, Gran, NK" in note for note in result.notes)


def test_mixtures_are_one_donors_cells():
    donors, codes = np.repeat(range(4), 3), np.tile(range(3), 4)
    betas = np.vstack([donors / 4, codes == 1, np.where(donors == 0, np.nan, 0.5)])
    mixed, fractions = mix(betas, codes, np.full((3, 3), 0.25), 50, np.random.default_rng(0), donors, noise=0)
    np.testing.assert_allclose(mixed[:, 1], fractions[:, 1])
    assert set(mixed[:, 0].round(9)) == {0, 0.25, 0.5, 0.75}
    np.testing.assert_allclose(mixed[:, 2], np.where(mixed[:, 0] == 0, 0.25, 0.5))


def test_candidates_can_be_limited_across_arrays_and_scales(cells):
    betas, sheet = cells.purified(4)
    betas.iloc[::5, 3] = np.nan
    study = cells.mixed(2)[0].iloc[100:].rename(index="{}_BC21".format)
    betas = pd.concat([betas.rename(index="{}_TC11".format), betas.iloc[100:110].rename(index="{}_TC12".format)])
    result = cytowas.build_panel(betas, sheet, probes=list(cells.cpgs[1::3]), shared_with=100 * study, folds=2)
    assert set(result.panel.means.index) == set(cells.cpgs[100::3])
    assert result.cross_validation.query("method == 'auto'")["rmse"].max() < 0.1
    assert "missing in 1 purified sample (d0_NK)" in result.notes[0]


def test_the_result_does_not_depend_on_threads(built, cells):
    again = cytowas.build_panel(*cells.purified(12), threads=1)
    pd.testing.assert_frame_equal(again.panel.noise, built.panel.noise)
    pd.testing.assert_frame_equal(again.cross_validation, built.cross_validation)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"select": "best"}, "choose from"),
        ({"size": 3}, "more than 4"),
        ({"select": "anova", "size": [50, 60]}, "one size="),
        ({"select": "idol", "size": 5000}, "cannot be drawn"),
        ({"folds": 1}, "at least 2"),
        ({"delta": 2}, "between 0 and 1"),
        ({"train": "mixed.csv"}, "go together"),
        ({"probes": ["cg99999999"]}, "Only 0 .*cg00000000.*cg99999999"),
        ({"donor": "person"}, "no column person"),
    ],
)
def test_mistaken_options_are_refused(options, message, cells):
    with pytest.raises(InputError, match=message):
        cytowas.build_panel(*cells.purified(3), **options)


def test_a_saved_folder_is_the_same_panel(built, cells, tmp_path):
    betas = cells.mixed(5)[0]
    saved = cytowas.deconvolve(betas, panel=built.save(tmp_path / "panel", report=False))
    pd.testing.assert_frame_equal(saved.intervals, cytowas.deconvolve(betas, panel=built.panel).intervals, rtol=1e-12)
    assert cytowas.load_panel(tmp_path / "panel/panel.csv").noise is None


def test_the_command_builds_reports_and_keeps_names_as_text(cells, tmp_path, command):
    betas, sheet = cells.purified(3)
    names = {"NK": "=<b>NK$_{", "Gran": "pos"}
    betas.to_csv(tmp_path / "betas.csv")
    sheet.replace(names).to_csv(tmp_path / "samples.csv")
    options = ["--select", "idol", "--size", "20", "--size", "30", "--iterations", "5"]
    status, _, messages = command("panel", "build", tmp_path, *options, "-o", tmp_path / "out")
    assert status == 0
    assert "Cross-validated RMSE on simulated mixtures" in messages
    assert set(cytowas.load_panel(tmp_path / "out").cell_types) == {"Bcell", "CD4T", *names.values()}
    assert (tmp_path / "out/panel.csv").read_text().startswith("cpg,'=<b>NK")
    assert len(pd.read_csv(tmp_path / "out/convergence.csv")) == 5
    page = (tmp_path / "out/report.html").read_text()
    assert "Training error is not accuracy" in page
    assert "<b>" not in page


def test_a_format_1_folder_opens():
    panel = cytowas.load_panel(FORMAT_1)
    assert (panel.cell_types, panel.noise.shape, panel.calibration.loc["auto", "B"]) == (["A", "B"], (8, 2), 3.0)
    result = cytowas.deconvolve((panel.means @ [0.3, 0.7]).to_frame("mixed"), panel=FORMAT_1)
    np.testing.assert_allclose(result.fractions, [[0.3, 0.7]])


def test_a_format_2_folder_opens():
    panel = cytowas.load_panel(FORMAT_1.with_name("format_2"))
    assert (list(panel.subtypes), panel.unexplained_limit, panel.calibration_format) == (["A", "A", "B"], 0.4, 2)
    result = cytowas.deconvolve((panel.subtypes @ [0.3, 0.0, 0.7]).to_frame("mixed"), panel=panel)
    np.testing.assert_allclose(result.fractions, [[0.3, 0.7]])


# The widths that version 0.2.0 gave.
@pytest.mark.parametrize(("method", "released"), [("auto", [0.0569, 0.0968]), ("houseman", [0.0615, 0.0979])])
def test_a_format_1_folder_keeps_its_calibrated_intervals(method, released):
    betas = cytowas.load_panel(FORMAT_1).means @ [0.3, 0.7] + 0.01 * np.array([1, -2, 3, 0, -1, 2, -3, 1])
    result = cytowas.deconvolve(betas.to_frame("mixed"), panel=FORMAT_1, method=method)
    assert "cross-validated" in repr(result)
    np.testing.assert_allclose(result.intervals["upper"] - result.intervals["lower"], released, rtol=0.02)


@pytest.fixture(scope="module")
def varied(cells):
    """Cells whose NK come in two kinds, each of which shares some of another type's markers."""
    betas, sheet = cells.purified(8)
    for kind, other in enumerate((0, 1)):
        chosen = ((sheet["cell_type"] == "NK") & (sheet["donor"] % 2 == kind)).to_numpy()
        betas.iloc[other:100:4, chosen] += cells.means[other:100:4, [other]] - 0.5
    return betas.clip(0, 1), sheet


def test_a_varied_type_gets_subtypes_and_they_are_saved(varied, tmp_path):
    built = cytowas.build_panel(*varied, folds=2)
    counts = built.panel.subtypes.columns.value_counts()
    assert counts["NK"] > 1
    saved = cytowas.load_panel(built.save(tmp_path / "panel", report=False))
    assert json.loads((tmp_path / "panel/panel.json").read_text())["format"] == 2
    pd.testing.assert_frame_equal(saved.subtypes, built.panel.subtypes)
    assert (saved.unexplained_limit, saved.factor_types) == (built.panel.unexplained_limit, built.panel.factor_types)
    pure = varied[0].loc[:, varied[1]["cell_type"] == "NK"]
    assert cytowas.deconvolve(pure, panel=saved).fractions["NK"].min() > 0.95
    assert cytowas.deconvolve(pure, panel=replace(saved, subtypes=None)).fractions["NK"].min() < 0.9


def test_a_types_factor_corrects_only_the_samples_that_have_the_type(cells):
    # NK sorts vary along one direction: a visible pattern, together with what passes for CD4T in place of B cells.
    visible, hidden = np.random.default_rng(0).normal(0, 0.05, len(cells.cpgs)), cells.means @ [-0.2, 0.2, 0, 0]
    noise = pd.DataFrame({"variance": 1e-4, "factor1": visible + hidden}, cells.cpgs)
    panel = replace(cytowas.load_panel(pd.DataFrame(cells.means, cells.cpgs)), noise=noise, factor_types=(3,))
    truth = np.array([[0.2, 0.2, 0.2, 0.4], [0.4, 0.3, 0.3, 0.0]])
    betas = cells.means @ truth.T + 0.5 * np.column_stack([visible + hidden, visible])
    own, pooled = (
        np.abs(cytowas.deconvolve(pd.DataFrame(betas, cells.cpgs, ["a", "b"]), panel=p).fractions - truth).max(axis=1)
        for p in (panel, replace(panel, factor_types=None))
    )
    assert own["a"] < 0.001
    assert own["b"] < pooled["b"] / 2


def test_a_folder_whose_factors_have_no_such_types_is_refused(built, tmp_path):
    write_folder(replace(built.panel, factor_types=(9,) * len(built.panel.factor_types)), tmp_path)
    with pytest.raises(InputError, match="damaged"):
        cytowas.load_panel(tmp_path)


def test_a_build_says_what_to_expect_from_another_laboratory(built):
    scores = built.cross_validation.groupby("method")[["rmse", "rmse_other_lab"]].mean()
    assert (scores["rmse_other_lab"] > scores["rmse"]).all()


@pytest.mark.parametrize("name", ["cpg", "NA", "1"])
def test_a_cell_type_may_have_any_name(name, cells, tmp_path):
    betas, sheet = cells.purified(2)
    panel = cytowas.build_panel(betas, sheet, folds=0).panel
    panel = replace(panel, means=panel.means.rename(columns={"NK": name}))
    write_folder(panel, tmp_path)
    pd.testing.assert_frame_equal(cytowas.load_panel(tmp_path).means, panel.means)


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("panel.json", json.dumps({"format": 3}), "has format 3.*Upgrade"),
        ("panel.json", "{", "damaged"),
        ("noise.csv", "cpg,variance\ncg00000001,0.1\n", "damaged"),
        ("panel.csv", "cpg,B,A\ncg00000001,0.1,0.9\n", "different cell types"),
    ],
)
def test_other_folders_are_refused(file, text, message, tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "panel")
    (folder / file).write_text(text)
    with pytest.raises(InputError, match=message):
        cytowas.load_panel(folder)


def test_several_sizes_are_compared_without_cross_validation(cells):
    result = cytowas.build_panel(*cells.purified(4), size=[20, 100], folds=0)
    assert set(result.tuning["size"]) == {20, 100}
    assert result.cross_validation is None


def test_idols_options_are_not_ignored_in_silence(cells):
    result = cytowas.build_panel(*cells.purified(3), iterations=9, delta=0.1, folds=0)
    assert 'Only select="idol" uses iterations=, delta=,' in result.notes[0]


def test_a_type_that_was_never_measured_costs_no_mixture(cells):
    betas, truth = cells.mixed(10)
    options = {"select": "idol", "size": 20, "iterations": 3, "folds": 0, "train": betas}
    blank, absent = (
        cytowas.build_panel(*cells.purified(3), truth=table, **options).panel.means
        for table in (truth.assign(NK=np.nan), truth.drop(columns="NK"))
    )
    pd.testing.assert_frame_equal(blank, absent)
