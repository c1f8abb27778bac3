"""The region scan, on simulated values."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special

from cytowas.association.regions import find_regions, layout, scan
from cytowas.association.regions.kernels import window_squares, windows_over
from cytowas.association.regions.null_tail import null_rate, tally
from cytowas.association.regions.table import significant, write_bed
from cytowas.errors import InputError
from cytowas.matrix.resources import using


@pytest.fixture(autouse=True)
def _few_permutations(monkeypatch):
    monkeypatch.setattr(scan, "_MOST_PERMUTATIONS", 200)


def clustered(n_clusters, size=5):
    return np.add.outer(10_000 * np.arange(1, n_clusters + 1), 50 * np.arange(size)).ravel()


def correlated(rng, n_clusters, n, size=5):
    shared = rng.normal(size=(n_clusters, n)) * rng.uniform(0, 1, (n_clusters, 1))
    return np.repeat(shared, size, axis=0) + rng.normal(size=(n_clusters * size, n))


def called(*arguments):
    return significant(find_regions(*arguments).table).sort_values("start")


def test_kernels_equal_plain_sums():
    rng = np.random.default_rng(0)
    rows, lengths = rng.normal(size=(6, 2, 9)).astype(np.float32), np.array([3, 2, 1, 3, 2, 1])
    spans = [(start, start + k) for start, most in enumerate(lengths) for k in range(2, most + 1)]
    sums = np.array([rows[start:stop].sum(axis=0) for start, stop in spans])
    np.testing.assert_allclose(window_squares(rows[:, 0].copy(), lengths), (sums[:, 0] ** 2).sum(axis=1), rtol=1e-5)
    windows, lanes, found = np.empty(54, int), np.empty(54, int), np.empty(54)
    count = windows_over(rows, lengths, np.full(6, 3.0), -np.inf, windows, lanes, found)
    squares = (sums**2).sum(axis=1)
    np.testing.assert_array_equal([windows[:count], lanes[:count]], np.nonzero(squares > 3))
    np.testing.assert_allclose(found[:count], squares[squares > 3], rtol=1e-5)


@pytest.mark.parametrize("power", [1.0, 0.6])
def test_the_tail_is_continued_beyond_the_last_event(power):
    p = np.random.default_rng(1).random(200_000) ** (1 / power)
    wanted = np.array([1e-2, 1e-4, 1e-7])
    rates = null_rate(tally(special.chdtri(1, p)), len(p), special.chdtri(1, wanted ** (1 / power)), 1)
    assert np.all((rates > 0.8 * wanted) & (rates < 3 * wanted))


def test_several_regions_in_one_cluster_and_a_long_one_across_chunks(tested):
    rng, x = np.random.default_rng(2), np.arange(60) % 2
    values, positions = rng.normal(size=(2100, 60)), 1000 + 20 * np.arange(2100)
    for start, stop, shift in ((100, 106, 2), (106, 112, -2), (130, 135, 2), (1000, 1060, 2)):
        values[start:stop] += shift * x
    values[500] += 10 * x
    values[np.r_[490:500, 501:511]] = np.repeat(rng.normal(size=(20, 30)), 2, axis=1)
    table = called(*tested(values, positions, x))
    table = table[table["p_familywise"] < 1e-3]
    np.testing.assert_allclose(table["start"], positions[[100, 106, 130, 1000]], atol=20)
    np.testing.assert_allclose(table["end"], positions[[105, 111, 134, 1059]], atol=20)
    np.testing.assert_allclose(table["effect"], [2, -2, 2, 2], atol=0.4)


def test_order_blocks_memory_and_threads_do_not_matter(tested, monkeypatch):
    rng, x = np.random.default_rng(3), np.arange(30) % 2
    values, positions = correlated(rng, 80, 30, 30), clustered(80, 30)
    values[1020:1030] += 1.5 * x
    values[rng.random(values.shape) < 0.03] = np.nan
    matrix, design, _ = study = tested(values, positions, x)
    plain = find_regions(*study).table
    rows, columns = rng.permutation(len(values)), rng.permutation(30)
    matrix, design, results = tested(
        values[rows][:, columns], positions[rows], x[columns], None, design.samples[columns]
    )
    monkeypatch.setattr(layout, "_BATCH_BYTES", 1)
    with using(threads=2):
        pd.testing.assert_frame_equal(
            find_regions(replace(matrix, block_rows=77), design, results).table, plain, rtol=1e-3
        )
    assert len(significant(plain))


def _skewed_with_outliers(rng):
    return (
        correlated(rng, 60, 40) + 20 * np.repeat(rng.random((60, 40)) < 0.02, 5, axis=0),
        rng.lognormal(size=40),
        None,
    )


def _noisy_minority(rng):
    x = np.arange(40) < 8
    return correlated(rng, 60, 40) * (1 + x), x, None


def _missing_in_the_majority(rng):
    x, values = np.arange(40) < 8, correlated(rng, 60, 40)
    values[np.repeat((rng.random((60, 40)) < 0.6) & ~x, 5, axis=0)] = np.nan
    return values, x, None


def _repeated_measures(rng):
    person = np.arange(48) // 3
    share = np.repeat(rng.uniform(0, 3, (60, 1)), 5, axis=0)
    return share * correlated(rng, 60, 16)[:, person] + correlated(rng, 60, 48), person % 2, person


@pytest.mark.parametrize("null", [_skewed_with_outliers, _noisy_minority, _missing_in_the_majority, _repeated_measures])
def test_null_studies_seldom_call_a_region(tested, null):
    smallest = []
    for seed in range(30):
        values, x, groups = null(np.random.default_rng(seed))
        matrix, design, results = tested(values, clustered(60), x, groups)
        smallest.append(find_regions(matrix, design, results.assign(fdr=1.0)).table["fdr"].min())
    assert (np.array(smallest) < 0.05).sum() <= 4
    assert (np.array(smallest) < 0.5).sum() <= 20


def test_pairs_reveal_an_effect_that_people_s_differences_hide(tested):
    rng, person, x = np.random.default_rng(4), np.arange(30) // 2, np.arange(30) % 2
    values = 6 * correlated(rng, 100, 15)[:, person] + rng.normal(size=(500, 30))
    values[50:55] += 1.5 * x
    assert called(*tested(values, clustered(100), x)).empty
    assert called(*tested(values, clustered(100), x, person))["start"].between(110_000, 110_100).any()


def test_a_joint_test_finds_a_difference_in_any_level(tested):
    rng, level = np.random.default_rng(5), np.arange(60) % 3
    values = correlated(rng, 100, 60)
    values[50:55] += 2.5 * (level == 1)
    values[200:205] -= 2.5 * (level == 2)
    table = called(*tested(values, clustered(100), np.column_stack([level == 1, level == 2])))
    assert (table["start"] // 10_000).tolist() == [11, 41]


def test_a_tiny_panel_in_which_every_cpg_is_a_hit(tested):
    x = np.arange(20) % 2
    table = called(*tested(np.random.default_rng(6).normal(size=(5, 20)) + 4 * x, clustered(1), x))
    assert table["n_cpgs"].tolist() == [5]


def test_isolated_cpgs_and_replicate_probes_are_no_regions(tested):
    values = np.random.default_rng(7).normal(size=(40, 20))
    with pytest.raises(InputError, match="No two tested CpGs lie within 500 bases"):
        find_regions(*tested(values, np.repeat(clustered(20, 1), 2), np.arange(20) % 2))


@pytest.mark.parametrize("method", ["scan", "dmrff"])
def test_a_study_with_no_candidate_has_an_empty_table(tested, method, tmp_path):
    values = np.repeat(np.random.default_rng(8).normal(size=(50, 10)), 2, axis=1)
    matrix, design, results = tested(values, clustered(10), np.arange(20) % 2)
    table = find_regions(matrix, design, results.assign(gene="A"), method).table
    assert table.empty
    assert list(table.columns[:9]) == ["chr", "start", "end", "n_cpgs", "effect", "p", "p_familywise", "fdr", "gene"]
    write_bed(table, tmp_path / "regions.bed")
    assert (tmp_path / "regions.bed").read_text() == ""


def test_bed_counts_from_zero_and_genes_are_listed_once(tested, tmp_path):
    x, values = np.arange(40) % 2, np.random.default_rng(9).normal(size=(100, 40))
    values[5:10] += 5 * x
    matrix, design, results = tested(values, clustered(20), x)
    results["gene"] = pd.Series(["A", None, "A;B", "B", "A"] * 20, results.index)
    table = find_regions(matrix, design, results).table
    assert table.loc[0, "gene"] == "A;B"
    write_bed(table.head(1), tmp_path / "regions.bed")
    assert (tmp_path / "regions.bed").read_text().split("\t")[:4] == ["chr1", "19999", "20200", "chr1:20000-20200"]
