import numpy as np
import pandas as pd
import pytest

from cytowas import InputError
from cytowas.journal import recording
from cytowas.model.formula import build_design

SHEET = pd.DataFrame(
    {
        "status": ["case", "control", "Case", "control"] * 2 + ["case", "control.", "\uff43ase", " control"],
        "age": [31, 45, 52, 38, 67, 59, 41, 48, 36, 70, 55, 62],
        "body mass": ["22,5", "27,1", "NA", "30,2", "24,0", "21,9", "25,5", "28,4", "23,3", "26,0", "29,9", "20,1"],
        "plate": [1] * 4 + [2] * 4 + [3] * 4,
        "smoker": [0, 1, -9, 0, 1, 1, 0, 0, 1, 0, 0, 1],
        "dose": ["1", "2", "<0.5", "4", "3", "1", "2", "5", "3", "2", "1", "4"],
        "lab": "north",
        "__import__('os').remove('x')": np.arange(12) ** 2,
    },
    [f"S{i}" for i in range(12)],
)


def test_levels_are_merged_and_control_is_the_baseline():
    with recording() as journal:
        design = build_design("~ status + age", SHEET)
    assert design.columns.columns.tolist() == ["Intercept", "age", "status[case]"]
    assert design.exposure.tolist() == [1, 0] * 6
    assert "status as 2 groups (control, case); age as a number (31 to 70)" in journal.notes[-1]


@pytest.mark.parametrize("formula", ["~ body mass + age", "`body mass` + Age"])
def test_names_with_spaces_work_and_incomplete_samples_are_counted(formula):
    with recording() as journal:
        design = build_design(formula, SHEET)
    assert design.exposure[:3].tolist() == [22.5, 27.1, 30.2]
    assert journal.counts["samples_with_missing_phenotype"] == 1


@pytest.mark.parametrize(
    ("formula", "test", "tested"),
    [
        ("~ age:status + status + age", None, "age:status[case]"),
        ("~ status * age", None, "status[case]"),
        ("~ status + log(age)", "log(age)", "log(age)"),
        ("~ age + factor(plate)", "plate[3]", "C(plate)[3]"),
        ("~ I(plate) + I(age**2)", None, "I(plate)"),
        ("~ `__import__('os').remove('x')`", None, "__import__('os').remove('x')"),
    ],
)
def test_the_tested_column(formula, test, tested):
    assert build_design(formula, SHEET, test).tested == tested


def test_an_empty_level_is_dropped():
    sheet = SHEET.assign(arm=pd.Categorical(["b", "a"] * 6, ["unused", "b", "a"]))
    assert build_design("~ arm", sheet).columns.columns.tolist() == ["Intercept", "arm[a]"]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("~ status + sex", "names sex, which is not a column"),
        ("beta ~ status", "nothing before"),
        ("~ 0 + status", "needs an intercept"),
        ("~ status + (", "Cannot use the model"),
        ("~ status + plate", r"C\(plate\)"),
        ("~ status + smoker", "-9, which looks like a code"),
        ("~ status + C(smoker)", "-9, which looks like a code"),
        ("~ dose", r"mostly numbers but also has <0.5 \(sample S2\)"),
        ("~ status + lab", "lab is the same in all 12"),
        ("~ status + age + I(2 * age)", r"I\(2 \* age\) is aliased with age"),
        ("~ status + C(age)", "13 parameters .* only 12 samples"),
        ("~ log(age - 31)", "undefined for sample S0"),
    ],
)
def test_likely_mistakes_are_refused(formula, message):
    with pytest.raises(InputError, match=message):
        build_design(formula, SHEET)
