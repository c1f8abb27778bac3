"""Sample sheets, manifests and masks as people have them."""

import shutil
import zipfile

import pandas as pd
import pytest

from cytowas import InputError
from cytowas.io.annotation.positions import read_annotation
from cytowas.io.arrays.idat_sheet import find_samples
from cytowas.io.arrays.manifest import read_manifest
from cytowas.preprocessing.filters import read_mask

CHIPS, POSITIONS = ["200000000002", "200000000001", "200000000001"], ["R01C01", "R02C01", "R01C01"]
WELLS = [f"{chip}_{position}" for chip, position in zip(CHIPS, POSITIONS, strict=True)]
NAMES = ["A", "B", "D"]


@pytest.fixture
def scans(tmp_path, write_idat):
    """Writes a pair of files for each well, by default in a folder for each chip, and gives their common parent."""

    def write(stems=tuple(f"{well[:12]}/{well}" for well in WELLS), wells=WELLS):
        for stem, well in zip(stems, wells, strict=True):
            for channel in ("Grn", "Red"):
                write_idat(tmp_path / f"scans/{stem}_{channel}.idat", range(5), range(5), well.split("_"))
        return tmp_path / "scans"

    return write


def joined(folders, samples):
    sheet, pairs = find_samples(folders, samples)
    return dict(zip(sheet.index, (pair.green.name.removesuffix("_Grn.idat") for pair in pairs), strict=True))


def named(**columns):
    return pd.DataFrame({"Sample_Name": NAMES, **columns})


@pytest.mark.parametrize(
    "columns",
    [
        {"SentrixBarcode_A": CHIPS, "SentrixPosition_A": POSITIONS},
        {"Slide": CHIPS, "Array": POSITIONS},
        {"where": POSITIONS, "what": CHIPS},
        {"Sentrix_ID": [f"{chip}.0" for chip in CHIPS], "Sentrix_Position": POSITIONS},
        {"Sentrix_ID": list(map(float, CHIPS)), "Sentrix_Position": POSITIONS},
        {"Sentrix_ID": [f"{int(chip):,}" for chip in CHIPS], "Sentrix_Position": POSITIONS},
        {"Sentrix_ID": [f"{int(chip):.11E}" for chip in CHIPS], "Sentrix_Position": POSITIONS},
        {"Sentrix_ID": [f" X{chip}" for chip in CHIPS], "Sentrix_Position": ["r01c01 ", "R2C1", "r1c1"]},
        {"well": [well.replace("_", "-") for well in WELLS], "n": [1, 2, 3]},
        {"Basename": [f"/another/machine/{well}" for well in WELLS]},
        {"Basename": [f"D:\\scans\\{well}" for well in WELLS]},
        {"green": [f"{well}_Grn.idat" for well in WELLS], "red": [f"{well}_Red.idat.gz" for well in WELLS]},
    ],
)
def test_a_sheet_names_its_files_in_any_usual_way(scans, columns):
    assert joined([scans()], named(**columns)) == dict(zip(NAMES, WELLS, strict=True))


def test_files_that_geo_renamed_are_found_by_the_well_inside_them(scans):
    folder = scans(["GSM3", "GSM2_blood", "GSM1"])
    expected = {"A": "GSM3", "B": "GSM2_blood", "D": "GSM1"}
    assert joined([folder], named(Sentrix_ID=CHIPS, Sentrix_Position=POSITIONS)) == expected
    assert joined([folder], named(accession=["GSM3", "GSM2", "GSM1"])) == expected


def test_letters_of_a_group_are_not_taken_for_positions_on_a_27k_chip(scans):
    wells = ["4207113116_C", "4207113116_A", "4207113116_B"]
    sheet = named(Sentrix_ID="4207113116", Sentrix_Position=list("CAB"))
    assert joined([scans(wells, wells)], sheet) == dict(zip(NAMES, wells, strict=True))


def test_several_folders_may_overlap_or_link_to_each_other(scans, tmp_path):
    folder = scans()
    (tmp_path / "link").symlink_to(folder / CHIPS[0])
    for folders in ([folder / CHIPS[0], folder / CHIPS[1]], [folder, folder / CHIPS[1], tmp_path / "link"]):
        assert sorted(joined(folders, None)) == sorted(WELLS)


@pytest.mark.parametrize("form", ["{root}/scans/{}/{}", "../scans/{}/{}", "..\\scans\\{}\\{}", "scans/{}/{}_Grn.idat"])
def test_paths_in_the_sheet_are_followed(scans, tmp_path, monkeypatch, form):
    scans()
    monkeypatch.chdir(tmp_path)
    for name in ("sheets", "empty"):
        (tmp_path / name).mkdir()
    paths = [form.format(well[:12], well, root=tmp_path) for well in WELLS]
    named(Basename=paths).to_csv(tmp_path / "sheets/sheet.csv", index=False)
    assert joined([tmp_path / "empty"], tmp_path / "sheets/sheet.csv") == dict(zip(NAMES, WELLS, strict=True))


def test_a_path_chooses_between_two_scans_of_one_name(scans):
    folder = scans()
    shutil.copytree(folder / CHIPS[0], folder / "rescan")
    sheet = named(Sentrix_ID=CHIPS, Sentrix_Position=POSITIONS)
    with pytest.raises(InputError, match=r"have the same name.*Basename"):
        find_samples([folder], sheet)
    sheet["Basename"] = [f"rescan/{WELLS[0]}", *(f"{well[:12]}/{well}" for well in WELLS[1:])]
    assert find_samples([folder], sheet)[1][0].green.parent.name == "rescan"


