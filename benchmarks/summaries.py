"""Time meta, enrich and lookup on simulated summary statistics, as whole processes and beside R.

Needs Debian's r-cran-metafor. metafor is timed on 300 CpGs, scaled up and divided by the threads,
without reading or writing files.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import run_r, thread_option
from processes import floor_seconds, print_command_header, print_command_row, quickest
from scipy import special

from cytowas.io.output import write_csv
from cytowas.summaries.enrichment.gene_sets import load_sets

SIZES, IN_R = (200, 500, 900, 2500), 300


def write(table, path, delimiter=","):
    with path.open("wb") as stream:
        write_csv(table, stream, delimiter=delimiter)
    return path


def write_cohorts(folder, n_cpgs):
    """Four cohorts as they would be sent to METAL, each lacking its own 1% of CpGs. 1% of CpGs have an effect."""
    rng = np.random.default_rng(0)
    cpgs = pd.Index([f"cg{i:08}" for i in range(n_cpgs)], name="probeID")
    sd = np.exp(rng.normal(-3.3, 0.7, n_cpgs))
    truth = 0.1 * sd * rng.normal(size=n_cpgs) * (rng.random(n_cpgs) < 0.01)
    for n in SIZES:
        se = sd / np.sqrt(n) * np.exp(rng.normal(0, 0.1, n_cpgs))
        effect = truth + se * rng.normal(size=n_cpgs)
        table = pd.DataFrame({"BETA": effect, "SE": se, "P_VAL": 2 * special.ndtr(-abs(effect / se)), "N": n}, cpgs)
        yield write(table[rng.random(n_cpgs) > 0.01], folder / f"cohort{n}.txt", "\t")


def write_annotation(path, n_cpgs):
    """Clusters of CpGs along 22 chromosomes, in the Gene Ontology's genes."""
    rng, genes = np.random.default_rng(0), load_sets("go-bp").members["gene"].unique()
    steps = np.where(rng.random(n_cpgs) < 0.6, rng.integers(2, 300, n_cpgs), rng.integers(600, 9000, n_cpgs))
    chromosome, weights = np.arange(n_cpgs) * 22 // n_cpgs + 1, rng.lognormal(size=len(genes))
    columns = {
        "probe_id": [f"cg{i:08}" for i in range(n_cpgs)],
        "chr": chromosome,
        "pos": pd.Series(steps).groupby(chromosome).cumsum(),
        "entrez": np.repeat(genes, rng.multinomial(n_cpgs, weights / weights.sum())),
    }
    return write(pd.DataFrame(columns), path)


def write_catalogue(path, n_cpgs):
    """Published associations, four for each CpG, from 2,000 studies of very unequal sizes."""
    rng, n_rows = np.random.default_rng(1), 4 * n_cpgs
    weights, cpgs = rng.lognormal(0, 2.5, 2000), pd.Index([f"cg{i:08}" for i in range(n_cpgs)], name="CpG")
    studies = np.repeat([f"{i}_Author_trait" for i in range(2000)], rng.multinomial(n_rows, weights / weights.sum()))
    columns = {"Beta": rng.normal(size=n_rows).round(4), "P": 1e-5, "StudyID": studies}
    return write(pd.DataFrame(columns, cpgs[rng.integers(n_cpgs, size=n_rows)]), path, "\t")


def metafor_seconds(cohorts, n_cpgs):
    tables = [pd.read_csv(path, sep="\t", nrows=IN_R) for path in cohorts]
    effect, se = (np.column_stack([table[name] for table in tables]) for name in ("BETA", "SE"))
    code = 'sapply(seq_len(nrow(B)), function(i) rma(B[i, ], sei = S[i, ], method = "DL")$zval)'
    return run_r(code, libraries=["metafor"], threads=1, repeats=1, B=effect, S=se)[0] * n_cpgs / IN_R


def run_case(folder, n_cpgs, threads):
    cohorts, genes = list(write_cohorts(folder, n_cpgs)), write_annotation(folder / "genes.csv", n_cpgs)
    pooled, catalogue = folder / "meta", write_catalogue(folder / "catalogue.txt", n_cpgs)
    tasks = {
        "`meta --no-report`": (["meta", *cohorts, "--no-report"], cohorts),
        "`meta`": (["meta", *cohorts], cohorts),
        "`enrich`": (["enrich", pooled, "--annotation", genes], [pooled / "results.csv", genes]),
        "`lookup`": (["lookup", pooled, catalogue], [pooled / "results.csv", catalogue]),
    }
    for name, (arguments, inputs) in tasks.items():
        out = folder / arguments[0]
        cost = quickest(*arguments, "--threads", threads, "-o", out, output=out)
        peer = metafor_seconds(cohorts, n_cpgs) / threads if name == "`meta`" else None
        print_command_row(name, f"{n_cpgs:,}", cost, floor_seconds(*inputs, threads=threads), peer)


if __name__ == "__main__":
    threads = thread_option(__doc__)
    print_command_header()
    for n_cpgs in (27_000, 450_000):
        with tempfile.TemporaryDirectory() as folder:
            run_case(Path(folder), n_cpgs, threads)
