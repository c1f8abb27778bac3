"""How often a list of CpGs drawn at random from the 450K probes with genes enriches a GO term."""

import numpy as np
import pandas as pd
from common import print_table, validation_data

import cytowas

LISTS = 10


def rows():
    genes = pd.read_csv(validation_data() / "arrays/genes-450k/cpg_to_gene.csv.gz", dtype=str)
    cpgs, rng = genes.iloc[:, 0].unique(), np.random.default_rng(0)
    for size in (500, 5_000, 10_000, 20_000, 50_000):
        lists = (list(rng.choice(cpgs, size, replace=False)) for _ in range(LISTS))
        found = sum(len(cytowas.enrich(hits, annotation=genes).enriched) > 0 for hits in lists)
        yield {"CpGs in a list": f"{size:,}", "Lists with a set at FDR 0.05": f"{found} of {LISTS}"}


if __name__ == "__main__":
    print_table(rows())
