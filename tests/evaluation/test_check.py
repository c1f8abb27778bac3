"""The check on the user's data, on simulated studies where the right verdicts are known."""

import numpy as np
import pandas as pd
import pytest

import cytowas
from cytowas.evaluation.verdicts import Check

KEEPS, LOSES = "keeps control", "loses control"


@pytest.mark.parametrize(
    ("confounding", "verdicts", "scale"),
    [({"cell_shift": 0.1, "batch_sd": 0}, [LOSES, KEEPS, KEEPS], "beta"), ({}, [LOSES, LOSES, KEEPS], "m")],
)
def test_the_check_flags_the_corrections_that_really_lose_control(confounding, verdicts, scale):
    study = cytowas.simulate_blood(120, n_cpgs=6000, affected=0.02, effect=0.03, **confounding)
    result = cytowas.compare(study.betas, study.samples, "~ case + age", correct="none,reference,auto", scale=scale)
    assert result.summary["verdict"].tolist() == verdicts
    for table, verdict in zip(result.results.values(), verdicts, strict=True):
        assert ((study.effects[table["fdr"] < 0.05] == 0).mean() > 0.15) == (verdict == LOSES)
    assert result.summary.loc[result.recommended, "verdict"] == KEEPS
    assert result.summary.loc["auto", "sensitivity"] > 0.6
    assert set(result.check["effects"]) == {"sparse", "varying", "dense"}


def test_a_check_that_says_little_recommends_nothing():
    study = cytowas.simulate_blood(60, n_cpgs=1500, affected=0.02, cell_shift=0.4, batch_sd=0)
    result = cytowas.compare(study.betas, study.samples, "~ case", correct="none,reference", rounds=3)
    assert any("says little" in note for note in result.notes)
    assert (result.recommended, set(result.summary["verdict"])) == (None, {"unclear"})


def test_strong_real_effects_are_not_taken_for_false_hits():
    study = cytowas.simulate_blood(120, n_cpgs=3000, affected=0.1, effect=0.1, cell_shift=0.1, batch_sd=0)
    result = cytowas.compare(study.betas, study.samples, "~ case", correct="reference")
    assert result.summary.loc["reference", "verdict"] == KEEPS


def test_an_unconfounded_study_with_no_hits_passes_without_correction():
    study = cytowas.simulate_blood(120, n_cpgs=3000, affected=0, cell_shift=0, batch_sd=0)
    summary = cytowas.compare(study.betas, study.samples, "~ case", correct="none,auto").summary
    assert summary["hits"].tolist() == [0, 0]
    assert summary["verdict"].tolist() == [KEEPS, KEEPS]


def check_of(**counts):
    rows = [(name, number + 1, *pair) for name, pairs in counts.items() for number, pair in enumerate(pairs)]
    rounds = pd.DataFrame(rows, columns=["correction", "round", "true", "false"]).set_index("correction")
    return Check(rounds.assign(spiked=100), 5000, "")


def test_verdicts_and_the_recommendation_follow_the_counts():
    check = check_of(
        inflated=[(90, 90), (90, 80), (90, 100)],
        erratic=[(80, 0), (80, 0), (80, 80)],
        timid=[(0, 0)] * 3,
        broken=[(80, 1), (np.nan, np.nan), (np.nan, np.nan)],
        good=[(76, 4), (57, 3), (95, 5)],
        cleaner=[(75, 1), (57, 1), (94, 1)],
        weaker=[(66, 0), (46, 0), (85, 0)],
    )
    assert check.scores["verdict"].tolist() == [LOSES, "unclear", KEEPS, "fails to run", KEEPS, KEEPS, KEEPS]
    assert check.scores.loc["good"].iloc[:4].tolist() == pytest.approx([0.76, 0.19 / np.sqrt(3), 0.05, 0])
    assert check.best == ["cleaner", "good"]
    assert "Do not trust the hits of inflated" in check.advice


def test_finding_nothing_earns_no_recommendation():
    check = check_of(timid=[(0, 0)] * 3)
    assert check.best == []
    assert check.advice.startswith("No correction")
