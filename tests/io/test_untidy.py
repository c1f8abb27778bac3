"""Every kind of input as people, spreadsheets, R and pandas leave it."""

import gzip
import io
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cytowas
from cytowas import InputError
from cytowas.deconvolution.accuracy import read_truth
from cytowas.design.formula import build_design
from cytowas.io.annotation.cpg_list import read_cpg_table
from cytowas.io.annotation.positions import read_annotation
from cytowas.io.matrices.betas import read_betas
from cytowas.io.output import write_csv
from cytowas.io.sheets.sample_matching import read_samples
from cytowas.io.sheets.tables import read_table, typed
from cytowas.io.text import delimited as text
from cytowas.io.text import lines
from cytowas.journal import recording
from cytowas.selection.purified import read_purified
from cytowas.summaries.enrichment.gene_sets import load_sets

CPGS = [f"cg{i:08d}" for i in range(1, 81)]
BETAS = pd.DataFrame(np.random.default_rng(0).random((80, 4)).round(3), CPGS, ["3", "1", "4", "2"])
TURNED = BETAS.T.reset_index(drop=True)
GMT = "A\tfirst\tTP53\tEGFR\nB\tsecond\tMYC\n"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("untidy")

    def save(content, name="input.txt"):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return folder / name

    return save


def with_columns(**columns):
    return pd.concat([pd.DataFrame(columns), TURNED], axis=1)


@pytest.mark.parametrize(
    "frame",
    [
        with_columns(id=[3, 1, 4, 2]),
        with_columns(person=[3, 1, 4, 2], sex=list("fmfm"), age=[30, 40, 50, 60]).set_index("person"),
        with_columns(sex=list("fmfm"), age=[30, 40, 50, 60], sample=[3, 1, 4, 2]),
        TURNED.assign(Sample_Name=[3, 1, 4, 2]),
    ],
)
def test_samples_in_rows_are_named_by_their_ids(frame, saved):
    for source in (frame, saved(frame.to_csv())):
        pd.testing.assert_frame_equal(read_betas(source).to_frame(), BETAS, check_names=False)


@pytest.mark.parametrize(
    "frame",
    [
        BETAS.set_axis([3, 1, 4, 2], axis=1),
        BETAS.set_axis(pd.CategoricalIndex(CPGS)).astype(object),
        BETAS.set_axis(pd.MultiIndex.from_product([["chr1"], CPGS])),
        BETAS.set_axis(pd.MultiIndex.from_product([["beta"], BETAS.columns]), axis=1),
        BETAS.assign(start=range(80), end=range(1, 81)),
        BETAS.astype(pd.SparseDtype(float)),
    ],
)
def test_frames_with_odd_labels_and_types(frame):
    pd.testing.assert_frame_equal(read_betas(frame).to_frame(), BETAS, check_names=False)


def test_samples_in_rows_are_never_named_by_position():
    with pytest.raises(InputError, match="no column of names"):
        read_betas(with_columns(sex=list("fmfm")))


@pytest.mark.parametrize(
    "content",
    [
        "sep=;\n" + BETAS.to_csv(sep=";", decimal=",", index_label=False),
        BETAS.assign(gene="A,B\nC").set_index("gene", append=True).swaplevel().to_csv(),
    ],
    ids=["sep line", "quoted text before the IDs"],
)
def test_wanted_rows_are_found(content, saved):
    read = read_betas(saved(content), only=pd.Index(CPGS[70:])).to_frame()
    pd.testing.assert_frame_equal(read.loc[CPGS[70:]], BETAS[70:], check_names=False)


def test_a_decimal_comma_may_first_appear_late(saved):
    frame = BETAS.copy()
    frame.iloc[:70] = np.nan
    np.testing.assert_array_equal(read_betas(saved(frame.to_csv(sep=";", decimal=","))).read(), frame)


@pytest.mark.parametrize("mark", [",", "."])
def test_signals_with_thousands_separators_are_refused(mark, saved):
    with pytest.raises(InputError, match=f"1{mark}250.* thousands"):
        read_betas(saved(f"ID_REF\tA Unmethylated Signal\tA Methylated Signal\n{CPGS[0]}\t750\t1{mark}250\n"))


@pytest.mark.parametrize(
    ("content", "samples"),
    [
        ("id,age\n10,3\n7,1\n8,2\n", ["007", "008", "010"]),
        ("id,age\n010,3\n007,1\n008,2\n", ["X7", "X8", "X10"]),
        ("id,age\n10.0,3\n7.0,1\n8.0,2\n", ["7", "8", "10"]),
        ('"","id","age"\n"1",3,3\n"2",1,1\n"3",2,2\n', ["1", "2", "3"]),
        ('"","age"\n"3",3\n"1",1\n"2",2\n', ["1", "2", "3"]),
        ('id,"free\ntext",age\nc,"moved,\n\n# twice",3\na,5\'11",1\nb,"said ""no""",2\n', ["a", "b", "c"]),
        ("Details,Values,,\nid,age,bmi,dose\nc,3,20,1\na,1,21,2\nb,2,22,3\n", ["a", "b", "c"]),
    ],
)
def test_sheets_join_by_id(content, samples, saved):
    assert read_samples(saved(content), pd.Index(samples))["age"].tolist() == ["1", "2", "3"]


