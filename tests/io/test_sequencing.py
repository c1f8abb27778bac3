"""Simulated bisulfite reads, as Bismark and modkit write them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cytowas
from cytowas import InputError
from cytowas.deconvolution.composition import estimate_composition
from cytowas.io.matrices.betas import read_betas

SITES = pd.DataFrame({"probe_id": ["cg00000001", "cg00000002", "cg00000003"], "chr": "chr1", "pos": [100, 102, 900]})
BED = "chr1\t{}\t{}\t{}\t{depth}\t{}\t0\t0\t255,0,0\t{depth}{gap}{}\n"
STRANDS = [(100, "+", 4, 75), (101, "-", 6, 50), (102, "+", 5, 20), (103, "-", 5, 0), (900, "+", 2, 100)]
MERGED = [(100, ".", 10, 60), (102, ".", 10, 10), (900, ".", 2, 100)]


def coverage(rows, start=0, end=0):
    lines = (
        f"1\t{at + start}\t{at + end}\t{share}\t{n * share // 100}\t{n - n * share // 100}\n"
        for at, _, n, share in rows
    )
    return "".join(lines) + f"chrUn_1\t{9 + start}\t{9 + end}\t0\t0\t9\n"


def bed(rows, code="m", gap="\t"):
    return "".join(BED.format(at - 1, at, code, strand, share, depth=n, gap=gap) for at, strand, n, share in rows)


FILES = {
    "a.bismark.cov": coverage(STRANDS[::-1]),
    "a.zero.cov": coverage(STRANDS, start=-1),
    "a.cov": coverage(MERGED, end=1),
    "a.bed": 'track name="a"\n' + bed(STRANDS, code="."),
    "a.bedmethyl": bed(MERGED, gap=" ") + bed(MERGED[:1], code="h", gap=" "),
}


@pytest.mark.parametrize("name", FILES)
def test_strands_are_merged_and_shallow_sites_left_out(tmp_path, name):
    (tmp_path / name).write_text(FILES[name])
    for annotation, names in ((SITES, ["cg00000001", "cg00000002"]), (None, ["chr1:100", "chr1:102"])):
        matrix = read_betas(tmp_path, annotation=annotation)
        assert (list(matrix.cpgs), list(matrix.samples)) == (names, ["a"])
        assert_allclose(matrix.read(), [[0.6], [0.1]])
        assert_allclose(matrix.depth.read(), 10)
    assert_allclose(read_betas(tmp_path / name, annotation=SITES, min_depth=2).read(), [[0.6], [0.1], [1]])


def test_a_store_keeps_the_depths_and_what_each_sample_lacks(tmp_path):
    (tmp_path / "a.cov").write_text(coverage(STRANDS))
    (tmp_path / "b.bed").write_text(bed(STRANDS[2:]))
    matrix = read_betas(cytowas.convert(tmp_path, tmp_path / "out.zarr", annotation=SITES))
    assert_allclose(matrix.read(), [[0.6, np.nan], [0.1, 0.1]], rtol=1e-6)
    assert_allclose(matrix.depth.read(), [[10, 0], [10, 10]])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.cov", "", "cut short, or is not Bismark"),
        ("a.cov", coverage(STRANDS)[:-8], "cut short"),
        ("a.cov", "1\t100\t100\t50\tx\t2\n", "column 5"),
        ("a.cov", "1\t100\t100\t50\t-1\t2\n", "negative"),
        ("a.bed", "chr1\t1\t2\tpeak\n", "not bedMethyl"),
        ("a.bed", bed(STRANDS).replace("chr1", "NC_000001"), "no reads on chromosomes"),
    ],
)
def test_a_bad_file_is_named(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{name} .*{message}"):
        read_betas(tmp_path, annotation=SITES)


def test_an_empty_result_is_an_error(tmp_path):
    (tmp_path / "a.cov").write_text(coverage(STRANDS))
    with pytest.raises(InputError, match="the most is 10"):
        read_betas(tmp_path, annotation=SITES, min_depth=30)
    with pytest.raises(InputError, match="Pass annotation="):
        cytowas.deconvolve(tmp_path)


def test_another_build_is_refused_even_where_cpgs_are_dense(tmp_path):
    rng = np.random.default_rng(0)
    genome = 1000 + np.cumsum(rng.integers(2, 30, 4000))
    (tmp_path / "a.cov").write_text(coverage([(at + shift, "", 5, 40) for at in genome for shift in (0, 1)]))
    sites = pd.DataFrame(
        {"probe_id": [f"cg{i:08}" for i in range(400)], "chr": 1, "pos": genome[::10], "build": "hg38"}
    )
    assert read_betas(tmp_path, annotation=sites).shape == (400, 1)
    with pytest.raises(InputError, match=r"a.cov has reads at only \d+ of the annotation's 400.*depth of 5.0.*hg38"):
        read_betas(tmp_path, annotation=sites.assign(pos=sites["pos"] + 377))


def test_ten_fold_counts_give_the_fractions_back_best_with_depth_weights(tmp_path):
    panel, rng = cytowas.load_panel("blood6-450k"), np.random.default_rng(0)
    study = cytowas.simulate_blood(40, n_cpgs=len(panel.means))
    sites = pd.DataFrame({"probe_id": study.betas.index, "chr": "chr2", "pos": 50 * np.arange(1, len(panel.means) + 1)})
    for sample, betas in study.betas.items():
        # Five reads a strand on average, and uneven between sites.
        depth = rng.poisson(np.tile(rng.gamma(3, 5 / 3, len(betas)), 2))
        methylated, at = rng.binomial(depth, np.tile(betas, 2)), np.append(sites["pos"], sites["pos"] + 1)
        rows = pd.DataFrame({"chr": 2, "start": at, "end": at, "share": 0, "m": methylated, "u": depth - methylated})
        rows[depth > 0].to_csv(tmp_path / f"{sample}.cov.gz", sep="\t", header=False, index=False)

    for least in (1, 5):
        matrix = read_betas(tmp_path, annotation=sites, min_depth=least)
        fits = (estimate_composition(given, panel).fractions for given in (matrix, replace(matrix, depth=None)))
        weighted, plain = (np.sqrt(np.square(fit - study.fractions).mean(axis=None)) for fit in fits)
        # The error of least squares with the true binomial variances. 240 fractions estimate an error to 5%.
        means, truth = panel.means.loc[matrix.cpgs].to_numpy(), study.betas.loc[matrix.cpgs].to_numpy()
        information = np.einsum("is,ij,ik->sjk", matrix.depth.read() / (truth * (1 - truth)), means, means)
        ideal = np.sqrt(np.diagonal(np.linalg.inv(information), axis1=1, axis2=2).mean())
        assert weighted < min(1.15 * ideal, plain)
