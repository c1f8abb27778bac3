"""Sheets from R, SPSS, Stata and SAS keep what those programs declare about their columns."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from cytowas import InputError
from cytowas.io.sheets.sample_matching import read_samples
from cytowas.io.sheets.tables import read_table

DATA = Path(__file__).parents[1] / "data"
CODED = pd.DataFrame(
    {"id": [3.0, 1, 2, 4], "smoking": [1.0, 2, 3, 9], "bmi": [-1.0, 20, 21, 25], "pain": [1.0, 2, 3, 5]}
)
LABELS = {"smoking": {1: "never", 2: "former", 3: "current", 9: "Don't know"}, "pain": {1: "none", 5: "worst"}}
SAMPLES = pd.Index(list("3124"))


@pytest.mark.parametrize(
    ("ending", "write", "options"),
    [
        ("sav", pyreadstat.write_sav, {"missing_ranges": {"bmi": [-1]}, "variable_value_labels": LABELS}),
        ("dta", pyreadstat.write_dta, {"variable_value_labels": LABELS | {"bmi": {-1: "refused"}}}),
    ],
)
def test_labels_make_groups_and_declared_codes_are_missing(ending, write, options, tmp_path):
    write(CODED, path := tmp_path / f"sheet.{ending}", **options)
    sheet = read_samples(path, SAMPLES)
    assert sheet["smoking"].cat.categories.tolist() == ["never", "former", "current"]
    np.testing.assert_array_equal(sheet["smoking_code"], [1, 2, 3, np.nan])
    np.testing.assert_array_equal(sheet["bmi"], [np.nan, 20, 21, 25])
    assert sheet["pain"].tolist() == [1, 2, 3, 5]
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match="cannot be read as a file of S"):
        read_table(path, "")


def test_a_sas_transport_file(tmp_path):
    pyreadstat.write_xport(CODED, tmp_path / "sheet.xpt")
    assert read_samples(tmp_path / "sheet.xpt", SAMPLES)["pain"].tolist() == [1, 2, 3, 5]


def test_the_columns_of_an_r_data_frame():
    sheet = read_table(DATA / "columns.rds", "")
    assert sheet["z"].tolist() == [-1, -1, 1, 1]
    assert sheet["day"][1] == pd.Timestamp("2020-01-02")
    np.testing.assert_array_equal(sheet["case"], [1, np.nan, 0, 1])
    np.testing.assert_array_equal(sheet["bmi"], [np.nan, 20, np.nan, 25])
    assert sheet["smoking"].cat.codes.tolist() == [0, 1, 2, -1]


@pytest.mark.parametrize("name", ["pdata.rds", "containers.rda"])
def test_sheets_in_r_containers(name):
    np.testing.assert_array_equal(read_samples(DATA / name, pd.Index(["S2", "S1"]))["age"], [np.nan, 30])
