import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cytowas import InputError
from cytowas.io.matrices import text_body as matrix_text
from cytowas.io.matrices.betas import read_betas
from cytowas.io.text import lines

CLEAN = pd.DataFrame(
    np.random.default_rng(0).random((90, 3)).round(4),
    pd.Index([f"cg{i:08d}" for i in range(90)], name="cpg"),
    pd.Index(["S 1", "0042", "Zoë"], name="sample"),
)
CLEAN.iloc[[0, 70], [1, 2]] = np.nan
CSV = CLEAN.to_csv()
ANNOTATED = CLEAN.assign(**{"S 1.Detection Pval": 0.001, "gene": "TP53", "pos": 1234567})

SAVED = {
    "tabs": CLEAN.to_csv(sep="\t", na_rep="null"),
    "decimal commas": CLEAN.to_csv(sep=";", decimal=","),
    "quoted decimal commas": CLEAN.to_csv(decimal=","),
    "R's write.table": CLEAN.to_csv(sep=" ", index_label=False, quoting=2, na_rep="NA"),
    "R's write.csv": CLEAN.to_csv(index_label="", quoting=2, na_rep="NA"),
    "everything quoted": CLEAN.to_csv(quoting=1),
    "row numbers": CLEAN.reset_index().to_csv(),
    "samples in rows": CLEAN.T.to_csv(na_rep="NaN"),
    "other columns": ANNOTATED.to_csv(),
    "title and empty rows": "My study,,,\nExported on,Monday\n,,,\n\n" + CSV + ",,,\n\n",
    "comments": "# made by a pipeline, version 2, at noon, today\n" + CSV,
    "spaces after commas": CLEAN.to_csv(na_rep="NA").replace(",", ", "),
    "trailing delimiters": CSV.replace("\n", ",\n"),
    "no final newline": CSV.rstrip("\n"),
    "Windows": b"\xef\xbb\xbf" + CSV.replace("\n", "\r\n").encode(),
    "old Mac": CSV.replace("\n", "\r"),
    "Excel's Unicode text": CLEAN.to_csv(sep="\t").encode("utf-16"),
    "Windows-1252": CSV.encode("cp1252"),
    "gzip": gzip.compress(CSV.encode()),
    "gzip in two members": gzip.compress(CSV[:500].encode()) + gzip.compress(CSV[500:].encode()),
}


def saved(folder, content, name="betas.txt"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


@pytest.mark.parametrize("way", SAVED)
def test_saved_variants_give_the_clean_matrix(way, tmp_path, monkeypatch):
    monkeypatch.setattr(matrix_text, "_MOST_CHARACTERS", 700)
    path = saved(tmp_path, SAVED[way])
    pd.testing.assert_frame_equal(read_betas(path).to_frame(), CLEAN)
    wanted = CLEAN.index[[3, 70, 89]]
    pd.testing.assert_frame_equal(read_betas(path, only=wanted).to_frame().loc[wanted], CLEAN.loc[wanted])


@pytest.mark.parametrize(
    "frame",
    [CLEAN, CLEAN.T, CLEAN.reset_index(), CLEAN.T.reset_index(), ANNOTATED, CLEAN.astype("Float64"), CLEAN.astype(str)],
)
def test_frames_and_parquet_give_the_clean_matrix(frame, tmp_path):
    before = frame.copy()
    frame.to_parquet(tmp_path / "betas.parquet")
    for source in (frame, tmp_path / "betas.parquet"):
        pd.testing.assert_frame_equal(read_betas(source).to_frame(), CLEAN)
    pd.testing.assert_frame_equal(frame, before)


@given(
    st.lists(st.from_regex(r"[A-Z0-9][a-z0-9_.-]{0,3}[A-Z]", fullmatch=True), min_size=1, max_size=4, unique=True),
    st.integers(1, 70),
    st.sampled_from([(",", "."), ("\t", "."), ("\t", ","), (";", ","), (" ", ".")]),
    st.sampled_from(["cpg", "", False]),
)
def test_any_shape_round_trips(tmp_path_factory, names, n_cpgs, marks, corner):
    frame = pd.DataFrame(np.random.default_rng(n_cpgs).random((n_cpgs, len(names))), CLEAN.index[:n_cpgs], names)
    content = frame.to_csv(sep=marks[0], decimal=marks[1], index_label=corner)
    read = read_betas(saved(tmp_path_factory.getbasetemp(), content)).to_frame()
    pd.testing.assert_frame_equal(read, frame, check_names=False, check_exact=True)


def test_rows_that_are_not_wanted_are_not_parsed(tmp_path):
    path = saved(tmp_path, CSV + "cg99999999,not,a,number\n")
    assert len(read_betas(path, only=CLEAN.index[50:52]).cpgs) < 10


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows of data"),
        ("cpg,a,b\n", "no rows of data"),
        (CLEAN.to_csv(header=False), "no header"),
        (CSV + "cg99999999,0.1,oops,0.2\n", "'oops' in row cg99999999, column 0042"),
        (CSV + "cg99999999,0.1", "has 2 cells, but the header has 4"),
        (CSV + ",0.1,0.2,0.3\n", "no ID: the one after cg00000089"),
        (CSV.replace("0042", "S 1"), "more than one entry named S 1"),
        (CSV.replace("0042", "2.01869E+11"), "scientific notation"),
        (CSV + "cg99999999,0.1,-9,0.2\n", "If -9 marks a missing value"),
        ((100 * CLEAN).to_csv(), "look like percentages.*--values percent"),
        (np.log2(CLEAN / (1 - CLEAN)).to_csv(), "look like M-values.*--values m"),
        ((20000 * CLEAN).to_csv(), "intensities"),
        (gzip.compress(CSV.encode())[:-200], "cut short"),
        (bytes(range(256)) * 20, "not (a )?text"),
    ],
    ids=range(14),
)
def test_bad_files_name_their_fault(content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_betas(saved(tmp_path, content)).read()


@pytest.mark.parametrize("values", ["m", "percent"])
def test_betas_declared_as_another_scale_are_refused(values):
    with pytest.raises(InputError, match="--values beta"):
        read_betas(CLEAN, values=values)


def test_an_endless_line_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "LONGEST_LINE", 1000)
    with pytest.raises(InputError, match="over 1,000 characters"):
        read_betas(saved(tmp_path, "0.5," * 300))
