"""The store, GEO's files, R data, AnnData, Excel and annotation, in and out."""

import gzip
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import cytowas
from cytowas import InputError
from cytowas.io.annotation.positions import annotate, build_of, read_annotation
from cytowas.io.matrices.betas import read_betas
from cytowas.io.matrices.store import read_store, write_store
from cytowas.io.sheets.sample_sheet import sheet_for
from cytowas.io.sheets.tables import read_table

DATA = Path(__file__).parent / "data"
CPGS = pd.Index(["cg00000001", "cg00000002_TC21", "cg00000003"], name="cpg")
BETAS = pd.DataFrame([[0.125, 0.25], [0.5, np.nan], [0.75, 1.0]], CPGS, pd.Index(["007", "é/2"], name="sample"))
SHEET = pd.DataFrame({"age": [31.5, np.nan], "../a/b": ["01", None], "n": [1, 2]}, BETAS.columns)
TABLE = pd.DataFrame(
    {
        "probe_id": ["cg00000001", "cg00000002", "cg00000002", "cg00000003"],
        "chr": ["1", "chrX", "chrX", "0"],
        "pos": [10, 20, 20, 0],
        "gene": ["A;B;A", "C", "D", None],
        "build": "GRCh38",
    }
)
SERIES = """!Series_title\t"A study"

!Sample_title\t"first"\t"second"
!Sample_geo_accession\t"GSM1"\t"GSM2"
!Sample_characteristics_ch1\t"age: 30"\t"time: 10:30"
!Sample_characteristics_ch1\t"time: 09:00"\t""
!series_matrix_table_begin
"ID_REF"\t"GSM1"\t"GSM2"
{rows}!series_matrix_table_end
"""


def check_extras(matrix):
    assert_frame_equal(matrix.to_frame(), BETAS)
    assert matrix.annotation["gene"].fillna("").tolist() == ["A;B", "C;D", ""]
    assert matrix.annotation["chr"].dropna().tolist() == ["chr1", "chrX"]
    assert matrix.annotation["pos"].fillna(-1).tolist() == [10, 20, -1]
    assert build_of(matrix.annotation) == "hg38"
    assert_allclose(matrix.sheet["age"], SHEET["age"])


@pytest.fixture
def store(tmp_path):
    return cytowas.convert(BETAS, tmp_path / "betas.zarr", samples=SHEET, annotation=TABLE)


@pytest.mark.parametrize("ending", ["zarr", "h5ad", "csv", "csv.gz", "parquet", "rds"])
def test_every_format_comes_back_and_is_never_overwritten(store, command, tmp_path, ending):
    path = tmp_path / "new" / f"copy.{ending}"
    assert command("convert", store, path)[0] == 0
    assert_frame_equal(read_betas(path).to_frame(), BETAS)
    if ending in ("zarr", "h5ad"):
        check_extras(read_betas(path))
    assert f"{path} already exists" in command("convert", store, path)[2]
    assert list(path.parent.iterdir()) == [path]


def test_a_failed_conversion_leaves_nothing(tmp_path):
    values = pd.DataFrame(0.5, [f"cg{i:08}" for i in range(80_000)], ["a", "b"])
    values.iloc[-1] = 50
    with pytest.raises(InputError, match="values from"):
        cytowas.convert(values, tmp_path / "out.csv")
    with pytest.raises(InputError, match="Use one of"):
        cytowas.convert(BETAS, tmp_path / "out.doc")
    assert not list(tmp_path.iterdir())


def test_a_version_1_store_still_opens(tmp_path):
    shutil.unpack_archive(DATA / "store-v1.zip", tmp_path)
    matrix = read_betas(tmp_path / "betas.zarr")
    check_extras(matrix)
    assert_frame_equal(matrix.sheet[SHEET.columns], SHEET)
    assert_allclose(matrix.depth.read(), 8 * BETAS.fillna(0))