def test_a_matrix_with_samples_in_rows_is_its_own_sheet(saved):
    frame = pd.DataFrame(0.5, ["a", "b"], [f"cg{i:08d}" for i in range(600)]).assign(age=[1, 2]).rename_axis("id")
    for source in (frame, saved(frame.to_csv())):
        assert read_table(source, "").astype(str).to_dict("list") == {"id": ["a", "b"], "age": ["1", "2"]}


@pytest.mark.parametrize("name", ["sim{:07d}", "chr1:{}"])
def test_our_own_cpg_names_are_recognised_in_a_header(name):
    frame = BETAS.set_axis([name.format(row) for row in range(80)])
    pd.testing.assert_frame_equal(read_betas(frame.T).to_frame(), frame, check_names=False)


def test_sequenced_cpgs_may_be_asked_for_by_position(saved):
    path = saved("chr1\t100\t101\t25\t5\t15\nchr1\t500\t501\t50\t10\t10\n", "reads.cov")
    assert read_betas(path, only=pd.Index(["chr1:100"])).to_frame().loc["chr1:100"].item() == 0.25


def test_a_result_stands_for_its_panel(study):
    result = cytowas.deconvolve(study.betas)
    assert cytowas.load_panel(result) is result.panel


def test_row_numbers_never_outvote_the_ids(saved):
    sheet = pd.DataFrame({"id": [3, 9, 1, 2], "age": [30, 90, 10, 20]}, [1, 2, 4, 3])
    for source in (sheet, saved(sheet.to_csv())):
        assert typed(read_samples(source, pd.Index(list("1234")))["age"]).to_dict() == {"1": 10, "2": 20, "3": 30}


@pytest.mark.parametrize("index", ["id", ["id", "age"], ["age", "id"]])
@pytest.mark.parametrize("drop", [True, False])
def test_a_sheets_index_may_hold_or_repeat_its_columns(index, drop):
    sheet = pd.DataFrame({"id": ["b", "a"], "age": [2, 1]}).set_index(index, drop=drop)
    assert read_samples(sheet, pd.Index(["a", "b"]))["age"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("content", "values"),
    [
        ("id;x;y\na;1,250;1\nb;3;2\n", [1.25, 3]),
        ("id;x;y\na;1.250;0,5\nb;3;2\n", [1250, 3]),
        ("id;x;y\na;1.250;0.5\nb;3;2\n", [1.25, 3]),
        ("id\tx\na\t1,250\nb\t3,5\n", [1.25, 3.5]),
        ("id,x\na,−1.5\nb,3\n", [-1.5, 3]),
    ],
)
def test_numbers_in_a_sheet(content, values, saved):
    assert typed(read_table(saved(content), "")["x"]).tolist() == values


def test_a_comma_that_may_mark_thousands_is_refused(saved):
    with pytest.raises(InputError, match="weight has 1,250"):
        typed(read_table(saved('id,weight\na,"1,250"\nb,950\n'), "")["weight"])


@given(
    st.lists(st.lists(st.text('ab1é -=+@,;\t"#!', max_size=5).map(str.strip), min_size=2, max_size=2), min_size=2),
    st.sampled_from([",", "\t"]),
)
def test_saved_text_is_inert_and_reads_back(saved, rows, delimiter):
    frame = pd.DataFrame(rows, columns=["one", "two"], dtype=str).rename(lambda row: f"S{row}").rename_axis("sample")
    write_csv(frame, stream := io.BytesIO(), delimiter=delimiter)
    cells = pd.read_csv(io.BytesIO(stream.getvalue()), sep=delimiter, dtype=str).stack().dropna()
    # Signs alone, as in a meta-analysis's directions of effect, compute nothing.
    assert all(map(text.is_number, cells[cells.str.match("[-=+@]") & ~cells.str.fullmatch("[-+]{2,}")]))
    pd.testing.assert_frame_equal(read_table(saved(stream.getvalue()), ""), frame.reset_index())


def test_guarded_sample_names_read_back(tmp_path):
    frame = BETAS.set_axis(["=A1", "-ve", "+ve", "@home"], axis=1)
    cytowas.convert(frame, tmp_path / "betas.csv")
    assert (tmp_path / "betas.csv").read_text().startswith("cpg,'=A1,'-ve")
    assert read_betas(tmp_path / "betas.csv").samples.tolist() == frame.columns.tolist()


