"""Codes for missing values and numbered labels are refused; ordinary quantities are not."""

import numpy as np
import pandas as pd
import pytest

from cytowas import InputError
from cytowas.design.formula import build_design
from cytowas.design.subset import select_samples
from cytowas.design.variables import as_groups, as_variable, codes_in
from cytowas.io.sheets.missing_values import without_codes
from cytowas.io.sheets.tables import read_table

RNG = np.random.default_rng(0)
AGE, BMI, Z = RNG.integers(25, 74, 24), RNG.normal(26, 3, 24).round(1), RNG.normal(size=24)
YES_NO, PAIRS = np.tile([0, 1], 12), np.repeat(np.arange(1, 13), 2)
WORDS = np.tile(["yes", "no"], 12)


def sheet(values, *codes, name="x"):
    cells = [str(cell) for cell in (*codes, *values[len(codes) :])]
    return pd.DataFrame({name: cells, "case": np.resize([0, 1, 1, 0], len(cells))}).rename(lambda row: f"S{row}")


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        *((YES_NO, [code] * 2) for code in (9, 8, 7, -1, 99, -9)),
        (YES_NO + 1, [7, 9]),
        (np.resize([0, 1, 2], 24), [9]),
        (np.resize([1, 2, 3, 4, 5], 24), [9]),
        (np.resize(range(8), 48), [-1, -3]),
        *((np.resize([0, 0, 0, 4, 11, 25, 0, 62], 24), codes) for codes in ([-1, -3], [-8, -9])),
        *((AGE, [code]) for code in (-88, -1, 999, 888, 9998)),
        (AGE, [99] * 4),
        *((BMI, [code]) for code in (-1, -7, 99, 888, 999.9)),
        (BMI, [77, 88, 99]),
        (BMI, [1000, 1000]),
        *((Z, [code]) for code in (-99, -999.9, 99, -9, -100)),
        *(
            (WORDS, [code] * 2)
            for code in ("[Not Available]", "--", "'--", "Unknown", "don't know", "?", ".a", -9, 99, 9)
        ),
        (BMI, ["#VALUE!"]),
    ],
)
def test_codes_are_refused_and_can_be_declared(values, codes):
    coded = sheet(values, *codes)
    for formula in ("~ x", "~ case + C(x)"):
        with pytest.raises(InputError, match=r"looks like a code.*--missing") as refusal:
            build_design(formula, coded)
    declared = without_codes(coded, str(refusal.value).split('"')[1])
    assert build_design("~ x", declared).samples.equals(coded.index[len(codes) :])


@pytest.mark.parametrize("missing", ["-9,888", [-9, 888.0], ["-9", "888"], {"X": [-9, 888]}, "x=-9, x=888"])
def test_ways_to_declare_codes(missing):
    coded = sheet(BMI, -9, "888.0")
    for given in (coded, coded.astype(float), coded.astype("category")):
        assert without_codes(given, missing)["x"].isna().tolist() == [True] * 2 + [False] * 22
    assert without_codes(coded.assign(y=888), "x=888")["y"].notna().all()
    with pytest.raises(InputError, match="names z, which is not a column"):
        without_codes(coded, "z=9")


def test_values_that_look_like_codes_can_be_kept():
    assert build_design("~ I(x)", sheet(YES_NO, 9)).exposure[0] == 9
    assert build_design("~ C(I(x))", sheet(WORDS, "unknown", "unknown")).n_tested == 2
    assert build_design("~ x", sheet(np.tile(["+", "-"], 12))).n_tested == 1


def test_codes_count_only_in_the_samples_that_are_analysed():
    coded = sheet(YES_NO, 9).assign(age=[np.nan, *AGE[1:]], bmi=[888, *BMI[1:]])
    assert len(build_design("~ x + age", coded).samples) == 23
    assert len(build_design("~ x", select_samples(coded, "bmi < 100")).samples) == 23
    assert len(select_samples(coded, "bmi == 888")) == 1
    with pytest.raises(InputError, match="bmi has 888"):
        select_samples(coded, "bmi > 25")


