"""Error of each estimator when the panel comes from one source and simulated mixtures from another."""

from itertools import permutations

import numpy as np
import pandas as pd
from common import coverage, print_table, read

import cytowas

TYPES = ["CD4T", "CD8T", "Bcell", "NK", "Mono", "Gran"]
SYNONYMS = {"CD4": "CD4T", "CD8": "CD8T", "B": "Bcell", "MO": "Mono", "GR": "Gran", "Neu": "Gran", "Neutro": "Gran"}
ADULT = [
    "epidish/centBloodSub",
    "epidish/centDHSbloodDMC",
    "ewastools/Reinius",
    "ewastools/Salas",
    "houseman500-27k/houseman_500",
    "idol-salas2018/idol_450klegacy_350",
    "idol-salas2018/idol_epic_450",
    "idol300-koestler2016/reinius_means_7types",
    "idol300-koestler2016/reinius_noob_bmiq_6types",
    "minfi600/minfi_600",
]
CORD = ["ewastools/Bakulski", "ewastools/Gervin", "ewastools/Lin", "ewastools/deGoede"]
METHODS = ["auto", "rpc", "cbs", "nnls", "houseman"]


def errors(sources, failed, rng):
    """RMSE in percentage points, and the intervals' coverage, for each ordered pair that shares 100 CpGs."""
    truth = read("cohorts/koestler-fractions/truth.csv")[TYPES]
    truth = truth.div(truth.sum(axis=1), axis=0)
    for panel, other in permutations(sources, 2):
        shared = panel.index.intersection(other.index)
        if len(shared) >= 100:
            betas = (other.loc[shared] @ truth.T + rng.normal(0, 0.02, (len(shared), len(truth)))).clip(0, 1)
            betas = betas.mask(rng.random(betas.shape) < failed, rng.random(betas.shape))
            fits = {name: cytowas.deconvolve(betas, panel=panel.loc[shared], method=name) for name in METHODS}
            rmse = {name: 100 * (((fit.fractions - truth) ** 2).mean() ** 0.5).mean() for name, fit in fits.items()}
            yield rmse | {f"{name} covers": coverage(fits[name].intervals, truth) for name in ("auto", "houseman")}


def rows():
    def load(names):
        return [read(f"panels/{name}.csv.gz") for name in names]

    adult = load(ADULT) + [cytowas.load_panel(name).means for name in ("blood6-450k", "blood6-epic")]
    for label, tables in (("Adult blood", adult), ("Cord blood", load(CORD))):
        for failed in (0.0, 0.01):
            sources = [table.rename(columns=SYNONYMS)[TYPES] for table in tables]
            pairs = pd.DataFrame(errors(sources, failed, np.random.default_rng(0)))
            yield {"Sources": label, "Pairs": len(pairs), "Failed probes": f"{failed:.0%}", **pairs.mean()}


if __name__ == "__main__":
    print_table(rows())
