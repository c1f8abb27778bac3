import numpy as np
import pandas as pd
import pytest

from cytowas.design.outcome import build_model, columns_named
from cytowas.errors import InputError


@pytest.fixture
def sheet():
    rng = np.random.default_rng(0)
    columns = {
        "status": ["control", "RA"] * 12,
        "plink": [1, 2] * 12,
        "age": rng.normal(50, 8, 24).round(1),
        "bmi": rng.normal(25, 3, 24).round(1),
        "follow up": rng.exponential(5, 24).round(2),
        "vital": ["Alive", "Dead", "Alive"] * 8,
        "cause": ["none", "cancer", "heart"] * 8,
        "pair": [f"P{i // 2}" for i in range(24)],
    }
    return pd.DataFrame(columns).rename("S{}".format)


@pytest.mark.parametrize(
    ("formula", "kind", "name"),
    [
        ("status ~ methylation + age", "logistic", "status[RA]"),
        ("plink ~ age + Methylation", "logistic", "plink = 2"),
        ("status ~ methylation + strata(pair)", "conditional logistic", "status[RA]"),
        ("log(bmi) ~ methylation + I(age + 1)", "linear", "log(bmi)"),
        ("Surv(follow up, vital) ~ methylation", "Cox", "vital = dead"),
        ("Surv(event = plink, time = `follow up`) ~ methylation + age", "Cox", "plink = 2"),
        ("Surv(follow up, cause == 'heart') ~ methylation + strata(status)", "Cox", "cause = heart"),
    ],
)
def test_the_outcome_chooses_the_model(sheet, formula, kind, name):
    design = build_model(formula, sheet)
    outcome = design.outcome
    assert (outcome.kind, outcome.values.name) == (kind, name)
    assert np.corrcoef(design.exposure, outcome.values)[0, 1] > 0.5
    assert kind == "linear" or set(outcome.values) == {0, 1}
    assert set(columns_named(formula, list(sheet))) == {column for column in sheet if column in formula}


def test_methylation_on_the_left_is_the_usual_model(sheet):
    design = build_model("methylation ~ status + age", sheet)
    assert (design.outcome, design.tested) == (None, "status[RA]")


def test_samples_without_a_time_or_an_event_are_left_out(sheet):
    sheet.loc["S0", "follow up"] = sheet.loc["S1", "vital"] = None
    design = build_model("Surv(follow up, vital) ~ methylation + age", sheet)
    assert list(design.samples) == list(design.outcome.time.index) == list(sheet.index[2:])
    assert design.exposure.sum() == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("status ~ age", "status ~ methylation \\+ age"),
        ("status ~ methylation * age", "a term of its own"),
        ("cause ~ methylation", "3 groups"),
        ("age + bmi ~ methylation", "one column"),
        ("bmi ~ methylation + bmi", "both the outcome and a covariate"),
        ("Surv(age, vital) ~ methylation + vital", "both the outcome and a covariate"),
        ("bmi ~ methylation + strata(pair)", "C\\(pair\\)"),
        ("status ~ methylation + strata(vital)", "one case each"),
        ("Surv(age, bmi, vital) ~ methylation", "Delayed entry"),
        ("Surv(age, cause) ~ methylation", "which samples had the event"),
        ("Surv(vital, age) ~ methylation", "needs numbers"),
    ],
)
def test_a_mistake_is_named(sheet, formula, message):
    with pytest.raises(InputError, match=message):
        build_model(formula, sheet)
