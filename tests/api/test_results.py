"""A result is a value, and one verb's result is another's input."""

import json
import pickle

import anndata
import numpy as np
import pandas as pd
import pytest

import cytowas
from cytowas import InputError
from cytowas.matrix import spool

MODEL = "~ case + age"
QUICK = {"correct": "reference", "p_values": "limma", "threads": 1}
VERBS = {
    "ewas": lambda s: cytowas.ewas(s.betas, s.samples, MODEL, subset="age > 35", export="betas", **QUICK),
    "deconvolve": lambda s: cytowas.deconvolve(s.betas),
    "compare": lambda s: cytowas.compare(s.betas, s.samples, MODEL, correct="none,ruv", rounds=0, p_values="limma"),
    "combat": lambda s: cytowas.combat(s.betas, s.samples, batch="sex", model=MODEL),
    "power": lambda s: cytowas.power(s.betas, correct="none"),
    "evaluate_panel": lambda _: cytowas.evaluate_panel(["blood6-450k", "blood6-epic"]),
    "build_panel": lambda _: cytowas.build_panel(
        (made := cytowas.simulate_leukocytes(2000)).sorted, made.samples, select="anova", size=50, folds=0
    ),
}


def saved(result, folder):
    result.save(folder, report=False)
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("verb", VERBS)
def test_a_result_pickles_and_shows_itself(study, tmp_path, verb):
    result = VERBS[verb](study)
    copy = pickle.loads(pickle.dumps(result))
    assert saved(copy, tmp_path / "copy") == saved(result, tmp_path / "original")
    assert type(result).__name__ in copy._repr_html_()


def test_a_notebook_shows_the_users_text_as_text(study):
    shown = cytowas.ewas(study.betas.rename(index="<i>{}".format), study.samples, MODEL, correct="none")._repr_html_()
    assert "&lt;i&gt;" in shown
    assert "<i>" not in shown


def test_a_pickle_refers_to_a_store_and_holds_values_that_were_in_temporary_files(study, tmp_path, monkeypatch):
    for name in ("betas.zarr", "betas.csv"):
        cytowas.convert(study.betas, tmp_path / name)
    monkeypatch.setattr(spool, "spare_memory", lambda: 0)
    from_store, from_text = (
        pickle.dumps(cytowas.ewas(tmp_path / name, study.samples, MODEL, **QUICK))
        for name in ("betas.zarr", "betas.csv")
    )
    assert len(from_store) < len(from_text) - 0.9 * study.betas.to_numpy().nbytes
    (tmp_path / "betas.csv").unlink()
    np.testing.assert_allclose(*(pickle.loads(each).adjusted_betas() for each in (from_store, from_text)), atol=1e-4)


@pytest.mark.parametrize("kind", ["frame", "anndata"])
def test_later_edits_of_the_input_do_not_reach_a_result(study, kind):
    def run(betas):
        return cytowas.ewas(betas, study.samples, MODEL, **QUICK), cytowas.combat(betas, study.samples, batch="sex")

    betas = study.betas.copy() if kind == "frame" else anndata.AnnData(study.betas.T)
    if kind == "anndata":
        betas.X = np.array(betas.X)
    (ewas, combat), (unedited_ewas, unedited_combat) = run(betas), run(study.betas)
    (betas.iloc if kind == "frame" else betas.X)[:, :] = 0.5
    np.testing.assert_allclose(ewas.adjusted_betas(), unedited_ewas.adjusted_betas())
    np.testing.assert_allclose(combat.corrected, unedited_combat.corrected)


def test_a_result_stands_for_its_table(study):
    def effects(betas=study.betas, samples=study.samples, **options):
        return cytowas.ewas(betas, samples, MODEL, **QUICK, **options).results["effect"]

    np.testing.assert_allclose(effects(fractions=cytowas.deconvolve(study.betas)), effects(), atol=1e-10)
    combat = cytowas.combat(study.betas, study.samples, batch="sex", model=MODEL)
    np.testing.assert_allclose(effects(combat, None), effects(combat.corrected), atol=1e-10)
    with pytest.raises(InputError, match="CombatResult has no fractions"):
        effects(fractions=combat)


def test_a_subset_may_be_a_mask_or_a_list(study):
    def kept(sheet, subset):
        return cytowas.ewas(study.betas[:30], sheet, MODEL, subset=subset, correct="none").covariates.index.tolist()

    older, shuffled = study.samples["age"] > 50, study.samples.sample(frac=1, random_state=0)
    numbered, expected = shuffled.reset_index(), older.index[older].tolist()
    assert kept(study.samples, older.to_numpy()) == kept(shuffled, older) == kept(shuffled, expected) == expected
    assert kept(numbered, numbered["age"] > 50) == expected
    with pytest.raises(InputError, match="Cannot tell which samples"):
        kept(shuffled, older.to_numpy())
    with pytest.raises(InputError, match="subset= names nobody"):
        kept(shuffled, [*expected, "nobody"])


def test_several_tests_are_joint(study):
    listed, joined = (
        cytowas.ewas(study.betas, study.samples, MODEL, test=t, **QUICK) for t in (["case", "age"], "case, age")
    )
    pd.testing.assert_frame_equal(listed.results, joined.results)
    assert "f" in listed.results


def test_the_files_behind_a_result_that_is_an_input_are_recorded(study, tmp_path):
    study.betas.to_csv(tmp_path / "betas.csv")
    result = cytowas.ewas(
        study.betas, study.samples, MODEL, fractions=cytowas.deconvolve(tmp_path / "betas.csv"), **QUICK
    )
    assert result.run.inputs == {"fractions betas": str(tmp_path / "betas.csv")}


def test_files_in_lists_and_mappings_are_recorded(study, tmp_path):
    means = cytowas.load_panel("blood6-450k").means
    first, second = means.columns[:2]
    means[[first, second]].to_csv(tmp_path / "inner.csv")
    outer = means.drop(columns=[first, second]).assign(Both=means[[first, second]].mean(axis=1))
    cytowas.deconvolve(study.betas, panel=outer, within={"Both": tmp_path / "inner.csv"}).save(
        tmp_path / "out", report=False
    )
    assert json.loads((tmp_path / "out" / "run.json").read_text())["inputs"] == {
        "within Both": str(tmp_path / "inner.csv")
    }
