import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cytowas import InputError
from cytowas.design.formula import build_design
from cytowas.design.subset import select_samples
from cytowas.journal import recording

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
        ("~ I(age^2)", "I(age**2)", "I(age ** 2)"),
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
        ("~ age + age^2", r"write I\(age\^2\)"),
        ("~ 0 + age", "needs an intercept"),
        ("~ 1", "needs a term"),
        ("~ status + I(age*9**9**9)", "too large a number"),
        ("~ status + I(age * I(9)**I(9**9))", "too large a number"),
        ("~ status + I(age + (1 << 10**10))", "only columns, numbers"),
        ("~ status + I(age + [1] * 9999999999)", "needs numbers"),
        ("~ (status + age)**40", "at most 6 variables"),
        ("~ ((status + age + dose)**4)**4", "over 5,000 terms"),
        ("~ " + "*".join(f"I(age + {n})" for n in range(30)), "over 5,000 terms"),
        ("~ bs(age, df=100000)", "from 1 to 100"),
        ("~ poly(age, 10**6)", "from 1 to 100"),
        ("~ bs(age, df=90):bs(log(age), df=90):ns(age, 90)", "at least .* parameters"),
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


@pytest.mark.parametrize(
    ("column", "formula", "message"),
    [
        (SHEET["age"].astype(str) + " y", "~ x", r"numbers with units .*\(31 y"),
        (pd.date_range("2020-01-01", periods=12), "~ x", "has dates"),
        (SHEET["age"].astype(str).astype("category"), "~ x", r"all numbers. Write I\(x\)"),
        (SHEET["smoker"].astype("category"), "~ x", "-9, which looks like a code"),
        (SHEET["status"], "~ log(x)", r"log\(x\) needs numbers"),
        (SHEET["age"], "~ open(x)", "open is not one of the functions"),
    ],
)
def test_numbers_are_never_silently_groups(column, formula, message):
    with pytest.raises(InputError, match=message):
        build_design(formula, SHEET.assign(x=column))


def test_categories_are_tidied_as_text_is_and_keep_their_order():
    sex = pd.Categorical(["male", "Male", "female", ""] + ["male", "female"] * 4, ["male", "", "Male", "female"])
    design = build_design("~ sex", SHEET.assign(sex=sex))
    assert design.tested == "sex[female]"
    assert design.exposure.tolist() == [0, 0, 1] + [0, 1] * 4


def test_a_name_with_a_unit_needs_no_backticks():
    design = build_design("~ sqrt(age (years))", SHEET.rename(columns={"age": "age (years)"}))
    np.testing.assert_allclose(design.exposure**2, SHEET["age"])


def test_names_and_values_from_a_file_are_never_evaluated(tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    sheet = SHEET.assign(**{code: [code, "{" + code + "} _v99_"] * 6})
    assert build_design(f"~ `{code}`", sheet).exposure.tolist() == [0, 1] * 6
    assert len(select_samples(sheet, f'`{code}` == "{code}"')) == 6
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("subset", "message"),
    [
        ("status != 1", "status holds text"),
        ("age > 9**9**9", "only comparisons"),
        ("age > 'a' * 9999999999", "needs numbers"),
        ("age.mean() > 1", "only comparisons"),
        ("status = 'case'", "Write it as in .* =="),
        ("1 == 1", "not a condition"),
        ("age % 0.5 > 1 // 0", "Cannot use the subset"),
    ],
)
def test_mistaken_subsets_are_refused(subset, message):
    with pytest.raises(InputError, match=message):
        select_samples(SHEET, subset)


PIECES = [
    "status",
    "age",
    "C(plate)",
    "[case]",
    "'case'",
    "bs(",
    "log(",
    "and",
    "==",
    "df=",
    *"+-*/:^~()[]{}`'=<,.&102 ",
]


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map(" ".join))
def test_any_typing_gives_a_result_or_a_message(typed):
    for attempt in (
        lambda: build_design(typed, SHEET).columns,
        lambda: build_design("~ status + age + C(plate)", SHEET, typed).columns,
        lambda: select_samples(SHEET, typed),
    ):
        try:
            outcome = attempt()
        except InputError as error:
            outcome = str(error)
        assert len(outcome) > 0


@pytest.mark.parametrize(
    ("formula", "test", "usual", "usual_test"),
    [
        ("~ 0 + status", "status[case] - status[control]", "~ status", None),
        ("~ status + age - 1", "statuscase - statuscontrol", "~ status + age", None),
        ("~ 0 + status + C(plate)", "case - control", "~ status + C(plate)", None),
        ("~ 0 + status", None, "~ status", None),
        ("~ 0 + C(plate)", "(plate[2] + plate[3])/2 - plate[1]", "~ C(plate)", "(plate[2] + plate[3])/2"),
        (
            "~ 0 + status:C(plate)",
            "status[case]:C(plate)[2] - status[control]:C(plate)[2]",
            "~ status * C(plate)",
            "status[case] + status[case]:C(plate)[2]",
        ),
    ],
)
def test_contrasts_of_group_means_are_those_of_the_usual_model(formula, test, usual, usual_test):
    def estimator(design):
        return np.linalg.pinv(design.columns.to_numpy())[-1]

    design = build_design(formula, SHEET, test)
    np.testing.assert_allclose(estimator(design), estimator(build_design(usual, SHEET, usual_test)), atol=1e-9)
    np.testing.assert_allclose(design.columns.iloc[:, 0], 1)


def test_a_group_mean_alone_is_no_contrast():
    with pytest.raises(InputError, match=r"a mean level.*status\[case\] - status\[control\]"):
        build_design("~ 0 + status", SHEET, "status[case]")
