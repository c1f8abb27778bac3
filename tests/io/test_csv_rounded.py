import io

import numpy as np
import pandas as pd

from cytowas.io.output import write_csv


def written(frame, **options):
    write_csv(frame, stream := io.BytesIO(), **options)
    return stream.getvalue().decode()


def test_numbers_are_those_of_printf():
    rng = np.random.default_rng(0)
    powers = [float(f"1e{power}") for power in range(-307, 309)]
    edges = [0.5, 9.99999996, 0.000099999999996, 99999999.7, 5e-324, 1.7976931348623157e308, np.inf, -np.inf]
    values = np.r_[rng.normal(size=20_000) * 10.0 ** rng.integers(-300, 300, 20_000), rng.random(5000), powers, edges]
    values = values[~((np.abs(values) < 1e13) & (values == values.round()))]
    lines = written(pd.DataFrame({"x": values}), rounded=True).split()[1:]
    assert lines == [f"{value:.8g}".replace("e+", "e") for value in values]


def test_all_else_is_as_with_every_digit():
    columns = {
        "gene": ["=A1", None, 'a,"b"', "é"],
        "effect": [0.25, np.nan, -1.5, 0.0],
        "pos": pd.array([248956422, None, 1, 0], "Int64"),
        "n": [0, 7, -10, 248956422],
        "raised": [True, False, True, True],
        "chr": pd.Categorical(["1", "X", None, "1"]),
        "empty": [None] * 4,
    }
    frame = pd.DataFrame(columns, pd.Index(list("abcd"), name="cpg"))
    for part in (frame, frame[1:], frame[:0], frame[["n"]].reset_index(drop=True), frame[["gene"]]):
        assert written(part, rounded=True, delimiter="\t") == written(part, delimiter="\t").replace("0.0\t", "0\t")
