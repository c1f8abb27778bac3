import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import cytowas
from cytowas import InputError
from cytowas.io.annotation.positions import read_annotation
from cytowas.summaries.enrichment.gene_sets import gene_keys, load_sets
from cytowas.summaries.enrichment.wallenius import upper_tails

N_GENES = 1500


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CYTOWAS_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def genes():
    """A simulated array on which later genes have more probes."""
    names = np.repeat([f"SIM{i}" for i in range(N_GENES)], 1 + np.arange(N_GENES) // 50)
    return pd.DataFrame({"gene": names}, pd.Index([f"cg{i:08}" for i in range(len(names))], name="cpg"))


@pytest.fixture(scope="module")
def gmt(tmp_path_factory):
    """Thirty sets of neighbouring genes, so each has its own number of probes per gene."""
    path = tmp_path_factory.mktemp("sets") / "sets.gmt"
    rows = ([f"set{k}", "<i>", *(f"sim{i}" for i in range(50 * k, 50 * k + 50))] for k in range(30))
    path.write_text("".join("\t".join(row) + "\t\n" for row in rows))
    return path


def random_cpgs(genes, n, seed=0):
    return list(np.random.default_rng(seed).choice(genes.index, n, replace=False))


@pytest.mark.parametrize("odds", [0.2, 1.0, 3.5])
def test_tails_equal_scipy(odds):
    least, marked, others = np.array([[0, 1, 5, 18, 30, 31, 25], [30] * 7, [500] * 6 + [40]])
    theirs = [
        stats.nchypergeom_wallenius.pmf(np.arange(k, m + 1), m + o, m, 60, odds).sum()
        for k, m, o in zip(least, marked, others, strict=True)
    ]
    # Except at odds 1, SciPy rounds far tails to 0.
    assert_allclose(
        upper_tails(least, marked, others, 60, np.full(7, odds)), theirs, rtol=1e-6, atol=1e-15 * (odds != 1)
    )


@pytest.mark.parametrize(("method", "removed"), [("plain", 0), ("ease", 1)])
def test_uncorrected_tests_are_fishers(genes, gmt, method, removed):
    hits = random_cpgs(genes, 300)
    table = cytowas.enrich(hits, annotation=genes, sets=gmt, method=method).results
    n = genes.loc[hits, "gene"].nunique()
    for k, p in table.loc[table["hits"] > 0, ["hits", "p"]].itertuples(index=False):
        cells = [[k - removed, n - k], [50 - k, N_GENES - 50 - n + k]]
        assert p == pytest.approx(stats.fisher_exact(cells, alternative="greater").pvalue)


def test_random_cpgs_mislead_only_the_plain_test(genes, tmp_path):
    rng, probes = np.random.default_rng(0), genes["gene"].value_counts()
    large_genes = (rng.choice(probes.index, 150, replace=False, p=probes / probes.sum()) for _ in range(30))
    (gmt := tmp_path / "large.gmt").write_text(
        "\n".join("\t".join([f"set{k}", "", *s]) for k, s in enumerate(large_genes))
    )
    p = {"corrected": [], "plain": []}
    for seed in range(6):
        for method, values in p.items():
            result = cytowas.enrich(random_cpgs(genes, 300, seed), annotation=genes, sets=gmt, method=method)
            values.extend(result.results["p"])
    rates = {method: np.mean(np.array(values) < 0.05) for method, values in p.items()}
    # 0.05, and three standard errors for 180 tests.
    assert rates["corrected"] < 0.1 < rates["plain"], rates


@pytest.mark.parametrize("n", [1000, 4000])
def test_long_random_lists_enrich_nothing_but_a_planted_set_still_shows(n, genes, gmt):
    results = [cytowas.enrich(random_cpgs(genes, n, seed), annotation=genes, sets=gmt).results for seed in range(6)]
    assert (pd.concat(results)["p"] < 0.05).mean() < 0.1
    assert sum((table["fdr"] < 0.05).sum() for table in results) <= 1
    planted = [*random_cpgs(genes, n), *genes.drop_duplicates().index[200:250]]
    assert "set4" in cytowas.enrich(planted, annotation=genes, sets=gmt).enriched.index


def test_the_command_finds_a_planted_set_and_takes_out_shared_hits(genes, gmt, command, tmp_path):
    def results(*sets):
        planted = genes.drop_duplicates().iloc[[50 * k + i for k in sets for i in range(30)]].index
        fdr = np.where(genes.index.isin([*planted, *random_cpgs(genes, 60, len(sets))]), 0.01, 0.9)
        genes.assign(p=fdr / 10, fdr=fdr).to_csv(path := tmp_path / f"results{len(sets)}.csv")
        return path

    for options, expected in (([], ["set20", "set8"]), (["--without", results(8)], ["set20"])):
        status, _, messages = command("enrich", results(8, 20), "--sets", gmt, *options, "-o", tmp_path / "out")
        assert status == 0, messages
        table = pd.read_csv(tmp_path / "out/enrichment.csv", index_col="set")
        assert sorted(table.index[table["fdr"] < 0.05]) == expected
    assert "SIM1000;SIM1001" in table.loc["set20", "genes"]
    assert "&lt;i&gt;" in (tmp_path / "out/report.html").read_text()


def test_the_universe_is_what_was_tested(genes, gmt):
    tested, hits = genes.index[genes["gene"].str.contains("[02468]$")], random_cpgs(genes, 200)
    listed = cytowas.enrich(hits, annotation=genes, sets=gmt, universe=tested).results
    p = pd.Series(np.where(genes.index.isin(hits), 0.001, 0.5), genes.index)[tested]
    ranked = cytowas.enrich(genes.assign(p=p), sets=gmt, top=(p < 0.5).sum()).results
    assert (listed["size"] == 25).all()
    pd.testing.assert_frame_equal(listed, ranked)


@pytest.fixture(scope="module")
def ranked(genes):
    return genes.assign(p=np.random.default_rng(0).random(len(genes)))


@pytest.mark.parametrize("rows", [1000, 5000, 15_000])
def test_an_extract_of_the_strongest_results_is_not_the_universe(genes, gmt, ranked, rows):
    whole, extract = (
        cytowas.enrich(table, annotation=genes, sets=gmt, top=100).results
        for table in (ranked, ranked.nsmallest(rows, "p"))
    )
    pd.testing.assert_frame_equal(extract, whole)


def test_a_mask_gives_the_hits_and_the_universe(genes, gmt, ranked):
    half = ranked.iloc[::2]
    masked = cytowas.enrich(half["p"].rank() <= 100, annotation=genes, sets=gmt).results
    pd.testing.assert_frame_equal(masked, cytowas.enrich(half, sets=gmt, top=100).results)


def test_a_list_can_be_taken_out_of_the_top_results(gmt, ranked):
    result = cytowas.enrich(ranked, sets=gmt, top=100, without=list(ranked["p"].nsmallest(30).index))
    assert "Took out 30 of 100 hits." in result.notes


def test_the_results_own_genes_serve_only_a_universe_that_they_cover(genes, gmt, ranked):
    options = {"sets": gmt, "top": 100, "universe": genes.index[:9000]}
    annotated = cytowas.enrich(ranked, annotation=genes, **options).results
    pd.testing.assert_frame_equal(cytowas.enrich(ranked, **options).results, annotated)
    with pytest.raises(InputError, match="genes of all tested CpGs"):
        cytowas.enrich(ranked.iloc[100:], **options)


def test_symbols_aliases_and_ids_name_one_gene():
    assert gene_keys(pd.Series(["TP53", "tp53", "7157", "LFS1", "LOC7157", "nothing"])).tolist() == ["7157"] * 5 + [
        "NOTHING"
    ]
    go = load_sets("go")
    assert "7157" in go.members["gene"][go.members["set"] == go.names.index.get_loc("GO:0072331")].tolist()
    assert "p53" in go.names["GO:0072331"]


def test_mistakes_are_explained(genes, gmt, tmp_path):
    hits = random_cpgs(genes, 50)
    (tmp_path / "bad.gmt").write_text("a,b,c\n")
    for source, options, message in (
        (hits, {"annotation": None}, "Pass annotation="),
        (genes.assign(fdr=0.01), {"annotation": None}, "all tested CpGs"),
        (genes.assign(fdr=0.5), {}, "no hits.*top="),
        (["cg99999999"], {}, "None of the 1 hit"),
        (hits, {"universe": hits}, "Every tested CpG is a hit"),
        (hits, {"min_size": 51}, "the largest has 50"),
        (hits, {"sets": tmp_path / "bad.gmt"}, "not a GMT file"),
        (hits, {"sets": "kegg"}, "neither a GMT file nor"),
    ):
        with pytest.raises(InputError, match=message):
            cytowas.enrich(source, **{"annotation": genes, "sets": gmt, **options})


@pytest.fixture(scope="module")
def real_genes(validation_data):
    return read_annotation(validation_data / "arrays/genes-450k/cpg_to_gene.csv.gz")


@pytest.mark.parametrize(
    ("name", "method", "n"), [("idol350", "", 125), ("random5000", "", 0), ("random5000", "_plain", 162)]
)
def test_equals_missmethyl(validation_data, real_genes, name, method, n):
    folder = validation_data / "arrays/genes-450k/expected"
    theirs = pd.read_csv(folder / f"{name}_gsameth_bp.csv.gz", index_col=0)
    result = cytowas.enrich(folder / f"{name}_cpgs.txt", annotation=real_genes, method=method[1:] or "corrected")
    ours = result.results.sort_index()
    assert list(ours.index) == list(theirs.index)
    assert (ours[["size", "hits"]].to_numpy() == theirs[["n", f"de{method}"]].to_numpy()).all()
    assert len(result.enriched) == n
    # R's tails have an absolute error near 3e-10, so its three smallest are over 1% too small. Ours equal SciPy's.
    precise = theirs[f"p{method}"] > (0 if method else 1.1e-8)
    assert (~precise).sum() <= 3
    assert_allclose(ours["p"][precise], theirs[f"p{method}"][precise], rtol=0.01)
    assert_allclose(ours["p"][~precise], theirs[f"p{method}"][~precise], rtol=0, atol=5e-10)


@pytest.fixture(scope="module")
def placed():
    """Each gene has 12 probes: in every other set they form four close clusters, and elsewhere one."""
    gene, probe = np.divmod(np.arange(12 * N_GENES), 12)
    close = (gene // 50 % 2 == 0) | (probe < 3)
    pos = 100_000 * (gene + 1) + 5000 * (probe // 3) + np.where(close, 100, 1500) * (probe % 3)
    columns = {"chr": "chr1", "pos": pos, "gene": [f"SIM{i}" for i in gene], "opens": close & (probe % 3 == 0)}
    return pd.DataFrame(columns, pd.Index([f"cg{i:08}" for i in range(len(gene))], name="cpg"))


def random_regions(placed, n, seed=0):
    starts = placed.loc[placed["opens"], "pos"].sample(n, random_state=seed).to_numpy()
    return pd.DataFrame({"chr": "chr1", "start": starts, "end": starts + 200})


def test_regions_do_not_favour_genes_with_dense_probes(placed, gmt):
    lists = [random_regions(placed, 400, seed) for seed in range(4)]
    ours = pd.concat(cytowas.enrich(regions, annotation=placed, sets=gmt).results for regions in lists)
    assert (ours["p"] < 0.05).mean() < 0.1
    assert (ours["fdr"] >= 0.05).all()
    cpgs = placed.index[placed["pos"].isin(np.r_[tuple(lists[0]["start"] + step for step in (0, 100, 200))])]
    assert (cytowas.enrich(cpgs, annotation=placed, sets=gmt).results["p"] < 0.05).mean() > 0.2


def test_a_planted_set_of_regions_is_found_in_every_form(placed, gmt, tmp_path):
    planted = random_regions(placed.iloc[12 * 150 : 12 * 200], 25)
    regions = pd.concat([planted, random_regions(placed, 200)], ignore_index=True).drop_duplicates()
    options = {"annotation": placed, "sets": gmt}
    result = cytowas.enrich(regions, **options)
    assert list(result.enriched.index) == ["set3"]
    assert "Regions in genes" in result.to_html()
    bed = regions.assign(start=regions["start"] - 1, name="x").to_csv(sep="\t", header=False, index=False)
    (tmp_path / "regions.bed").write_text(f"track name=regions\n{bed}")
    candidates = pd.concat([regions.assign(fdr=0.01), random_regions(placed, 900, 1).assign(fdr=0.6)])
    candidates.rename(columns={"chr": "seqnames", "fdr": "HMFDR"}).to_csv(tmp_path / "dmrcate.csv", index=False)
    for name in ("regions.bed", "dmrcate.csv"):
        pd.testing.assert_frame_equal(cytowas.enrich(tmp_path / name, **options).results, result.results)
    assert cytowas.enrich(regions, without=planted.assign(start=planted["end"]), **options).enriched.empty
    with pytest.raises(InputError, match="same genome build"):
        cytowas.enrich(regions.assign(start=regions["start"] + 50_000, end=regions["end"] + 50_000), **options)
    with pytest.raises(InputError, match="positions"):
        cytowas.enrich(regions, annotation=placed[["gene"]], sets=gmt)