def test_numbers_in_a_text_sheet_stay_numbers_in_anndata(saved, tmp_path):
    pytest.importorskip("anndata")
    cytowas.convert(BETAS, tmp_path / "betas.h5ad", samples=saved("id,age\n1,31\n2,45\n3,52\n4,38\n"))
    assert build_design("~ age", read_betas(tmp_path / "betas.h5ad").sheet).exposure.tolist() == [52, 31, 38, 45]


@pytest.mark.parametrize(
    "content",
    [
        "My hits\n\nCpG_ID\n" + "\n".join(CPGS),
        '"x"\n' + "".join(f'"{row}" "{cpg}"\n' for row, cpg in enumerate(CPGS, 1)),
        '"","x"\n' + "".join(f'"{row}","{cpg}"\n' for row, cpg in enumerate(CPGS, 1)),
        ", ".join(CPGS),
        ",,\r\n".join(CPGS),
        "\n".join(CPGS).encode("utf-16"),
        "name,site\n" + "".join(f"TP53,{cpg}\n" for cpg in CPGS),
    ],
    ids=range(7),
)
def test_lists_of_cpgs(content, saved):
    assert read_cpg_table(saved(content), "").index.tolist() == CPGS


def test_a_table_of_cpgs_needs_a_header(saved):
    with pytest.raises(InputError, match="no header"):
        read_cpg_table(saved("".join(f"{cpg},0.01\n" for cpg in CPGS)), "")


@pytest.mark.parametrize("position", ['"1,200,000"', "1.200.000", "1.2e+06", " 1200000.0"])
def test_positions_as_spreadsheets_and_r_write_them(position, saved):
    annotation = read_annotation(saved(f"probe_id,chr,pos\n{CPGS[0]}, chr2,{position}\n{CPGS[1]},chr2,NA\n"))
    assert annotation["pos"].dropna().to_dict() == {CPGS[0]: 1_200_000}


@pytest.mark.parametrize(
    "content", [GMT.encode("utf-16"), '"A"\t"first"\t"TP53"\t"EGFR"\n"B"\tsecond\tMYC\t\t\n', GMT.replace("C", "C,1.0")]
)
def test_gene_sets(content, saved):
    sets = load_sets(saved(content))
    assert sets.names.to_dict() == {"A": "first", "B": "second"}
    assert sets.members.to_numpy().tolist() == [[0, "7157"], [0, "1956"], [1, "4609"]]


def test_the_column_of_cell_types_may_be_spelled_as_minfi_does():
    sheet = pd.DataFrame({"id": BETAS.columns, "CellType": ["B", "T", "B", "T"]})
    assert read_purified(BETAS, sheet).labels.tolist() == ["B", "T", "B", "T"]


READERS = {
    "betas": lambda path: read_betas(path).to_frame(),
    "panel": lambda path: cytowas.load_panel(path).means,
    "sheet": lambda path: read_samples(path, BETAS.columns),
    "fractions": lambda path: read_truth(path, BETAS.columns, ["NK", "Mono"]).fractions,
    "list": lambda path: read_cpg_table(path, ""),
    "annotation": read_annotation,
    "sets": lambda path: load_sets(path).members,
}


@pytest.mark.parametrize("kind", READERS)
def test_damaged_and_oversized_files_are_refused(kind, saved, monkeypatch):
    content = BETAS.to_csv().encode()
    for damaged in (gzip.compress(content)[:-99], gzip.compress(content)[:-8] + bytes(8), lzma.compress(content)[:-99]):
        with pytest.raises(InputError, match="cut short or damaged"):
            READERS[kind](saved(damaged, "input"))
    monkeypatch.setattr(lines, "_ANY_UNPACKING", 1000)
    with pytest.raises(InputError, match="unpacks to over 200 times"):
        READERS[kind](saved(gzip.compress(b"0," * 10**6), "input"))


def test_limits_and_faults_of_sheets(saved, monkeypatch):
    with pytest.raises(InputError, match="'a,\"b' opens a quote"):
        read_table(saved('id,note\na,"b\nc,d\n'), "")
    with pytest.raises(InputError, match="cannot be read as Parquet"):
        read_table(saved("id,age\n", "sheet.parquet"), "")
    monkeypatch.setattr(lines, "LARGEST_TABLE", 1000)
    with pytest.raises(InputError, match=r"over 1,000 characters.* wrong place"):
        read_table(saved(BETAS.to_csv()), "")
    assert len(read_betas(saved(BETAS.to_csv())).cpgs) == 80
    monkeypatch.setattr(text, "MOST_COLUMNS", 4)
    with pytest.raises(InputError, match="over 4 columns"):
        read_betas(saved(BETAS.to_csv()))