def test_plates_may_reuse_file_names_if_the_sheet_has_paths(scans):
    stems = ["plate2/S1", "plate1/S1", "plate1/S2"]
    _, pairs = find_samples([scans(stems)], named(Basename=stems))
    assert [pair.green.parent.name for pair in pairs] == ["plate2", "plate1", "plate1"]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"Sentrix_ID": CHIPS, "Sentrix_Position": ["R01C01"] * 3}, f"rows B and D both point to {WELLS[2]}"),
        ({"Basename": [WELLS[0], f"x/{WELLS[0]}", WELLS[1]]}, f"rows A and B both point to {WELLS[0]}"),
        ({"Sentrix_ID": CHIPS, "Sentrix_Position": POSITIONS, "Basename": WELLS[::-1]}, "pair them with different"),
        ({"Sentrix_ID": ["2.00001E+11"] * 3, "Sentrix_Position": POSITIONS}, "rounded to scientific notation"),
        ({"age": [30, 40, 50]}, "holds the IDATs' sample IDs"),
    ],
)
def test_a_sheet_that_cannot_be_joined_is_refused_in_its_own_terms(scans, columns, message):
    with pytest.raises(InputError, match=message) as raised:
        find_samples([scans()], named(**columns))
    assert str(raised.value).isprintable()
    assert "matrix" not in str(raised.value)


HEADER = "IlmnID,AddressA_ID,AddressB_ID,Color_Channel,Chr,MapInfo"


def write_manifest(path, columns, rows, preamble=b""):
    lines = [f"{HEADER},{columns}", *(f"cg0000000{i},1{i},,,1,10{i},{row}" for i, row in enumerate(rows))]
    path.write_bytes(preamble + "\r\n".join([*lines, "[Controls]", "99,Negative,Red,Negative 1"]).encode())
    return path


@pytest.mark.parametrize("n_lines", [0, 7, 151, 700])
def test_a_manifest_may_follow_a_binary_preamble(tmp_path, n_lines):
    preamble = b"BPM\x01" + b"".join(bytes([i % 256, 1, 0, 0, 44, 10]) for i in range(n_lines)) + b"[Assay]\r\n"
    path = write_manifest(tmp_path / "27k.bpm", "Symbol", ["G0", "G1"], preamble)
    assert read_annotation(path)["gene"].tolist() == ["G0", "G1"]
    assert read_manifest(path).controls["name"].tolist() == ["NEGATIVE 1"]


def test_the_closest_relation_to_an_island_counts(tmp_path):
    relations = {
        "Island": ["Island;N_Shelf", "S_Shelf;Island", "S_Shore; Island", "island"],
        "Shore": ["N_Shelf;S_Shore", "N_Shore"],
        "OpenSea": ["N_Shelf;S_Shelf", "OpenSea", "", "non-island"],
    }
    cells = [cell for listed in relations.values() for cell in listed]
    manifest = read_manifest(write_manifest(tmp_path / "m.csv", "Relation_to_UCSC_CpG_Island", cells))
    assert manifest.probes["island"].tolist() == [name for name, listed in relations.items() for _ in listed]


def test_gencode_names_the_gene_only_where_refseq_does_not(tmp_path):
    path = write_manifest(tmp_path / "m.csv", "UCSC_RefGene_Name,GencodeV41_Name", ["A;A,B", ",C;C;D", ";,E", ","])
    assert read_annotation(path)["gene"].fillna("").tolist() == ["A", "C;D", "E", ""]


def test_illuminas_flags_come_from_a_column_or_from_a_file_in_the_zip(tmp_path):
    path = write_manifest(tmp_path / "m.csv", "MFG_Change_Flagged", ["FALSE", "TRUE", ""])
    assert read_annotation(path)["flagged"].tolist() == [False, True, False]
    with zipfile.ZipFile(tmp_path / "m.zip", "w") as archive:
        archive.write(path, "files/EPIC-8v2-0_A1.csv")
        archive.writestr("files/EPIC-8v2-0_A1-FlaggedProbes.csv", "IlmnID,Name\ncg00000002,x\n")
    assert read_manifest(tmp_path / "m.zip").annotation["flagged"].tolist() == [False, True, True]


@pytest.mark.parametrize(
    "text",
    [
        "Probe_ID\tmask\tmaskUniq\tM_general\ncg00000001\tM_mapping\tM_mapping\tTRUE\ncg00000002\tM_SNP\tM_SNP\tFALSE",
        "probeID,MASK_mapping,MASK_general\ncg00000001,FALSE,TRUE\ncg00000002,TRUE,FALSE",
        "probeID,MASK.general\ncg00000001,T\ncg00000002,F",
        "cpg,mask\ncg00000001,1.0\ncg00000002,0.0",
        "cpg,mask\ncg00000001,yes\ncg00000002,no",
        "cpg,mask\ncg00000001,M_mapping\ncg00000002,",
    ],
)
def test_a_table_of_masks_gives_its_recommended_set(tmp_path, text):
    (tmp_path / "mask.txt").write_text(text)
    assert list(read_mask(tmp_path / "mask.txt")) == ["cg00000001"]
