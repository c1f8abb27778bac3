import pandas as pd
import pytest

from cytowas import InputError
from cytowas.io.sheets.sample_matching import read_samples
from cytowas.journal import recording

SAMPLES = pd.Index(["X2018_R01C01", "X2018_R02C01", "Ctrl.3"])


def join(folder, content, samples=SAMPLES):
    (folder / "samples.csv").write_text(content)
    return read_samples(folder / "samples.csv", samples)


@pytest.mark.parametrize(
    "content",
    [
        "id,age\nCtrl.3,3\nX2018_R01C01,1\nX2018_R02C01,2\n",
        "age,name\n3, ctrl-3 \n2,2018_r02c01\n1,2018_R01C01\n",
        '"age" "sex"\n"Ctrl.3" 3 "f"\n"2018_R01C01" 1 "m"\n"2018_R02C01" 2 "f"\n',
        "id,age,genes\nCtrl.3,3,A;B\n2018_R01C01,1,C;D\n2018_R02C01,2,E;F\n",
        "Cohort one;;\n;;\nid;age;note\nCtrl.3;3\n2018_R01C01;1;a, b\n2018_R02C01;2;\n;;\n",
    ],
)
def test_rows_are_joined_by_id(content, tmp_path):
    sheet = join(tmp_path, content)
    assert sheet["age"].to_dict() == dict(zip(SAMPLES, "123", strict=True))


def test_illumina_sheet_is_joined_by_chip_and_position(tmp_path):
    content = "[Header],,\nDate,today,\n[Data],,\nSentrix_ID,Sentrix_Position,age\n2018,R02C01,2\n2018,R01C01,1\n"
    assert join(tmp_path, content, SAMPLES[:2])["age"].tolist() == ["1", "2"]


def test_unmatched_samples_are_listed_and_counted(tmp_path):
    with recording() as journal:
        sheet = join(tmp_path, "id,age\nCtrl.3,3\nstranger,9\nX2018_R01C01,1\n")
    assert sheet.index.tolist() == ["X2018_R01C01", "Ctrl.3"]
    assert journal.counts == {"sheet_rows_without_data": 1, "samples_not_in_sheet": 1}
    assert "stranger" in journal.warnings[0]
    assert "X2018_R02C01" in journal.warnings[1]


@pytest.mark.parametrize(
    ("content", "samples", "message"),
    [
        ("id,age\na,1\nb,2\n", ["c", "d"], r"No column .* \(c, d\).* id = a"),
        ("id,age\na,1\na,2\nb,3\n", ["a", "b"], "more than one entry named a"),
        ("id,age\nA-1,1\nb,2\n", ["a.1", "A.1", "b"], "could mean any of a.1, A.1"),
        ("id,twin\na,b\nb,a\n", ["a", "b"], "Columns id and twin"),
        ("id,age\n2.01869E+11,1\n2.01869E+11,2\n", ["201869000001", "201869000002"], "scientific notation"),
        ("id,age,age\na,1,2\nb,1,2\n", ["a", "b"], "more than one column named age"),
    ],
)
def test_ambiguous_sheets_are_refused(content, samples, message, tmp_path):
    with pytest.raises(InputError, match=message):
        join(tmp_path, content, pd.Index(samples))


@pytest.mark.parametrize("name", ["王", "李 明", "Zoë", "Дина", "é"])
def test_utf_8_is_never_taken_for_another_encoding(name, tmp_path):
    (tmp_path / "samples.csv").write_text(f"id,age\n{name},1\nb,2\n", encoding="utf-8")
    assert read_samples(tmp_path / "samples.csv", pd.Index([name, "b"]))["age"].tolist() == ["1", "2"]