def test_anndata_opens_the_store_and_its_object_is_an_input(store):
    data = anndata.read_zarr(store)
    assert_allclose(data.X, BETAS.T)
    assert (list(data.obs_names), list(data.var_names)) == (list(BETAS.columns), list(CPGS))
    assert (data.obs["n"].tolist(), data.var["gene"].iloc[0]) == ([1, 2], "A;B")
    for turned in (data, data.T):
        assert_frame_equal(read_betas(turned).to_frame(), BETAS)


def test_a_store_knows_its_scale(tmp_path):
    path = cytowas.convert(BETAS.clip(upper=0.9), tmp_path / "m.zarr", scale="m")
    assert read_betas(path).scale == "m"
    assert_allclose(read_betas(path, values=None).read(), BETAS.clip(upper=0.9), atol=1e-6)
    with pytest.raises(InputError, match="known to hold m values"):
        read_betas(path, values="percent")


def test_a_stored_sheet_stands_alone_or_beside_the_users(store, tmp_path):
    matrix = read_store(store)
    assert sheet_for(matrix, None)["n"].tolist() == read_table(store, "")["n"].tolist() == [1, 2]
    joined = sheet_for(matrix, pd.DataFrame({"id": ["é/2", "007"], "Age": [5, 6]}))
    assert (joined["Age"].tolist(), joined["n"].tolist(), "age" in joined) == ([6, 5], [1, 2], False)
    write_store(replace(matrix, sheet=None), tmp_path / "bare.zarr")
    with pytest.raises(InputError, match="--samples"):
        sheet_for(read_store(tmp_path / "bare.zarr"), None)


def test_a_series_matrix_brings_its_phenotypes(tmp_path):
    path = tmp_path / "series.txt.gz"
    path.write_bytes(gzip.compress(SERIES.format(rows='"cg00000001"\t0.1\tnull\n"cg00000002"\t0.3\t0.4\n').encode()))
    matrix = read_betas(path)
    assert_allclose(matrix.read(), [[0.1, np.nan], [0.3, 0.4]])
    assert matrix.sheet.fillna("").to_dict("list") == {
        "title": ["first", "second"],
        "age": ["30", ""],
        "time": ["09:00", "10:30"],
    }

    path.write_bytes(gzip.compress(SERIES.format(rows="").encode()))
    assert read_table(path, "")["geo_accession"].tolist() == ["GSM1", "GSM2"]
    with pytest.raises(InputError, match=r"no values.*--samples"):
        read_betas(path)


@pytest.mark.parametrize(
    "header",
    [
        "ID_REF,A 1 Unmethylated Signal,A 1 Methylated Signal,A 1 Detection Pval,B Methylated Signal,B "
        "Unmethylated Signal",
        "TargetID,A 1.Signal_A,A 1.Signal_B,A 1.Detection.Pval,B.Signal_B,B.Signal_A",
        "ID_REF,unmeth_A 1,meth_A 1,pval_A 1,meth_B,unmeth_B",
    ],
)
def test_signal_tables_become_betas(tmp_path, header):
    (path := tmp_path / "signals.csv").write_text(f"{header}\ncg00000001,300,100,0,900,100\ncg00000002,20,20,0.5,0,0\n")
    matrix = read_betas(path)
    assert list(matrix.samples) == ["A 1", "B"]
    assert_allclose(matrix.read(), [[0.25, 0.9], [np.nan, np.nan]])


def test_control_samples_named_methylated_are_not_signals(tmp_path):
    (path := tmp_path / "b.csv").write_text("cpg,ctrl_unmethylated,ctrl_methylated,S1\ncg00000001,0.02,0.97,0.5\n")
    assert read_betas(path).shape == (1, 3)


