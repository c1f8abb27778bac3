import numpy as np
import pandas as pd
import pytest

from cytowas.association import disclosure
from cytowas.association.protocol.table_one import table_one
from cytowas.design.formula import build_design
from cytowas.matrix.blocks import BlockMatrix

N = 80
RNG = np.random.default_rng(0)
SHEET = pd.DataFrame({"age": RNG.normal(50, 10, N)}, [f"s{i}" for i in range(N)])


def design_of(x, formula="~ x + age", **options):
    return build_design(formula, SHEET.assign(x=x, half=first(40), person=[f"p{i // 4}" for i in range(N)]), **options)


def first(n, value=1, rest=0):
    return [value] * n + [rest] * (N - n)


@pytest.mark.parametrize(
    ("x", "options", "withheld"),
    [
        (first(4), {}, True),
        (first(5), {}, False),
        (first(76), {}, True),
        ([1.5, 2.5, 4.5, 3.1] + [0] * 76, {}, True),
        ([900.5, *RNG.normal(size=79)], {}, True),
        (RNG.lognormal(size=N), {}, False),
        (["a"] * 2 + ["b"] * 38 + ["c"] * 40, {}, True),
        (["a"] * 2 + ["b"] * 38 + ["c"] * 40, {"test": "x[c]"}, True),
        (["a"] * 2 + ["b"] * 38 + ["c"] * 40, {"test": "x[c] - x[b]"}, False),
        (["a"] * 38 + ["b"] * 2 + ["c"] * 40, {"test": "x[c]"}, False),
        ([1] * 3 + [0] * 37 + [0, 1] * 20, {"formula": "~ x * half"}, False),
        ([0, 1] * 20 + [1] * 3 + [0] * 37, {"formula": "~ x * half"}, True),
        ([0, 1] * 20 + [1] * 3 + [0] * 37, {"formula": "~ x + half"}, False),
        (first(16), {"group": "person"}, True),
        (first(20), {"group": "person"}, False),
    ],
)
def test_an_analysis_of_a_few_people_is_withheld(x, options, withheld):
    design = design_of(x, **options)
    assert (disclosure.reason_to_withhold(design, 5) is not None) == withheld
    assert disclosure.reason_to_withhold(design, 1) is None


def results_of(values):
    described = {"n": values.count(axis=1), "mean": values.mean(axis=1), "sd": values.std(axis=1)}
    return pd.DataFrame(described).assign(effect=1.0, se=1.0, p=0.3, df=70, p_raised=False, min=0.1, max=0.9)


def shared(values, design, columns):
    matrix = BlockMatrix(values.index, values.columns, values.to_numpy())
    return disclosure.safe_results(results_of(values), design, matrix, 5, columns)


def test_a_cpg_needs_enough_values_in_every_compared_group():
    values = pd.DataFrame(RNG.random((4, N)), list("abcd"), SHEET.index)
    values.iloc[1, :3], values.iloc[2, :4], values.iloc[3, 12:] = np.nan, np.nan, np.nan
    safe = shared(values, design_of(["ex"] * 8 + ["never"] * 36 + ["now"] * 36), ["p", "min", "max"])
    assert (list(safe.index), list(safe)) == (["a", "b"], ["p"])


def test_two_means_that_differ_by_one_person_do_not_give_that_persons_values():
    values = pd.DataFrame(0.5 + RNG.normal(size=(3000, N)) * RNG.uniform(0.005, 0.1, (3000, 1)), columns=SHEET.index)
    design = design_of(first(40))
    everyone, others = shared(values, design, ["mean", "sd"]), shared(values.assign(s0=np.nan), design, ["mean"])
    sd = values.std(axis=1)
    assert ((N * everyone["mean"] - (N - 1) * others["mean"] - values["s0"]) / sd).std() > 1
    assert ((everyone["mean"] - values.mean(axis=1)).abs() < 0.3 * sd / np.sqrt(N)).all()
    np.testing.assert_allclose(everyone["sd"], sd, rtol=0.04)


@pytest.mark.parametrize(
    ("text", "named"),
    [("kin=ab-01", True), ("x_AB-01_all", True), ("AB-012", False), ("model 12", False), ("id 123456", True)],
)
def test_ids_are_found_as_words(text, named):
    assert disclosure.names_a_sample(text, ["AB-01", "12", "123456"]) == named


def test_table_one_has_no_small_group_label_or_quantile():
    sheet = SHEET.assign(
        x=first(23),
        smoking=["pipe"] * 3 + ["ex"] * 26 + ["never"] * 51,
        slide=["20012", "20013"] * 40,
        dose=[1.5, 7.5, 9.5] + [0.0] * 77,
    )
    safe = disclosure.safe_table_one(table_one(sheet, None, build_design("~ x", sheet)), 5, sheet.index)
    assert list(safe) == ["level", "samples", "n", "missing", "percent", "mean", "sd"]
    assert set(safe.index) == {"age", "x", "smoking", "dose"}
    assert (safe["n"] % 5 == 0).all()
    everyone = safe[safe["samples"] == "all"]
    assert everyone.loc["smoking", ["level", "n", "percent"]].to_numpy().tolist() == [["ex", 25, 31], ["never", 50, 62]]
    assert safe.loc["dose", "mean"].isna().all()
    assert everyone.loc["age", "mean"] == pytest.approx(sheet["age"].mean(), abs=0.25)
