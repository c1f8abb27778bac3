"""--missing, in every command that reads a sample sheet."""

import inspect

import numpy as np
import pandas as pd
import pytest

import cytowas


@pytest.mark.parametrize(
    "verb", ["ewas", "compare", "combat", "convert", "power", "preprocess", "build_panel", "evaluate_panel"]
)
def test_every_verb_with_a_sheet_takes_codes(verb):
    assert "missing" in inspect.signature(getattr(cytowas, verb)).parameters


def test_declared_codes_give_the_result_of_blanks_and_spare_the_ids(study, tmp_path, command):
    ids = [str(number) for number in range(1, 61)]
    betas, blank = study.betas.iloc[:50].set_axis(ids, axis=1), study.samples[["case", "age"]].astype(float)
    blank = blank.set_axis(pd.Index(ids, name="sample"))
    blank.iloc[:3, 0] = blank.iloc[3, 1] = np.nan
    betas.to_csv(tmp_path / "betas.csv")
    blank.fillna({"case": 9, "age": -88}).to_csv(tmp_path / "samples.csv")
    ewas = "ewas", tmp_path / "betas.csv", "--samples", tmp_path / "samples.csv", "--model", "~ case + age"
    ewas = *ewas, "--correct", "none", "--no-report", "-o", tmp_path / "out"
    assert '--missing "case=9"' in command(*ewas)[2]
    assert command(*ewas, "--missing=-88,9")[0] == 0
    results = pd.read_csv(tmp_path / "out/results.csv", index_col=0)
    expected = cytowas.ewas(betas, blank, "~ case + age", correct="none").results
    assert (results["n"] == 56).all()
    np.testing.assert_allclose(results.loc[expected.index, ["effect", "p"]], expected[["effect", "p"]])


def test_a_code_is_no_batch(study):
    sheet = study.samples.assign(plate=[-9] * 4 + [1, 2] * 28)
    with pytest.raises(cytowas.InputError, match="plate has -9"):
        cytowas.combat(study.betas[:50], sheet, batch="plate")
    assert cytowas.combat(study.betas[:50], sheet, batch="plate", missing=[-9]).counts["samples_without_batch"] == 4
