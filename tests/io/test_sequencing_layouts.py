"""The same simulated reads, as each program writes them, give the same fractions and depths or a refusal."""

import gzip

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cytowas import InputError
from cytowas.io.matrices.betas import read_betas

_rng = np.random.default_rng(0)
# Some CpGs are neighbours, and R writes the first position as 1e+05.
C = 100_000 + np.cumsum(np.append(0, _rng.choice([2, 17, 40, 95], 39)))
DEPTH = _rng.integers(3, 30, (2, 40))
METHYLATED = _rng.binomial(DEPTH, _rng.random((2, 40)))
SITES = pd.DataFrame({"probe_id": [f"cg{i:08}" for i in range(40)], "chr": "chr1", "pos": C})
APART = sorted((c + s, "+-"[s], m, n) for s in (0, 1) for c, m, n in zip(C, METHYLATED[s], DEPTH[s], strict=True))
MERGED = [(c, ".", m, n) for c, m, n in zip(C, METHYLATED.sum(0), DEPTH.sum(0), strict=True)]
COV, ZERO = "chr1 {p} {p} {pct} {m} {u}", "chr1 {p0} {p} {pct} {m} {u}"
REPORT, TRACK = "chr1 {p} {s} {m} {u} CG CGA", 'track type="bedGraph" description="A CpG methylation levels"\n'
KIT, KIT_ROW = "chrBase\tchr\tbase\tstrand\tcoverage\tfreqC\tfreqT\n", "chr1.{p} chr1 {p} {fr} {n} {pct:.2f} 0"


def text(row, reads=APART, shift=0):
    fields = (
        {"p": p + shift, "p0": p + shift - 1, "p1": p + shift + 1, "s": s, "fr": "FR"[s == "-"], "base": "CG"[s == "-"]}
        | {"m": m, "u": n - m, "n": n, "pct": 100 * m / n, "share": m / n}
        for p, s, m, n in reads
    )
    return "".join(row.format(**each).replace(" ", "\t") + "\n" for each in fields)


def bed(name="m", strand="{s}", span="{p0} {p}", percent="{pct:.2f}"):
    return f"chr1 {span} {name} {{n}} {strand} {span} 255,0,0 {{n}} {percent} {{m}} {{u}} 0 0 0 0 0"