def test_real_geo_files(validation_data):
    folder = validation_data / "arrays/text-formats"
    series = read_betas(folder / "GSE158089_series_matrix.txt.gz")
    assert (series.shape, series.sheet.loc["GSM4790703", "developmental stage"]) == ((6, 14), "iPSC")
    paths = sorted(folder.glob("*_test.*"))
    assert len(paths) == 4
    for path in paths:
        raw, ours = pd.read_csv(path, sep=None, engine="python"), read_betas(path).read()
        m, u, p = (
            raw.filter(regex=f"(?i){name}").to_numpy() for name in ("[ .]methylated", "unmethylated", "detection")
        )
        assert_allclose(ours, m / np.where((p > 0.01) | (m + u == 0), np.nan, m + u))


def test_files_saved_by_r(tmp_path):
    """Made by the R commands in data/SOURCE.txt."""
    for name in ("matrix.rds", "workspace.rda"):
        assert_allclose(read_betas(DATA / name).to_frame().loc[CPGS, ["S1", "S2"]], BETAS)
    sheet = read_table(DATA / "workspace.rda", "")
    assert sheet.astype(str).to_dict("list") == {"id": ["S1", "S2"], "group": ["case", "control"]}
    (tmp_path / "cut.rds").write_bytes((DATA / "matrix.rds").read_bytes()[:60])
    with pytest.raises(InputError, match=r"cut.rds cannot be read"):
        read_betas(tmp_path / "cut.rds")


def write_workbook(path, rows):
    def cell(value):
        return f'<c t="inlineStr"><is><t>{value}</t></is></c>' if isinstance(value, str) else f"<c><v>{value}</v></c>"

    body = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
    link = '<Relationships><Relationship Id="s" Type="{}" Target="{}"/></Relationships>'.format
    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("_rels/.rels", link(f"{kind}/officeDocument", "xl/workbook.xml"))
        book.writestr(
            "xl/workbook.xml", f'<workbook xmlns:r="{kind}"><sheets><sheet name="A" r:id="s"/></sheets></workbook>'
        )
        book.writestr("xl/_rels/workbook.xml.rels", link(f"{kind}/worksheet", "worksheets/a.xml"))
        book.writestr("xl/worksheets/a.xml", f"<worksheet><sheetData>{body}</sheetData></worksheet>")


def test_an_excel_sheet_keeps_barcodes_whole(tmp_path):
    rows = [
        ["[Header]"],
        ["[Data]"],
        ["Name", "Sentrix_ID", "age"],
        ["007", 201868500150, 31.5],
        ["b", 201868500151, 40],
    ]
    write_workbook(path := tmp_path / "sheet.xlsx", rows)
    assert read_table(path, "").to_numpy().tolist() == [["007", "201868500150", "31.5"], ["b", "201868500151", "40"]]
    write_workbook(path, rows[2:3])
    with pytest.raises(InputError, match=r"sheet.xlsx has no rows"):
        read_table(path, "")
    path.write_text("not a workbook")
    with pytest.raises(InputError, match=r"sheet.xlsx cannot be read"):
        read_table(path, "")


@pytest.mark.parametrize("options", [{}, {"sep": "\t"}, {"sep": " "}, {"index": True, "quoting": 1}])
def test_results_are_annotated_by_base_name_with_the_build(tmp_path, options):
    TABLE.drop(columns="build").to_csv(
        path := tmp_path / "genes.hg19.txt", **{"index": False, "na_rep": "NA", **options}
    )
    annotated = annotate(BETAS[::-1], read_annotation(path))
    assert annotated["gene"].fillna("").tolist() == ["", "C;D", "A;B"]
    assert annotated["pos"].dropna().tolist() == [20, 10]
    assert build_of(annotated) == "hg19"


def test_an_annotation_of_nothing_is_refused_or_set_aside():
    with pytest.raises(InputError, match="annotates nothing"):
        read_annotation(TABLE[["probe_id", "chr"]])
    assert "gene" not in annotate(BETAS.rename(index=lambda name: "x" + name), read_annotation(TABLE))
