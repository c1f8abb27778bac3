import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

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


NUMBERED = pd.Index([str(number) for number in range(1, 25)])


def ages(ids, samples, name="sample", **others):
    """Each sample's age after the join. A row's age is 100 plus its position."""
    sheet = pd.DataFrame({**others, name: ids, "age": range(100, 100 + len(ids))})
    return read_samples(sheet, pd.Index(samples))["age"].to_dict()


@pytest.mark.parametrize("counter", ["No", "row", "Order", "#", "Lfd. Nr.", "X"])
@pytest.mark.parametrize("ids", [[25, *range(24, 7, -1), *range(1, 7)], [*range(1, 24), 25]])
def test_a_counter_never_outvotes_the_id(counter, ids):
    with recording() as journal:
        joined = ages(ids, NUMBERED, "Sample_ID", **{counter: range(1, 25)})
    assert joined == {str(number): 100 + row for row, number in enumerate(ids) if number < 25}
    assert "23 samples to the sample sheet by its column Sample_ID" in journal.notes[0]


def test_ids_without_a_heading_are_called_row_names():
    with recording() as journal:
        ages(["b", "a"], ["a", "b"], "")
    assert journal.notes[0].endswith("by its row names.")


def test_a_counter_is_one_despite_a_deleted_row_and_a_total():
    joined = ages([*range(24, 0, -1), ""], NUMBERED, No=[*range(1, 9), *range(10, 26), "Total"])
    assert joined == {str(24 - row): 100 + row for row in range(24)}


def test_a_counter_does_not_stand_in_for_ids_that_match_nothing():
    with pytest.raises(InputError, match=r"Only the row numbers .*Sample_ID has P1"):
        ages("P1" + NUMBERED + "00", NUMBERED, "Sample_ID", No=range(1, 25))


def test_ordinary_variables_do_not_rival_numbered_samples():
    others = {
        "family_id": [n // 2 + 1 for n in range(24)],
        "score": [n * 7 % 20 for n in range(24)],
        "case": [0, 1] * 12,
    }
    assert ages(NUMBERED, NUMBERED, "Sample_ID", **others) == {str(n + 1): 100 + n for n in range(24)}


@settings(max_examples=80)
@given(st.data())
def test_any_added_numbers_in_any_row_order_are_joined_rightly_or_refused(data):
    n_samples = data.draw(st.integers(2, 12))
    ids = data.draw(
        st.lists(st.integers(1, n_samples + 4), min_size=2, unique=True).filter(lambda x: min(x) <= n_samples)
    )
    rows = range(1, len(ids) + 1)
    added = data.draw(
        st.just(list(rows))
        | st.permutations(rows)
        | st.permutations(ids)
        | st.lists(st.integers(0, n_samples + 2), min_size=len(ids), max_size=len(ids))
    )
    spelling = data.draw(st.sampled_from(["{}", "{:03d}", "{}.0"]))
    # Numbers under a name that says they are the IDs, beside IDs under a name that does not, are a false statement.
    name, other = data.draw(
        st.tuples(st.sampled_from(["Sample_ID", "id", "patient", "tube"]), st.sampled_from(["No", "X", "visit"]))
        | st.sampled_from([("Sample_Name", "id"), ("patient", "id"), ("id", "Sample_ID")])
    )
    try:
        joined = ages(list(map(spelling.format, ids)), NUMBERED[:n_samples], name, **{other: added})
    except InputError:
        return
    assert joined == {str(number): 100 + row for row, number in enumerate(ids) if number <= n_samples}


@pytest.mark.parametrize(
    ("short", "long"),
    [
        ("GSM90{}", "GSM90{}_2001_R01C01"),
        ("S{}", "S{}_R1_val_1_bismark_bt2_pe.deduplicated"),
        ("TCGA-ZZ-{:04d}-01", "TCGA.ZZ.{:04d}.01A.11D.A123.05"),
        ("2001_R{:02d}C01", "/scans/2001/2001_R{:02d}C01_Grn.idat"),
        ("{}", "Sample {}"),
    ],
)
def test_an_id_may_be_part_of_a_longer_name_on_either_side(short, long):
    numbers = [12, 1, 2, 11, 3]
    for ours, theirs in ((short, long), (long, short)):
        joined = ages(list(map(ours.format, numbers)), map(theirs.format, sorted(numbers)))
        assert joined == {theirs.format(number): 100 + row for row, number in enumerate(numbers)}


@pytest.mark.parametrize(
    ("name", "ids", "samples", "message"),
    [
        ("sample", ["P1", "P2"], ["P1_T", "P1_N", "P2_T", "P2_N"], "P1 could go with any of P1_T, P1_N"),
        ("sample", ["A1", "B2"], ["A1_vs_B2", "C3"], "A1_vs_B2 could go with any of"),
        ("sample", ["S1", "S2"], ["S11_x", "S22_x"], "No column"),
        ("No", [1, 2, 3], ["S1", "S2", "S3"], "No column"),
        ("sample", [1, 2, 3], ["V1", "V2", "V3"], "No column"),
        ("position", ["R01C01", "R02C01"], ["2001_R01C01", "2001_R02C01"], "No column"),
        (
            "sample",
            ["CD34+ 1", "CD34- 1"],
            ["CD34..1", "CD34..1.1"],
            '"CD34. 1" and "CD34- 1" alike.*check.names=FALSE',
        ),
        ("sample", ["CD34- 1", "b"], ["CD34..1", "CD34..1.1", "b"], "check.names=FALSE"),
    ],
)
def test_doubtful_parts_of_names_are_refused(name, ids, samples, message):
    with pytest.raises(InputError, match=message):
        ages(ids, samples, name)


def test_a_plus_is_never_a_minus():
    assert ages(["CD34- 1", "b", "c"], ["CD34+ 1", "b", "c"]) == {"b": 101, "c": 102}


@pytest.mark.parametrize(("chip", "position"), [("SentrixBarcode_A", "SentrixPosition_A"), ("Slide", "Array")])
def test_chip_and_position_under_other_headers(chip, position):
    samples = ["2001_R01C01", "2001_R02C01"]
    assert ages(["R02C01", "R01C01"], samples, position, **{chip: "2001.0"}) == {samples[0]: 101, samples[1]: 100}
    with pytest.raises(InputError, match="rows A and B both point to 2001_R01C01"):
        ages(["R01C01"] * 2, samples, position, Sample_Name=["A", "B"], **{chip: 2001})
