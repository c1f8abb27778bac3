"""Marks on unreliable probes."""

import numpy as np
import pandas as pd
import pytest

import cytowas
from cytowas.preprocessing.marks.clusters import in_genotype_clusters
from cytowas.preprocessing.marks.probes import cross_reactive

LISTED, UNLISTED = "cg00001510", "cg00000029"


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


def test_an_ewas_marks_unreliable_probes_and_one_option_drops_them(command, tmp_path):
    rng, case = np.random.default_rng(0), np.arange(60) % 2
    cpgs = [LISTED, UNLISTED, *(f"cg99{i:06}" for i in range(98))]
    betas = pd.DataFrame(rng.normal(0.3, 0.02, (100, 60)), cpgs, [f"s{i}" for i in range(60)])
    betas.iloc[[0, 1, 3]] += 0.4 * case
    betas.iloc[2] += 0.3 * rng.binomial(2, 0.15 + 0.6 * case)
    annotation = pd.DataFrame({"IlmnID": cpgs, "gene": "G", "MFG_Change_Flagged": np.arange(100) < 2})
    store = tmp_path / "betas.zarr"
    cytowas.convert(betas, store, annotation=annotation[:-1])
    sheet = pd.DataFrame({"case": case}, betas.columns)
    result = cytowas.ewas(store, sheet, "~ case", correct="none")
    assert result.results["probe_flags"].dropna().to_dict() == {
        LISTED: "cross-reactive; flagged by Illumina",
        UNLISTED: "flagged by Illumina",
        cpgs[2]: "genotype clusters",
    }
    assert result.counts["hits_with_probe_flags"] == 3

    sheet.to_csv(tmp_path / "sheet.csv")
    options = "--model", "~ case", "--correct", "none", "--drop-flagged", "--no-report", "-o", tmp_path / "out"
    assert command("ewas", store, "--samples", tmp_path / "sheet.csv", *options)[0] == 0
    assert set(pd.read_csv(tmp_path / "out/results.csv")["cpg"]) == set(cpgs[2:])
