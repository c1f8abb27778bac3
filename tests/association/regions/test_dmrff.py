"""dmrff and its meta-analysis form, against the original program and a direct calculation."""

import numpy as np
import pandas as pd
import pytest

from cytowas.association.regions import find_regions
from cytowas.association.regions.neighbours import neighbour_table, write_neighbours
from cytowas.design.model_matrix import Design
from cytowas.errors import InputError
from cytowas.io.annotation.genome import as_chromosomes
from cytowas.matrix.blocks import BlockMatrix
from cytowas.summaries.regions import pool_regions, read_neighbours


def expected_table(validation_data, name):
    table = pd.read_csv(validation_data / f"expected/regions/{name}.csv.gz")
    table = table.rename(columns={"estimate": "effect", "p.value": "p", "p.adjust": "p_familywise", "n": "n_cpgs"})
    return table.assign(chr=as_chromosomes(table["chr"])) if "chr" in table else table


def as_matrix(betas):
    return BlockMatrix(betas.index, betas.columns, betas.to_numpy())


def assert_same_regions(ours, theirs):
    ours, theirs = (table.sort_values(["start", "end"]) for table in (ours, theirs))
    for column in ("start", "end", "n_cpgs"):
        np.testing.assert_array_equal(ours[column], theirs[column])
    np.testing.assert_allclose(ours["z"], theirs["z"], atol=1e-8, rtol=0)
    for column in ("effect", "se", "p_familywise"):
        np.testing.assert_allclose(ours[column], theirs[column], rtol=1e-8, atol=1e-14)


@pytest.mark.parametrize(("name", "folder"), [("brain_chr22", "brain-chr22"), ("tissue_chr18", "tissue-chr17-18")])
def test_dmrff_equals_the_original(validation_data, name, folder):
    tests = expected_table(validation_data, f"{name}_input").set_index("cpg").sample(frac=1, random_state=0)
    betas = pd.read_csv(validation_data / f"regions/{folder}/betas.csv.gz", index_col=0).loc[tests.index]
    ours = find_regions(as_matrix(betas), Design(pd.DataFrame(index=betas.columns)), tests, "dmrff").table
    assert_same_regions(ours, expected_table(validation_data, f"{name}_dmrff"))


def test_pooled_regions_equal_the_original(validation_data, tmp_path):
    folder = validation_data / "regions/tissue-chr17-18"
    betas, sheet = (pd.read_csv(folder / name, index_col=0) for name in ("betas.csv.gz", "samples.csv"))
    places = expected_table(validation_data, "tissue_chr18_input").set_index("cpg")[["chr", "pos"]]
    first = sheet["donor"].isin(["BM419/4", "KA522"])
    for cohort, tests in expected_table(validation_data, "tissue_chr18_meta_input").groupby("cohort"):
        tests = tests.set_index("cpg").join(places)
        matrix = as_matrix(betas.loc[tests.index, sheet.index[first == (cohort == 1)]])
        write_neighbours(matrix, tests, tmp_path / f"{cohort}.csv.gz")
    ours = pool_regions([tmp_path / "1.csv.gz", tmp_path / "2.csv.gz"])
    assert_same_regions(ours, expected_table(validation_data, "tissue_chr18_meta_dmrff"))


@pytest.fixture(scope="module")
def dense(tested):
    """Simulated: one long cluster with missing values, and a region of 30 CpGs."""
    rng, x = np.random.default_rng(0), np.arange(80) % 2
    values = rng.normal(size=(1100, 80)) + 0.5 * rng.normal(size=80)
    values[1010:1040] += 1.5 * x
    values[rng.random(values.shape) < 0.02] = np.nan
    return tested(values, 1000 + 30 * np.arange(1100), x)


def test_correlations_are_pairwise_complete_across_chunks(dense):
    table, frame = neighbour_table(dense[0], dense[2]), dense[0].to_frame().T
    np.testing.assert_allclose(table["sd"], frame.std())
    correlations = frame.iloc[:, 990:].corr().to_numpy()
    for step in (1, 20):
        np.testing.assert_allclose(table[f"r{step}"].iloc[990:-step], np.diag(correlations, step))


def test_a_region_with_missing_values_has_the_generalised_least_squares_estimate(dense):
    best = find_regions(*dense, "dmrff").table.iloc[0]
    inside = dense[2][dense[2]["pos"].between(best["start"], best["end"])]
    frame = dense[0].to_frame().loc[inside.index].T
    effect, se = (inside[name] / frame.std() for name in ("effect", "se"))
    weights = np.linalg.inv(np.outer(se, se) * (frame.corr() + 0.05 * np.eye(len(se)))).sum(axis=0)
    assert best["z"] == pytest.approx(weights @ effect / np.sqrt(weights.sum()))


def test_pooling_uses_each_cohort_s_own_cpgs_and_no_run_over_twenty(dense):
    matrix, _, results = dense
    kept = np.flatnonzero(np.arange(1100) % 7)
    table = pool_regions(
        [neighbour_table(matrix, results), neighbour_table(matrix.select_rows(kept), results.iloc[kept])]
    )
    assert table["n_cpgs"].max() <= 20
    assert np.isfinite(table["z"]).all()
    assert table.loc[0, "start"] >= results["pos"].iloc[1005]


def test_tables_that_cannot_be_pooled_are_refused(dense):
    table = neighbour_table(dense[0], dense[2])
    with pytest.raises(InputError, match="one genome build"):
        pool_regions([table, table.assign(pos=table["pos"] + 30)])
    for changed in (table.sort_values("effect"), table.iloc[:500]):
        with pytest.raises(InputError, match="sorted or filtered"):
            read_neighbours(changed)
    with pytest.raises(InputError, match="lacks the columns sd"):
        read_neighbours(dense[2])
