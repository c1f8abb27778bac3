"""A correction declares itself, and no option is ignored."""

import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import cytowas
from cytowas import InputError
from cytowas.association.inputs import Inputs, Request
from cytowas.association.options import AnalysisOptions, DataOptions

MODEL = "~ case + age"
TRIAL = """
from cytowas.association.declaration import Correction, Setting
from cytowas.association.published_factors.covariates import as_covariates
from cytowas.association.study import Adjustment

_SKIP = Setting("skip", int, r"\\d", "a digit")
DECLARATION = Correction(options=("factors",), settings=(_SKIP,))


def correct(study):
    skip = _SKIP.of(study) or 0
    vectors = study.variation.residual_vectors(skip + (study.factors or 1))[:, skip:]
    return Adjustment(as_covariates(study, vectors, "pc"), f"Tried {vectors.shape[1]} after {skip}.")
"""
SESSION = """
import sys
import cytowas
cytowas.__path__[:] = [sys.argv[1]]
from cytowas.cli import main

def run(*arguments):
    try:
        main(list(arguments))
    except SystemExit as stopped:
        print(stopped.code or "")

run("ewas", "--help"), run("compare", "--help")
print("heavy:", "numpy" in sys.modules)
study = "betas.csv", "--samples", "samples.csv", "--model", "~ case", "--no-report", "--threads", "1"
run("ewas", *study, "--correct", "on-trial", "--factors", "2", "--set", "skip=1", "-o", "one")
run("compare", *study, "--correct", "none,on-trial", "--rounds", "0", "-o", "both")
for refused in (["--robust"], ["--panel", "blood6-450k"], ["--set", "iterations=2"]):
    run("ewas", *study, "--correct", "on-trial", *refused, "-o", "refused")
"""


def ewas(study, model=MODEL, **options):
    return cytowas.ewas(study.betas, study.samples, model, p_values="limma", threads=1, **options)


def test_a_correction_in_one_new_file_is_offered_and_refuses_what_it_does_not_declare(study, tmp_path):
    package = shutil.copytree(cytowas.__path__[0], tmp_path / "package")
    (package / "association" / "corrections" / "on_trial.py").write_text(TRIAL)
    study.betas.iloc[:200].to_csv(tmp_path / "betas.csv")
    study.samples.to_csv(tmp_path / "samples.csv")
    done = subprocess.run([sys.executable, "-c", SESSION, package], cwd=tmp_path, capture_output=True, text=True)
    helps, rest = done.stdout.split("heavy: False")
    assert ["on-trial" in "".join(text.split()) for text in helps.split("Usage:")[1:]] == [True, True]
    assert "Tried 2 after 1." in done.stderr
    assert pd.read_csv(tmp_path / "both" / "summary.csv", index_col=0).loc["on-trial", "covariates"] == 1
    refusals = [line.partition(" applies to")[0] for line in rest.splitlines() if line.endswith("not to on-trial.")]
    assert refusals == ["Error: --robust", "Error: --panel", "Error: The setting iterations"]


@pytest.mark.parametrize("correct", ["sva-two-step", "smartsva", "ruv", "refactor", "reffree-ewas", "ewasher"])
def test_fractions_beside_a_factor_method_equal_fractions_in_the_formula(study, correct):
    fractions = study.fractions.drop(study.fractions.index[3])
    others = fractions.drop(columns=fractions.mean().idxmax())
    beside = ewas(study, correct=correct, factors=2, fractions=fractions)
    model, sheet = " + ".join([MODEL, *others]), study.samples.join(others)
    written = cytowas.ewas(study.betas, sheet, model, correct=correct, factors=2, p_values="limma", threads=1)
    np.testing.assert_allclose(beside.results["effect"], written.results["effect"], atol=1e-9)
    assert beside.covariates.columns.tolist() == [*others, *written.covariates]
    assert (beside.counts["samples_not_in_sheet"], beside.counts["fractions.samples_not_in_sheet"]) == (0, 1)


def test_a_panel_adds_fractions_to_sva_in_ewas_and_leaves_it_alone_in_a_comparison(study):
    options = {"panel": "blood6-450k", "factors": 2}
    assert ewas(study, correct="sva", **options).covariates.shape[1] == 5 + 2
    compared = cytowas.compare(study.betas, study.samples, MODEL, correct="reference,sva", rounds=0, **options)
    assert compared.summary["covariates"].tolist() == [5, 2]
    with pytest.raises(InputError, match=r"panel= applies to .*, not to none, sva\."):
        cytowas.compare(study.betas, study.samples, MODEL, correct="none,sva", **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"correct": "none", "fractions": "f.csv"}, "fractions= applies to .*reference.*, not to none"),
        ({"correct": "latent", "panel": "blood6-450k"}, "panel= applies to auto"),
        ({"correct": "reffree-cellmix", "method": "rpc"}, "method= applies to"),
        ({"fractions": "f.csv", "method": "rpc"}, "With fractions=, method= has no effect"),
        ({"correct": "ruv", "controls": ["cg1"], "sorted": "s"}, "With controls=, sorted= has no effect"),
        ({"correct": "ruv", "controls": ["cg1"], "settings": {"markers": 50}}, "the setting markers has no effect"),
        ({"correct": "sva", "factors": 2, "settings": {"count": "permutation"}}, "the setting count has no effect"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(study, options, message):
    with pytest.raises(InputError, match=message):
        ewas(study, **options)


def test_inputs_read_once_serve_many_studies(study):
    inputs = Inputs.read(DataOptions(study.betas, study.samples))
    older = Request.parse(AnalysisOptions("~ case", subset="age > 50"), ["auto"]).study(inputs)
    everyone = Request.parse(AnalysisOptions("~ age", scale="m"), ["auto"]).study(inputs)
    assert older.matrix.shape[1] == (study.samples["age"] > 50).sum()
    assert (everyone.design.tested, everyone.scale, everyone.matrix.shape) == ("age", "m", study.betas.shape)
