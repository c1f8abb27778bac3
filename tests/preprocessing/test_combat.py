"""ComBat and the check for batch effects."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import cytowas
from cytowas import InputError
from cytowas.io.matrices.betas import read_betas
from cytowas.matrix.blocks import BlockMatrix
from cytowas.preprocessing.combat import adjustment as combat
from cytowas.preprocessing.combat.batch_check import check_batches

PLATE = np.arange(60) % 3


def simulate(seed=0, batch_sd=0.5):
    """Simulated M-values with and without plate effects. The first 20 CpGs differ by 1 in cases."""
    rng, names = np.random.default_rng(seed), pd.Index([f"S{i}" for i in range(60)], name="sample")
    sheet = pd.DataFrame({"case": np.arange(60) // 30, "plate": PLATE}, names)
    noise = rng.normal(0, 0.3, (400, 60))
    signal = rng.normal(0, 2, (400, 1)) + np.outer(np.arange(400) < 20, sheet["case"])
    shifts, scales = (
        rng.normal(0, batch_sd, (400, 3)),
        rng.lognormal(batch_sd * np.array([-1, 0, 1]), batch_sd / 5, (400, 3)),
    )
    shifts -= shifts.mean(axis=1, keepdims=True)
    cpgs = [f"cg{i:08}" for i in range(400)]
    return pd.DataFrame(signal + shifts[:, PLATE] + noise * scales[:, PLATE], cpgs, names), signal, sheet


def run(values, sheet, **options):
    return cytowas.combat(values, sheet, **{"batch": "plate", "model": "~ case", "values": "m", **options})


@pytest.mark.parametrize(
    ("name", "options"),
    [("parametric", {}), ("mean_only_50", {"mean_only": True}), ("nonparametric_50", {"prior": "non-parametric"})],
)
def test_equals_sva_on_real_data(validation_data, name, options):
    folder = validation_data / "expected/hnscc"
    theirs, betas = (pd.read_csv(folder / f"{file}.csv.gz", index_col=0) for file in (f"combat_{name}", "input_beta"))
    betas, sheet = betas.loc[theirs.index], folder / "input_samples.csv.gz"
    ours = run(np.log2(betas / (1 - betas)), sheet, batch="chip", model="~ case + age", **options).corrected
    assert_allclose(ours, theirs, rtol=0, atol=1e-8)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("parametric", {}),
        ("mean_only", {"mean_only": True}),
        ("non_parametric", {"prior": "non-parametric"}),
        ("with_gaps", {}),
    ],
)
def test_equals_sva_on_simulated_data(request, name, options):
    table = pd.read_csv(request.path.parent / "data/combat.csv", index_col=[0, 1])
    sheet = pd.DataFrame({"plate": [1] * 3 + [2] * 4 + [3] * 5, "case": [0, 1] * 6}, table.columns)
    values = table.loc["input"].where(table.loc[name].notna())
    assert_allclose(run(values, sheet, **options).corrected, table.loc[name], rtol=0, atol=1e-7)


@pytest.mark.parametrize("prior", ["parametric", "non-parametric"])
def test_removes_shifts_and_scales_and_keeps_the_exposure(prior, monkeypatch):
    monkeypatch.setattr(combat, "MOST_PRIOR_CPGS", 250)
    values, signal, sheet = simulate()
    values = values.mask(np.random.default_rng(1).random(values.shape) < 0.03)
    result = run(values, sheet, prior=prior)
    left = (result.corrected - signal).T.groupby(PLATE)
    assert left.mean().std().mean() < 0.06
    assert np.ptp(left.std().mean(axis=1)) < 0.03
    assert np.diff(result.corrected.head(20).mean().groupby(sheet["case"]).mean())[0] == pytest.approx(1, abs=0.06)
    assert result.corrected.isna().equals(values.isna())
    smallest = result.batch_check.groupby("when")["p"].min()
    assert smallest["before"] < 1e-20
    assert smallest["after"] > 0.05


def test_data_without_batch_effects_barely_change():
    values, _, sheet = simulate(batch_sd=0)
    assert (run(values, sheet).corrected - values).abs().mean(axis=None) < 0.03


def test_sample_order_and_blocks_do_not_matter():
    values, _, sheet = simulate()
    matrix = read_betas(values, values="m")
    whole = combat.correct_batches(matrix, sheet["plate"], None).read()
    backwards = replace(matrix, block_rows=37).select_samples(sheet.index[::-1])
    assert_allclose(combat.correct_batches(backwards, sheet["plate"][::-1], None).read()[:, ::-1], whole, atol=1e-10)


def test_awkward_cpgs_are_left_alone_or_corrected_on_what_they_have():
    values, _, sheet = simulate()
    values.iloc[0, PLATE == 1], values.iloc[1], values.iloc[2, PLATE == 0] = 1.5, np.nan, np.nan
    values.iloc[3, np.flatnonzero(PLATE == 2)[1:]] = np.nan
    result = run(values, sheet)
    assert_allclose(result.corrected.head(2), values.head(2))
    assert result.counts["cpgs_left_uncorrected"] == 2
    assert result.corrected.isna().equals(values.isna())
    gaps = [abs(np.diff(table.iloc[2].groupby(PLATE).mean().dropna())[0]) for table in (values, result.corrected)]
    assert gaps[1] < gaps[0] / 3


@pytest.mark.parametrize(
    ("case", "message"),
    [(PLATE == 0, "case is determined by it"), ((PLATE == 0) | (np.arange(60) == 1), "explains 9.%")],
)
def test_a_confounded_batch_is_refused(case, message):
    values, _, sheet = simulate()
    with pytest.raises(InputError, match=f"plate is confounded.*{message}"):
        run(values, sheet.assign(case=case.astype(int)))


def test_one_confounded_level_of_an_exposure_is_enough_to_refuse():
    values, _, sheet = simulate()
    groups = np.where((PLATE == 0) | (np.arange(60) == 1), "b", np.where(sheet["case"], "a", "c"))
    with pytest.raises(InputError, match="plate is confounded"):
        run(values, sheet.assign(case=groups))


def test_weaker_faults_in_the_design_are_warned_of():
    values, _, sheet = simulate()
    assert "C(plate)" in run(values, sheet.assign(case=((PLATE == 0) | (np.arange(60) < 20)) * 1)).notes[0]
    lone = run(values, sheet.assign(plate=[9, None, *PLATE[2:]]))
    assert "no plate: S1" in lone.notes[0]
    assert "means only" in lone.notes[1]
    for plate, message in ((1, "same plate"), (range(60), "too many")):
        with pytest.raises(InputError, match=message):
            run(values, sheet.assign(plate=plate))


def test_the_command_corrects_a_store_by_its_own_sheet(command, tmp_path):
    values, _, sheet = simulate()
    cytowas.convert(values, tmp_path / "in.zarr", values="m", scale="beta", samples=sheet)
    assert (
        command("combat", tmp_path / "in.zarr", "--batch", "Plate", "--model", "~case", "-o", tmp_path / "out")[0] == 0
    )
    stored = read_betas(tmp_path / "out/betas.zarr")
    assert_allclose(stored.read(), 1 / (1 + 2 ** -run(values, sheet).corrected), atol=1e-5)
    assert stored.sheet["case"].tolist() == sheet["case"].tolist()
    assert "associated with plate" in (tmp_path / "out/report.html").read_text()


def test_the_batch_check_is_an_analysis_of_variance_of_the_counted_components():
    values, _, sheet = simulate(batch_sd=0)
    rng = np.random.default_rng(2)
    values += np.outer(rng.normal(0, 0.3, 400), PLATE == 1)
    check = check_batches(read_betas(values, values="m"), sheet.assign(chip=rng.permutation(60) % 5)[["plate", "chip"]])
    component = np.linalg.svd(values.sub(values.mean(axis=1), axis=0))[2][0]
    first = check.tests[check.tests["component"] == "PC1"].set_index("variable")["p"]
    for name, p in first.items():
        groups = [component[check.batches[name] == level] for level in check.batches[name].unique()]
        assert p == pytest.approx(stats.f_oneway(*groups).pvalue, rel=1e-6, abs=0)
    assert first["plate"] < 1e-20 < 0.05 < first["chip"]
    assert check.tests["component"].nunique() == 2  # The plate, and the cases.


def test_an_exposure_without_a_model_is_refused():
    values, _, sheet = simulate()
    with pytest.raises(InputError, match="pass model='~ case'"):
        run(values, sheet, model=None, test="case")


def test_betas_that_are_clipped_are_counted(tmp_path, command):
    values, _, sheet = simulate()
    betas = 1 / (1 + 2**-values)
    betas.iloc[0, :3] = 0, 0, 1
    assert cytowas.combat(betas, sheet, batch="plate").counts["values_clipped"] == 3
    assert "values_clipped" not in cytowas.combat(betas, sheet, batch="plate", scale="beta").counts
    betas.to_csv(tmp_path / "betas.csv")
    assert "Clipped 3 beta values" in command("convert", tmp_path / "betas.csv", tmp_path / "m.csv", "--scale", "m")[2]


@pytest.mark.parametrize("prior", ["parametric", "non-parametric"])
def test_a_batch_of_one_sample_does_not_weaken_the_others_correction(prior):
    values, signal, sheet = simulate(batch_sd=0.15)
    corrected = run(values, sheet.assign(plate=[9, *PLATE[1:]]), prior=prior).corrected
    assert corrected.notna().all(axis=None)
    assert (corrected - signal).iloc[:, 1:].T.groupby(PLATE[1:]).mean().std().mean() < 0.05


def test_a_very_large_study_is_checked_on_whole_chips():
    rng, samples = np.random.default_rng(0), pd.Index([f"s{i}" for i in range(3000)])
    chips = rng.permutation(3000) // 12
    values = rng.normal(size=(40, 3000)) + np.outer(rng.normal(size=40), rng.normal(size=250)[chips])
    check = check_batches(BlockMatrix(pd.RangeIndex(40), samples, values), pd.DataFrame({"chip": chips}, samples))
    assert len(check.scores) == 1200
    assert check.batches["chip"].nunique() <= 200
    assert check.associated == ["chip"]