def duplex(p, _, m, n):
    """Molecules that are methylated on both strands, on one and on neither."""
    half = 2 * min(m, n - m, 2)
    counts = {"m,m,C": m - half // 2, "m,-,C": half // 2, "h,m,C": half // 2, "-,-,C": n - m - half // 2}
    return "".join(text(bed(pattern), [(p, ".", count, n)]) for pattern, count in counts.items() if count)


LANES = [(p, s, m // 2, m // 2 + (n - m) // 2) for p, s, m, n in APART]
LANES += [(p, s, m - m1, n - n1) for (p, s, m, n), (_, _, m1, n1) in zip(APART, LANES, strict=True)]
ON_THE_C = [(p - (s == "-"), s, m, n) for p, s, m, n in APART]
READ = {
    "Bismark": {"A.bismark.cov.gz": text(COV)},
    "a line of header for each contig": {"A.bismark.cov": "##contig=<ID=chrUn>\n" * 300 + text(COV)},
    "from 0": {"A.bedGraph.gz.bismark.zero.cov": text(ZERO)},
    "from 0, renamed": {"A.cov": text(ZERO)},
    "merged": {"A.CpG_report.merged_CpG_evidence.cov": text("chr1 {p} {p1} {pct} {m} {u}", MERGED)},
    "merged, from 0": {"A.CpG_report.merged_CpG_evidence.cov": text("chr1 {p0} {p1} {pct} {m} {u}", MERGED)},
    "merged at the C": {"A.cov": text(COV, MERGED)},
    "merged at the C, from 0": {"A.zero.cov": text(ZERO, MERGED)},
    "coverage as .txt": {"A.txt": text(COV)},
    "coverage as .bed": {"A.bed": text(ZERO)},
    "a header": {"A.cov": "chr\tstart\tend\tpercent\tmeth\tunmeth\n" + text(COV)},
    "commas, BOM and CRLF": {"A.cov": "\ufeff" + text(COV).replace("\t", ",").replace("\n", "\r\n")},
    "spaces": {"A.cov": text(COV).replace("\t", "  ")},
    "saved by R": {"A.cov": text(COV).replace("100000", "1e+05").replace("chr1", '"1"')},
    "methylated and total": {"A.cov": text("chr1 {p} {p} {pct} {m} {n}")},
    "a fraction, total and methylated": {"A.cov": text("chr1 {p} {p} {share:.3f} {n} {m}")},
    "reversed": {"A.cov": text(COV, APART[::-1])},
    "no reads at a site": {"A.cov": "chr1\t5\t5\tNaN\t0\t0\n" + text(COV)},
    "listed twice": {"A.cov": 2 * text(COV)},
    "some listed twice": {"A.cov": text(COV, APART + APART[10:20])},
    "two lanes joined": {"A.cov": text(COV, LANES)},
    "cytosine report": {"A.CpG_report.txt": text(REPORT)},
    "report of a .cov": {"A.bismark.cov.gz.CpG_report.txt.gz": text(REPORT)},
    "report, renamed": {"A.tsv": text(REPORT)},
    "report of all contexts": {"A.CX_report.txt": text("chr1 {p} + 0 9 CHH CCA", MERGED, -1) + text(REPORT)},
    "MethylDackel": {"A_CpG.bedGraph": TRACK + text("chr1 {p0} {p} {pct:.0f} {m} {u}")},
    "MethylDackel, merged": {"A_CpG.bedGraph": TRACK + text("chr1 {p0} {p1} {pct:.0f} {m} {u}", MERGED)},
    "MethylDackel, joined": {"A_CpG.bedGraph": TRACK + text(ZERO, APART[:50]) + TRACK + text(ZERO, APART[50:])},
    "methylKit": {"A.myCpG.txt": KIT + text(KIT_ROW)},
    "methylKit from MethylDackel": {"A_CpG.methylKit": KIT + text(KIT_ROW)},
    "methylKit, both strands on the C": {"A_CpG.txt": KIT + text(KIT_ROW, ON_THE_C)},
    "methylKit's data": {
        "A.csv": '"","chr","start","end","strand","coverage","numCs","numTs"\n'
        + text('"1","chr1",{p},{p},"{s}",{n},{m},{u}')
    },
    "DSS": {"A.txt": "chr\tpos\tN\tX\n" + text("chr1 {p} {n} {m}")},
    "ALLC": {"allc_A.tsv.gz": text("1 {p} {s} CGT {m} {n} 1") + text("1 {p} + CCG 0 9 0", MERGED, -1)},
    "CGmap": {"A.CGmap.gz": text("chr1 {base} {p} CG CG {share:.2f} {m} {n}")},
    "ENCODE": {"A.bed.gz": text(bed(".", percent="{pct:.0f}").removesuffix(" {m} {u} 0 0 0 0 0"))},
    "modkit with 5hmC": {"A.bed": text(bed()) + text(bed("h", percent="0"))},
    "modkit with a header": {"A.bedmethyl": "chrom\tchromStart\tchromEnd\tname\n" + text(bed())},
    "modkit, strands combined": {"A.bed": text(bed(), MERGED)},
    "modkit, two motifs": {"A.bed": text(bed("m,CG,0")) + text(bed("m,CGCG,0"), APART[:4])},
    "modkit with GpC": {"A.bed": text(bed("m,CG,0")) + text(bed("m,GC,1", percent="0"), APART[:8], 1)},
    "modkit duplex": {"A.bed": "".join(duplex(*site) for site in MERGED)},
    "bedMethyl without strands": {"A.bed": text(bed(strand="."))},
    "bedMethyl of both bases": {"A.bed": text(bed(span="{p0} {p1}"), MERGED)},
    "bedMethyl as .tsv": {"A.tsv": text(bed())},
    "both of Bismark's files": {"A.bismark.cov": text(COV), "A.bedGraph.gz.bismark.zero.cov": text(ZERO)},
    "packed and unpacked": {"A.cov": text(COV), "A.cov.gz": text(COV)},
    "Bismark's whole folder": {
        "A.bismark.cov.gz": text(COV),
        "A.bedGraph.gz": "track type=bedGraph\n" + text("chr1 {p0} {p} {pct}"),
        "A.CpG_report.txt": text(REPORT),
        "A.CpG_report.merged_CpG_evidence.cov": text("chr1 {p} {p1} {pct} {m} {u}", MERGED[3:]),
        "A.CpG_report.discordant_CpG_evidence.cov": text(COV, APART[:6]),
        "A.M-bias.txt": "CpG context\n===========\nposition\tcount methylated\n1\t20\n",
        "CpG_OT_A.txt": "Bismark methylation extractor\nread1\t+\tchr1\t100000\tZ\n",
    },
    "MethylDackel's contexts": {"A_CpG.bedGraph": TRACK + text(ZERO), "A_CHH.bedGraph": TRACK + text(ZERO, shift=7)},
}
REFUSED = {
    "no counts": ({"A.bedGraph": text("chr1 {p0} {p} {pct}")}, "bedGraph of four columns"),
    "a report from 0": ({"A.CpG_report.txt": text(REPORT, shift=-1)}, "cytosine report.*one base before"),
    "start and end from 0": ({"A.cov": text(COV, shift=-1)}, "one base before"),
    "bedMethyl from 1": ({"A.bed": text(bed(), shift=1)}, "bedMethyl.*one base after"),
    "tiles": ({"A.cov": "chr1\t1\t1000\t50\t9\t9\n"}, "not for regions"),
    "merged and not": (
        {"A.cov": text(COV) + text("chr1 {p} {p1} {pct} {m} {u}", MERGED)},
        "different numbers of bases",
    ),
    "combined and not": ({"A.bed": text(bed()) + text(bed(), MERGED)}, "counted twice"),
    "duplex twice": ({"A.bed": 2 * "".join(duplex(*site) for site in MERGED)}, "duplex bedMethyl that lists"),
    "two runs": ({"A.cov": text(COV), "A.bed": text(bed(), LANES[:80])}, "named for one sample"),
    "chromosomes apart": ({f"A.chrchr{n}.CpG_report.txt": text(REPORT) for n in (1, 2)}, "chromosomes of one sample"),
    "5hmC alone": ({"A.bed": text(bed("h"))}, "no reads.*of 5mC"),
    "five columns": ({"A.bed": text("chr1 {p0} {p} {share} {n}")}, "not bedMethyl.*can be read: Bismark"),
}


def written(folder, files):
    for name, content in files.items():
        (folder / name).write_bytes(gzip.compress(content.encode()) if name.endswith(".gz") else content.encode())
    return folder


@pytest.fixture(autouse=True)
def _several_batches_on_disk(monkeypatch):
    monkeypatch.setattr("cytowas.io.sequencing.read_counts.BATCH_BYTES", 1000)
    monkeypatch.setattr("cytowas.io.sequencing.merging.spare_memory", lambda: 0)


@pytest.mark.parametrize("case", READ)
def test_the_true_fraction_and_depth(tmp_path, case):
    for annotation, names in ((SITES, SITES["probe_id"]), (None, [f"chr1:{c}" for c in C])):
        matrix = read_betas(written(tmp_path, READ[case]), annotation=annotation)
        assert (list(matrix.samples), list(matrix.cpgs)) == (["A"], list(names))
        assert_array_equal(matrix.depth.read()[:, 0], DEPTH.sum(0))
        assert_allclose(matrix.read()[:, 0], METHYLATED.sum(0) / DEPTH.sum(0))


@pytest.mark.parametrize("case", REFUSED)
def test_what_cannot_be_read_rightly_is_named(tmp_path, case):
    files, message = REFUSED[case]
    with pytest.raises(InputError, match=message):
        read_betas(written(tmp_path, files), annotation=SITES)


def test_other_cytosines_need_an_annotation(tmp_path):
    written(tmp_path, {"A.bed": text(bed()) + text(bed(percent="0"), APART[:1], -1)})
    assert_array_equal(read_betas(tmp_path, annotation=SITES).depth.read()[:, 0], DEPTH.sum(0))
    with pytest.raises(InputError, match="cytosines outside CpGs"):
        read_betas(tmp_path)


def test_a_file_with_strands_places_the_lone_bases_of_one_without(tmp_path):
    matrix = read_betas(written(tmp_path, {"A.cov": text(COV, APART[1::2]), "B.bed": text(bed())}), min_depth=1)
    assert list(matrix.cpgs) == [f"chr1:{c}" for c in C]
    assert_array_equal(matrix.depth.read().T, [DEPTH[1], DEPTH.sum(0)])


def test_a_table_of_values_by_position_is_not_taken_for_counts(tmp_path):
    table = "cpg\tstart\tend\ta\tb\tc\n" + text("chr1:{p} {p} {p1} {pct:.0f} {m} {n}", MERGED)
    assert read_betas(written(tmp_path, {"b.txt": table}) / "b.txt", values="percent").shape == (40, 3)
