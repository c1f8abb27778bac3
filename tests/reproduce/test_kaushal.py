import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import cytowas
from cytowas.reproduce import kaushal
from cytowas.reproduce.kaushal_calls import CALLS, Trial
from cytowas.reproduce.kaushal_table import published, summarise
from cytowas.simulation.latent import simulate_latent

SMALL = {"n_samples": 60, "n_cpgs": 300, "important": [20], "rho": [0.0, 0.7], "effect": 1.0, "roc": 0, "threads": 1}


def only(*methods):
    return {name: 0 for name in kaushal.METHODS if name not in methods}


def test_the_papers_confounded_setting_behaves_as_published_and_as_in_r():
    limits = only("none", "sva", "refactor", "auto", "true-latents")
    result = cytowas.reproduce_kaushal(important=[100], rho=[0.7], datasets=1, roc=0, limits=limits, threads=1)
    rows = result.replicates.set_index(["method", "call"])
    scores = rows[["sensitivity", "specificity"]]
    assert scores.loc["none", "paper"].tolist() == scores.loc["refactor", "paper"].tolist() == [1, 0]
    assert scores.loc["sva", "paper"].tolist() == pytest.approx([0.99, 0.996], abs=0.025)
    assert (scores.loc["auto", "cytowas"] >= [0.95, 0.99]).all()
    assert scores.loc["true-latents", "oracle"].tolist() == pytest.approx([0.935, 0.998], abs=0.07)
    assert "collapsed" in rows.loc[("sva", "cytowas"), "refusal"]
    assert result.outside["cause"].notna().all()
    assert ("sva", "cytowas") in result.outside.set_index(["method", "call"]).index.tolist()
    assert any("not the full experiment" in note for note in result.notes)


def test_the_rows_of_cytowas_are_what_ewas_gives():
    data = simulate_latent(80, n_cpgs=400, important=20, rho=0.3)
    for name in ("none", "auto", "sva-two-step", "refactor"):
        result = cytowas.ewas(data.values, data.samples, "~ exposure", correct=name, values="m", scale="m")
        np.testing.assert_allclose(
            CALLS[f"{name}/cytowas"].p_values(Trial(data, 0)), result.results["p"].loc[data.values.index], rtol=1e-6
        )


def test_only_the_papers_call_of_reffree_ewas_loses_its_power_under_confounding():
    trial = Trial(simulate_latent(200, n_cpgs=400, important=20, rho=0.7, effect=0.8), 0)
    paper, ours = (
        kaushal.score(CALLS[f"reffree-ewas/{call}"].p_values(trial), np.arange(400) < 20)
        for call in ("paper", "cytowas")
    )
    assert paper["sensitivity"] < 0.2 < 0.9 < ours["sensitivity"]


def test_scores_match_scikit_learn_with_ties_and_untested_cpgs():
    important = np.arange(500) < 50
    p = (np.random.default_rng(0).random(500) ** np.where(important, 8, 1)).round(2)
    p[::40] = np.nan
    scores = kaushal.score(p, important)
    assert scores["auc"] == pytest.approx(roc_auc_score(important, -np.nan_to_num(p, nan=2)))
    assert np.trapezoid(scores["curve"], kaushal.FALSE_POSITIVE_RATES) == pytest.approx(scores["auc"], abs=0.01)


def test_published_figures_stand_only_beside_the_papers_design():
    table = published().set_index(["method", "important", "measure", "rho"])
    assert table.loc["reffree-cellmix", 100, "specificity", 0.7].tolist() == [0.211, 0.047, 0.525]
    assert table.eval("published_lower <= published <= published_upper").all()
    cell = {"method": "none", "call": "paper", "important": 50, "rho": 0.7, "refusal": None, "sensitivity": 1.0}
    replicates = pd.DataFrame({**cell, "specificity": np.linspace(0, 1, 101)})
    row = summarise(replicates, kaushal.Plan()).iloc[1]
    assert row[["median", "lower", "upper", "mc_error"]].tolist() == pytest.approx([0.5, 0.025, 0.975, 0.1])
    assert (row["published"], row["outside"]) == (0, True)
    assert summarise(replicates, kaushal.Plan(n_samples=100))["published"].isna().all()


def test_an_interrupted_command_resumes_and_gives_the_same_tables(command, monkeypatch, tmp_path):
    limits = [word for name in only("none", "auto") for word in ("--limit", f"{name}=0")]
    design = "--n-samples", 60, "--n-cpgs", 300, "--important", 20, "--rho", 0.7, "--datasets", 3, "--roc", 2
    arguments, analyse, seen = ("reproduce", "kaushal", *design, *limits, "--threads", 1), kaushal._analyse, []

    def interrupted_once(case, names):
        seen.append(case["dataset"])
        if len(seen) == 3:
            raise KeyboardInterrupt
        return analyse(case, names)

    monkeypatch.setattr(kaushal, "_analyse", interrupted_once)
    assert command(*arguments, "-o", tmp_path / "out")[0] != 0
    assert [path.name for path in tmp_path.iterdir()] == ["out.checkpoint"]
    assert command(*arguments, "-o", tmp_path / "out")[0] == 0
    assert seen == [1, 2, 3, 3, 1, 2]
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert "inferred" in (tmp_path / "out/report.html").read_text()
    command(*arguments, "--no-report", "-o", tmp_path / "whole")
    for name in ("table.csv", "roc_curves.csv"):
        assert (tmp_path / "out" / name).read_text() == (tmp_path / "whole" / name).read_text()


def test_a_checkpoint_serves_only_the_same_data_sets(tmp_path):
    options = {**SMALL, "limits": only("none"), "checkpoint": tmp_path / "kept"}
    first, more, reseeded = (
        cytowas.reproduce_kaushal(**options, datasets=n, seed=seed) for n, seed in ((1, 0), (2, 0), (1, 1))
    )
    pd.testing.assert_frame_equal(more.replicates.head(4), first.replicates)
    assert not any("checkpoint" in note for note in reseeded.notes)


def test_another_file_is_refused_as_a_checkpoint_and_left_alone(tmp_path):
    (tmp_path / "notes").write_text("Not a checkpoint.\n")
    with closing(sqlite3.connect(tmp_path / "database")) as other:
        other.execute("CREATE TABLE people (name TEXT)")
    for path in list(tmp_path.iterdir()):
        before = path.read_bytes()
        with pytest.raises(cytowas.InputError, match="cannot serve as a checkpoint"):
            cytowas.reproduce_kaushal(**SMALL, checkpoint=path)
        assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"limits": {"svd": 1}}, "no method svd"),
        ({"limits": {"sva": "few"}}, "limit of sva"),
        ({"limits": only()}, "nothing to run"),
        ({"rho": [0.3, 7]}, "rho is 7"),
        ({"n_cpgs": 100}, "n_cpgs is 100"),
    ],
)
def test_mistakes_are_refused_before_any_work(options, message):
    with pytest.raises(cytowas.InputError, match=message):
        cytowas.reproduce_kaushal(**options)
