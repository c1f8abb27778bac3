"""A subset may be written as in R."""

import pandas as pd
import pytest

from cytowas.design.subset import select_samples

SHEET = pd.DataFrame({"age": [30, 45, 60, 75], "group": ["a!", "b (c)", "c(d)", "e&&f"]})


@pytest.mark.parametrize(
    ("condition", "kept"),
    [
        ("group %in% c('a!', 'b (c)')", [0, 1]),
        ('group %in% c("c(d)")', [2]),
        ("!(age %in% c(30, 75))", [1, 2]),
        ("!age > 45 || group == 'e&&f'", [0, 1, 3]),
        ("age > 30 && age != 60 & !group %in% c('e&&f')", [1]),
    ],
)
def test_r_operators_mean_what_they_do_in_r(condition, kept):
    assert select_samples(SHEET, condition).index.tolist() == kept
