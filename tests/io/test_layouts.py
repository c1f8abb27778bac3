"""Matrices with other columns, other headers or other containers around their values."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from cytowas import InputError
from cytowas.io.matrices.betas import read_betas
from cytowas.io.sheets.tables import read_table
from cytowas.io.text import lines
from cytowas.journal import recording
from cytowas.matrix import resources

RNG = np.random.default_rng(0)
CPGS = pd.Index([f"cg{i:08d}" for i in range(40)], name="cpg")
NAMES = pd.Index(["S1", "S10", "S2", "S3"], name="sample")
BETAS = pd.DataFrame((RNG.uniform(0.1, 0.8, (40, 1)) + RNG.uniform(0, 0.1, (40, 4))).round(3), CPGS, NAMES)
# One value fails in each sample, and most of the last sample's.
P = pd.DataFrame(0.5 * np.eye(40, 4), CPGS, NAMES).assign(S3=[0.5] * 30 + [0.0] * 10)
DETECTED = BETAS.mask(P > 0)


def saved(folder, content, name="betas.txt"):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(content if isinstance(content, str) else content.to_csv())
    return folder / name


def interleaved(*frames):
    return pd.concat([frame.iloc[:, [at]] for at in range(4) for frame in frames], axis=1)


@pytest.mark.parametrize(
    ("beta", "p"),
    [
        *(("{}", p) for p in ("{}_detP", "{}DectionPvalue", "{}.p", "P_{}", "{}_poobah", "{}_dpval", "{} conf")),
        ("{}_beta", "{}_q"),
        ("beta.{}", "p.{}"),
        ("{}.AVG_Beta", "{}.Detection Pval"),
    ],
)
def test_detection_p_values_are_applied_and_never_samples(beta, p, tmp_path):
    parts = BETAS.rename(columns=beta.format), P.rename(columns=p.format)
    blocks = pd.concat([parts[0], parts[1].iloc[:, ::-1]], axis=1)
    for source in (saved(tmp_path, interleaved(*parts)), interleaved(*parts[::-1]), blocks, blocks.T):
        with recording() as journal:
            assert_frame_equal(read_betas(source).to_frame(), DETECTED)
        assert journal.counts["values_not_detected"] == 33


@pytest.mark.parametrize("names", [["Detection Pval"] * 4, ["Detection.Pval", *(f"Detection.Pval.{n}" for n in "123")]])
def test_p_values_with_no_sample_in_their_names(names, tmp_path):
    p = P.set_axis(names, axis=1)
    assert_frame_equal(read_betas(saved(tmp_path, interleaved(BETAS, p))).to_frame(), DETECTED)
    signals = (1000 * (1 - BETAS)).round().add_suffix("_Unmeth"), (1000 * BETAS).round().add_suffix("_Meth")
    for p in (P.set_axis(names, axis=1), P.add_suffix("_DetP"), P.add_prefix("p.")):
        assert_frame_equal(read_betas(saved(tmp_path, interleaved(*signals, p))).to_frame(), DETECTED)


def test_p_values_in_a_second_block_or_as_bounds(tmp_path):
    assert_frame_equal(read_betas(pd.concat([BETAS, P.add_suffix(".1")], axis=1)).to_frame(), DETECTED)
    bounds = P.astype(str).replace("0.0", "<0.01").add_suffix(" Detection Pval")
    assert_frame_equal(read_betas(saved(tmp_path, interleaved(BETAS, bounds))).to_frame(), DETECTED)


def test_a_detection_score_is_not_taken_for_a_p_value():
    assert_frame_equal(read_betas(interleaved(BETAS, (1 - P).add_suffix(" Detection"))).to_frame(), BETAS)


def test_other_measures_of_each_sample_are_left_out():
    m = np.log2(BETAS / (1 - BETAS))
    table = interleaved(BETAS.add_suffix("_beta"), m.add_suffix("_M"), (BETAS * 90).add_suffix("_cov"))
    assert_frame_equal(read_betas(table).to_frame(), BETAS)
    assert_frame_equal(read_betas(interleaved(m, BETAS.add_suffix("_b")), values="m").to_frame(), m)
    table = interleaved(100 * BETAS, (BETAS * 90).add_suffix("_cov"))
    assert_frame_equal(read_betas(table, values="percent").to_frame(), 100 * BETAS)


@pytest.mark.parametrize(
    "columns",
    [
        {"F": RNG.uniform(10, 30, 40), "mean.diff": RNG.uniform(-0.2, 0.2, 40)},
        {
            "logFC": RNG.normal(size=40),
            "t": RNG.normal(0, 3, 40),
            "P.Value": RNG.random(40),
            "B": RNG.normal(-4, 1, 40),
        },
        {"Mean Tumour": BETAS.mean(axis=1), "SD": BETAS.std(axis=1), "delta": BETAS["S1"] - BETAS["S2"]},
        {"overall": BETAS.mean(axis=1), "mean_group2": BETAS["S1"], "t_1v2": RNG.normal(0, 3, 40)},
        {"sig": RNG.random(40), "limma": RNG.random(40) ** 8},
    ],
)
def test_statistics_are_left_out_and_named(columns):
    with recording() as journal:
        assert_frame_equal(read_betas(BETAS.assign(**columns)).to_frame(), BETAS)
    assert all(name in journal.notes[-1] for name in columns)


@pytest.mark.parametrize(
    "table",
    [
        BETAS.set_axis(["B", "T", "F", "P"], axis=1),
        BETAS.set_axis(["alpha", "beta", "delta", "acinar"], axis=1),
        BETAS.set_axis(["H1_alpha", "H1_beta", "H2_alpha", "H2_beta"], axis=1),
        BETAS.set_axis(["S1", "S1_p", "SD_1", "diff_2"], axis=1),
        BETAS.assign(unmethylated=0.005, sperm=RNG.random(40)),
        interleaved(BETAS, BETAS.add_suffix("_b")).mul(np.arange(40) < 8, axis=0),
    ],
)
def test_samples_are_not_taken_for_statistics(table):
    assert_frame_equal(read_betas(table).to_frame(), table, check_names=False)


def test_a_sample_on_another_scale_is_named():
    with pytest.raises(InputError, match=r"out of their range in column S2 \("):
        read_betas(BETAS.assign(S2=100 * BETAS["S2"]))


@pytest.mark.parametrize("values", ["beta", "m"])
def test_centred_betas_are_not_m_values(values):
    with pytest.raises(InputError, match=r"centred beta values: add 0\.5"):
        read_betas(BETAS - 0.5, values=values)


def with_rows(table, *rows):
    return "".join(",".join(row) + "\n" for row in rows) + table.to_csv(header=False)


@pytest.mark.parametrize(
    "content",
    [
        with_rows(BETAS, ["Hybridization REF", *NAMES], ["Composite Element REF", *["Beta_value"] * 4]),
        with_rows(BETAS, ["", *NAMES], ["age", *"5678"], ["sex", *"FMFM"]),
        with_rows(BETAS, ["group", *"TTNN"], ["ID", *NAMES]),
        with_rows(BETAS, ["sample", *NAMES], ["cpg", *[""] * 4]),
        with_rows(
            interleaved(BETAS, BETAS.map(lambda _: "TP53"), BETAS.map(lambda _: 7), (BETAS * 1e6).round()),
            ["Hybridization REF", *NAMES.repeat(4)],
            ["Composite Element REF", *["Beta_value", "Gene_Symbol", "Chromosome", "Genomic_Coordinate"] * 4],
        ),
        with_rows(
            interleaved(BETAS, 0 * P), ["", "S1", "", "S10", "", "S2", "", "S3", ""], ["cpg", *["beta", "p"] * 4]
        ),
        "[Header]\nGSGX Version,1.9\n[Control Probe Profile]\nIndex,TargetID\n"
        + "1,STAINING\n" * 70
        + "[Sample Methylation Profile]\n"
        + BETAS.add_suffix(".AVG_Beta").to_csv()
        + "[Samples Table]\nIndex,Sample ID\n1,S1\n",
    ],
    ids=range(7),
)
def test_several_header_rows_or_tables(content, tmp_path):
    assert_frame_equal(read_betas(saved(tmp_path, content)).to_frame(), BETAS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (BETAS.to_csv(index=False), "no column of CpG IDs"),
        (BETAS.to_csv(index=False, sep=";", decimal=","), "no column of CpG IDs"),
        (BETAS.reset_index(drop=True).to_csv(), "no column of CpG IDs"),
        (BETAS.stack().rename("beta").to_csv(), "long table"),
    ],
    ids=range(4),
)
def test_rows_that_are_not_named_by_cpg_are_refused(content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_betas(saved(tmp_path, content))


def test_a_folder_with_a_file_for_each_sample(tmp_path):
    for name in NAMES:
        own = BETAS[name] if name == "S1" else BETAS[name][:0:-1]
        saved(tmp_path, own.to_csv(header=False, sep="\t"), f"{name}-uuid/{name}.sesame.level3betas.txt")
    saved(tmp_path, "id\tfilename\n1\tS1\n", "MANIFEST.txt")
    expected = BETAS.copy()
    expected.iloc[0, 1:] = np.nan
    assert_frame_equal(read_betas(tmp_path).to_frame(), expected)
    assert_frame_equal(read_betas(tmp_path, only=CPGS[20:22]).to_frame().loc[CPGS[20:22]], BETAS[20:22])


def test_methylprep_files(tmp_path):
    for name in NAMES:
        columns = {
            "noob_meth": 500,
            "poobah_pval": P[name] + 0.03,
            "meth": 600,
            "unmeth": 700,
            "beta_value": BETAS[name],
        }
        path = saved(tmp_path, pd.DataFrame(columns).assign(m_value=0.1), f"{name}_processed.csv")
    assert_frame_equal(read_betas(path).to_frame(), DETECTED[["S3"]])
    assert_frame_equal(read_betas(tmp_path).to_frame()[NAMES], DETECTED)


def test_the_betas_among_other_r_objects():
    matrix = read_betas(Path(__file__).parent / "data/containers.rda")
    np.testing.assert_array_equal(matrix.read(), np.arange(1, 7).reshape(2, 3).T / 8)


def test_the_missing_values_of_r_are_quiet_in_arithmetic():
    with np.errstate(invalid="raise"):
        assert np.isnan(read_betas(Path(__file__).parent / "data/matrix.rds").read().astype(np.float32)).sum() == 1


def test_an_r_file_is_refused_by_its_unpacked_size(tmp_path):
    (tmp_path / "large.rds").write_bytes(gzip.compress(bytes(2**25), 1))
    with resources.using(1, "450M"), pytest.raises(InputError, match=r"large.rds.* needs about .*--memory"):
        read_betas(tmp_path / "large.rds")


def test_a_file_past_the_unpacking_limit_is_refused_before_its_lines_are_read(tmp_path):
    (tmp_path / "betas.csv.gz").write_bytes(gzip.compress(BETAS.to_csv().encode() + b"\n" * (2**26 + 2**21), 6))
    read = []
    with pytest.raises(InputError, match="unpacks to over"), lines.open_lines(tmp_path / "betas.csv.gz") as opened:
        read.extend(opened)
    assert len(read) <= 2**20


def test_an_illumina_sheet_ends_with_its_section(tmp_path):
    path = saved(tmp_path, "[Header],\n[Data],\nid,age\na,1\n[Notes],\nb,2\n")
    assert read_table(path, "").to_numpy().tolist() == [["a", "1"]]
