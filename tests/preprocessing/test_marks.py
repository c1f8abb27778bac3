"""Marks on unreliable probes, and the check of sex from beta values."""

import numpy as np
import pandas as pd
import pytest

from cytowas.io.annotation.positions import read_annotation
from cytowas.matrix.blocks import BlockMatrix
from cytowas.preprocessing.marks.clusters import in_genotype_clusters
from cytowas.preprocessing.marks.probes import cross_reactive
from cytowas.preprocessing.marks.sex import check_stated_sex

LISTED, UNLISTED = "cg00001510", "cg00000029"


def as_matrix(frame):
    return BlockMatrix(frame.index, frame.columns, frame.to_numpy())


def test_a_probe_is_listed_under_any_of_its_names():
    names = pd.Index([LISTED, f"{LISTED}_BC21", LISTED.upper(), UNLISTED, "chr1:5"])
    assert cross_reactive(names).tolist() == [True, True, True, False, False]


@pytest.mark.parametrize("array", ["450k", "epic"])
def test_the_embedded_list_has_the_published_probes(validation_data, array):
    folder = validation_data / "embeddable/probe-masks"
    published = pd.read_csv(folder / f"{array}_flags.csv.gz", index_col=0, engine="pyarrow").filter(like="Cross")
    assert cross_reactive(published.index[published.any(axis=1).to_numpy()]).all()


@pytest.mark.parametrize("n", [30, 500])
def test_genotypes_make_clusters_and_other_variation_does_not(n):
    rng = np.random.default_rng(0)
    case = np.arange(n) % 2

    def found(means):
        betas = np.clip(means + rng.normal(0, 0.025, (100, n)), 0, 1)
        betas[:, 0] = np.nan
        return in_genotype_clusters(betas, np.c_[np.ones(n), case]).mean()

    for frequency in (0.15, 0.5):
        assert found(0.9 - 0.4 * rng.binomial(2, frequency, (100, n))) > 0.9
    outlier = np.where(np.arange(n) == 5, 0.1, 0.8)
    for means in (rng.normal(0.5, 0.15, (100, n)), rng.uniform(0, 1, (100, n)), 0.2 + 0.5 * case, outlier, 0.5):
        assert found(means) < 0.03


def simulate_sexes(sexes):
    rng = np.random.default_rng(0)
    betas = pd.DataFrame(rng.choice([0.07, 0.85], (3000, 1)) + rng.normal(0, 0.03, (3000, len(sexes))))
    betas.index, betas.columns = [f"cg{i:08}" for i in range(3000)], [f"s{i}" for i in range(len(sexes))]
    on_x = np.arange(3000) % 15 == 0
    betas.loc[on_x & (betas.mean(axis=1) < 0.5), np.array(list(sexes)) == "F"] += 0.35
    return as_matrix(betas), read_annotation(
        pd.DataFrame({"cpg": betas.index, "chr": np.where(on_x, "X", "1"), "pos": 5})
    )


@pytest.mark.parametrize(
    ("true", "stated", "placed", "wrong"),
    [
        ("FFFFFFMMMMMM", "FFFFFFMMMMMM", True, []),
        ("FFFFFFMMMMMM", "FFFFFFMMMMMM", False, []),
        ("FFFFFFMMMMMM", "MFFFFFMMMMMF", True, [0, 11]),
        ("FFFFFFMMMMMM", "MFFFFFMMMMM?", False, [0]),
        ("FFFFFFMMMMMM", "122222111111", False, [0]),
        ("FFFFFFFFFFFM", "FFFFFFFFFFFF", True, [11]),
        ("FFFFFFMMMMMM", "MMMFFFFFFMMM", True, [0, 1, 2, 6, 7, 8]),
        ("MMMMMMMMMMMM", "FFFFFFMMMMMM", False, []),
    ],
)
def test_a_wrong_sex_is_found_with_positions_or_without(true, stated, placed, wrong):
    betas, annotation = simulate_sexes(true)
    sheet = pd.DataFrame({"Sex": list(stated)}, betas.samples)
    assert list(check_stated_sex(betas, sheet, annotation if placed else None)) == list(betas.samples[wrong])


def test_both_routes_find_the_mislabelled_man_in_real_blood(validation_data):
    folder = validation_data / "regions/sex-chrX"
    betas, sheet = (pd.read_csv(folder / name, index_col=0) for name in ("betas.csv.gz", "samples.csv"))
    for annotation in (read_annotation(folder / "positions.csv.gz"), None):
        assert list(check_stated_sex(as_matrix(betas), sheet, annotation)) == ["GSM1235845"]