WHOLE = {
    **dict.fromkeys(["betas", "panel"], BETAS[:6].to_csv()),
    **dict.fromkeys(["sheet", "fractions"], "id,NK,Mono\n1,0.2,0.8\n2,0.3,0.7\n3,0.4,0.6\n4,0.5,0.5\n"),
    **dict.fromkeys(["list", "annotation"], f"cpg,chr,pos,gene\n{CPGS[0]},1,500,TP53\n{CPGS[1]},X,900,MYC\n"),
    "sets": GMT,
}


@pytest.mark.parametrize("kind", READERS)
@given(st.lists(st.tuples(st.floats(0, 1), st.integers(0, 20), st.text(',;\t "\n.-e1x\0é', max_size=3)), max_size=4))
def test_any_damage_gives_a_table_or_a_message(kind, saved, edits):
    content = WHOLE[kind]
    for where, cut, added in edits:
        start = int(where * len(content))
        content = content[:start] + added + content[start + cut :]
    try:
        outcome = READERS[kind](saved(content))
    except InputError as error:
        outcome = str(error)
    assert isinstance(outcome, pd.DataFrame) or (edits and outcome)


@pytest.mark.parametrize(
    "content",
    [
        BETAS.to_csv() + "Total,40.1,39.2,41.5,38.8\n",
        BETAS.to_csv() + "Sum,40.1,39.2,41.5,38.8\nMean:,0.5,0.49,0.52,0.48\n",
        f"```csv\n{BETAS.to_csv()}```\n",
        BETAS.to_csv().replace(",0.", ",\uff10\uff0e"),
    ],
)
def test_summary_rows_fences_and_wide_digits_leave_a_matrix_as_it_was(content, saved):
    pd.testing.assert_frame_equal(read_betas(saved(content)).to_frame(), BETAS, check_names=False)


@pytest.mark.parametrize("layout", [{}, {"sep": ";", "decimal": ","}, {"quoting": 1}, {"sep": " ", "quoting": 2}])
def test_samples_in_rows_may_have_gaps_and_quoted_text(layout, saved):
    betas = BETAS.mask(BETAS < 0.1).set_axis(['a "b"', "c,d", "e", "f;g h"], axis=1)
    content = betas.T.assign(note=["x", "y", "u, v; w", "z"]).rename_axis("sample").to_csv(na_rep="NA", **layout)
    pd.testing.assert_frame_equal(read_betas(saved(content)).to_frame(), betas, check_names=False)


def test_a_matrix_of_nothing_but_totals_is_refused(saved):
    with pytest.raises(InputError, match="no rows of data"):
        read_betas(saved(f"sample,{CPGS[0]},{CPGS[1]}\nTotal,1,2\n"))


def test_a_stray_row_or_a_sheet_is_not_taken_for_percentages(saved):
    with pytest.raises(InputError, match="most are beta values"):
        read_betas(saved(BETAS.to_csv() + "age,40,39,61,58\n"))
    with pytest.raises(InputError, match="S1, S2, which are not CpG IDs"):
        read_betas(saved("sample,case,age\nS1,0,41\nS2,1,52\n"))


def test_a_sheet_may_have_group_names_over_its_header(saved):
    clean = "sample,case,age,diet\nS1,0,41,fish\nS2,1,52,meat\n"
    pd.testing.assert_frame_equal(read_table(saved("Who,Traits,,\n" + clean), ""), read_table(saved(clean), ""))


def test_cells_of_a_probe_table_are_trimmed_and_unreadable_positions_are_named(saved):
    content = f"cpg, chr, pos, gene\n{CPGS[0]}, 1, \uff15\uff10\uff10, MYC\n{CPGS[1]}, 2, about 9, NA\n"
    with recording() as journal:
        assert read_annotation(saved(content))["pos"].tolist() == [500, pd.NA]
    assert "about 9" in journal.warnings[0]
    assert read_cpg_table(saved(content), "")["gene"].fillna("none").tolist() == ["MYC", "none"]


def test_measured_fractions_with_one_row_of_percentages_are_refused(saved):
    with pytest.raises(InputError, match="but 80 for 4"):
        read_truth(saved(WHOLE["fractions"].replace("4,0.5,0.5", "4,20,80")), BETAS.columns, ["NK", "Mono"])


@pytest.mark.parametrize("name", ["betas.rds", "betas.xlsx", "sample.cov.gz"])
def test_every_packed_format_has_the_limit_on_unpacking(name, saved, monkeypatch):
    content, packed = b"1\t5\t5\t50\t1\t1\n" * 2**21, io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/a.xml", content)
    monkeypatch.setattr(lines, "_ANY_UNPACKING", 1000)
    with pytest.raises(InputError, match="unpacks to over 200 times"):
        read_betas(saved(packed.getvalue() if name.endswith("xlsx") else gzip.compress(content), name))