@pytest.mark.parametrize(
    ("values", "codes", "message"),
    [
        (PAIRS, [-88], "looks like a code"),
        (PAIRS, [999, 999], "looks like a code"),
        (WORDS, ["[Not Available]"], "looks like a code"),
        (np.tile(["2.01869E+11", "2.01870E+11"], 12), [], "scientific notation"),
        (np.tile([2.01869e11, 2.0187e11], 12), [], "scientific notation"),
    ],
)
def test_every_use_of_a_column_has_the_same_guards(values, codes, message):
    coded = sheet(values, *codes, name="chip")
    for use in (
        lambda: build_design("~ case + C(chip)", coded),
        lambda: build_design("~ case", coded, group="chip"),
        lambda: as_groups(coded["chip"]),
        lambda: select_samples(coded, "chip != 'no'" if "yes" in values.tolist() else "chip != 2"),
    ):
        with pytest.raises(InputError, match=message):
            use()


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *((name, np.resize([1, 2, 3], 24)) for name in ("twin_pair", "PatientID", "FID", "study site", "famid")),
        ("x", PAIRS),
        ("x", PAIRS[:12]),
        ("x", np.delete(PAIRS, [0, 7])),
        ("x", np.repeat(RNG.choice(5000, 12), 2)),
        ("x", np.repeat(range(1, 9), 3)),
        ("x", np.repeat(range(1, 31), RNG.integers(2, 5, 30))),
        ("x", np.repeat(range(1, 15), RNG.integers(1, 6, 14))),
        ("x", np.repeat(RNG.choice(9000, 20), RNG.integers(2, 5, 20))),
        ("x", np.resize([11010, 11011, 11016], 24)),
        ("x", np.resize([101, 102, 103], 24)),
    ],
)
def test_numbered_labels_are_never_a_slope(name, values):
    with pytest.raises(InputError, match=r"looks like labels.*C\(.*--group"):
        build_design(f"~ case + {name}", sheet(values, name=name))
    assert build_design(f"~ I({name})", sheet(values, name=name)).n_tested == 1


@pytest.mark.parametrize("n", [24, 100, 600])
def test_ordinary_quantities_pass_under_any_name(n):
    rng = np.random.default_rng(n)
    quantities = [
        rng.integers(18, 100, n),
        rng.normal(82, 7, n).round(),
        rng.binomial(2, 0.3, n),
        rng.integers(1, 10, n),
        rng.integers(-3, 4, n),
        rng.integers(0, 7, n),
        rng.poisson(1.8, n),
        (rng.exponential(25, n) * (rng.random(n) < 0.5)).round(),
        rng.integers(1930, 1990, n),
        rng.normal(3400, 500, n).round(),
        rng.choice([-1, 1], n),
        np.resize([0, 1, 7], n),
        np.resize([0, 10, 100, 1000], n),
    ]
    for values in quantities:
        assert as_variable(pd.Series(values, name="x"), None).tolist() == values.tolist()


def test_small_samples_of_change_scores_may_skip_levels():
    rng = np.random.default_rng(7)
    studies = [pd.Series(rng.normal(0, sd, 24).round()) for sd in (2, 3, 5) for _ in range(50)]
    assert np.mean([codes_in(scores).any() for scores in studies]) < 0.03


@pytest.mark.parametrize("days", [[-7, -1, 0, 1, 7], [-14, -7, 0, 7, 28, 90], [-30, -7, 0, 14, 30]])
def test_visits_may_be_unevenly_spaced_about_day_zero(days):
    assert not codes_in(pd.Series(np.resize(days, 60))).any()


def test_a_gain_may_have_a_few_scattered_losses():
    gains = np.random.default_rng(7).normal(10, 5, 100).round().clip(0)
    assert not codes_in(pd.Series([-6, -3, -1, *gains])).any()


@pytest.mark.parametrize("name", ["age", "AgeAtDraw", "pack_years", "family_size", "years of school"])
def test_a_quantity_that_twins_share_is_known_by_its_name(name):
    assert build_design(f"~ {name}", sheet(PAIRS + 40, name=name)).n_tested == 1


def test_labels_may_jump():
    assert as_groups(pd.Series([*PAIRS + 5299128000, 5340127041, 5340127041], name="x")).nunique() == 13


def test_a_change_may_be_a_little_negative_but_not_coded():
    assert build_design("~ score_change", sheet(PAIRS, -1, name="score_change")).exposure[0] == -1
    with pytest.raises(InputError, match="has -99"):
        build_design("~ score_change", sheet(PAIRS, -99, name="score_change"))


def test_real_sheets_are_refused_only_for_their_labels(validation_data):
    refused = set()
    for path in sorted(validation_data.rglob("*samples.csv")):
        for name, cells in read_table(path, "").iloc[:, 1:].items():
            try:
                as_variable(cells, None)
            except InputError:
                refused.add(name.casefold())
    assert refused == {"slide", "chip", "beadchip", "donor", "subject.id", "sampleid"}
