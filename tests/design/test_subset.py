"""A subset may be written as in R."""

import pandas as pd
import pytest

from cytowas.design.subset import select_samples
from cytowas.errors import InputError

SHEET = pd.DataFrame({"age": [30, 45, 60, 75], "group": ["a!", "b (c)", "c(d)", "e&&f"]})
SHEET = SHEET.assign(smoker=[True, False, False, True], bmi=[21.5, None, 30.1, 25.0], site=["x", "y", "NA", "x"])


@pytest.mark.parametrize(
    ("condition", "kept"),
    [
        ("group %in% c('a!', 'b (c)')", [0, 1]),
        ('group %in% c("c(d)")', [2]),
        ("!(age %in% c(30, 75))", [1, 2]),
        ("!age > 45 || group == 'e&&f'", [0, 1, 3]),
        ("age > 30 && age != 60 & !group %in% c('e&&f')", [1]),
        ("smoker == TRUE", [0, 3]),
        ("smoker != FALSE & age > 30", [3]),
        ("!is.na(bmi)", [0, 2, 3]),
        ("!is.na(site) & !is.na(bmi) & age > 30", [3]),
    ],
)
def test_r_operators_mean_what_they_do_in_r(condition, kept):
    assert select_samples(SHEET, condition).index.tolist() == kept


def test_a_factor_is_not_compared_alphabetically_against_its_order():
    sheet = SHEET.assign(dose=pd.Categorical(["low", "high", "medium", "low"], ["low", "medium", "high"], True))
    with pytest.raises(InputError, match=r"alphabetically.*dose in \['medium', 'high'\]"):
        select_samples(sheet, "age > 20 & dose > 'low'")
    assert select_samples(sheet, "dose in ['medium', 'high']").index.tolist() == [1, 2]


def test_a_column_alone_is_named():
    with pytest.raises(InputError, match="smoker is not a condition until it is compared"):
        select_samples(SHEET, "age > 30 & !smoker")
