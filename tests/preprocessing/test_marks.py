"""Marks on unreliable probes."""

import numpy as np
import pandas as pd
import pytest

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
