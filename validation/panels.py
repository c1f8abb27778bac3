"""Accuracy of built panels on simulated mixtures of real held-out samples: ``python validation/panels.py``.

Needs CYTOWAS_VALIDATION_DATA. Prints the tables of docs/panels.md, and exits non-zero if a target is missed.
The mixtures are made here, and not by the code that cross-validation uses.
"""

import argparse
import logging
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from common import coverage

import cytowas
from cytowas.selection.purified import read_purified
from cytowas.selection.ranked import idol_candidates

TISSUES = ["blood_cells", "endothelial_cells", "epithelial_cells", "fibroblasts", "msc", "neurons"]
RIVALS = ["minfi + NNLS", "minfi + RPC", "IDOL"]
N_MIXTURES, N_RANDOM = 200, 10


def read(name):
    folder = Path(os.environ["CYTOWAS_VALIDATION_DATA"], "sorted", name)
    betas, sheet = (pd.read_csv(folder / file, index_col=0) for file in ("betas.csv.gz", "samples.csv"))
    return betas, sheet if name == "brain" else sheet[sheet["cell_type"].isin(TISSUES)]


def split(sheet, how, replicates, rng):
    """The sheets to build from and to test on."""
    units = sheet["donor"] if "donor" in sheet else sheet.index.to_series()
    draw = units.map(dict(zip(units.unique(), rng.random(units.nunique()), strict=True)))
    building = draw.groupby(sheet["cell_type"]).rank(pct=True) <= 0.52 if how == "random" else sheet["split"] == "train"
    few = draw[building].groupby(sheet["cell_type"]).rank().reindex(sheet.index) <= (replicates or np.inf)
    return sheet[few], sheet[~building]


def mixtures(betas, sheet, noise, one_donor, rng):
    """Each is one held-out sample of every type: the same donor's if ``one_donor`` and donors are known."""
    types = sorted(sheet["cell_type"].unique())
    truth = pd.DataFrame(rng.dirichlet(np.ones(len(types)), N_MIXTURES), columns=types).rename(index="mix{}".format)
    mixed, shared_draw = rng.normal(0, noise, (len(betas), N_MIXTURES)), rng.random(N_MIXTURES)
    for name in types:
        own = sheet[sheet["cell_type"] == name]
        paired = one_donor and "donor" in own
        samples, draw = (own.sort_values("donor").index, shared_draw) if paired else (own.index, rng.random(N_MIXTURES))
        mixed += betas[samples[(draw * len(own)).astype(int)]].to_numpy() * truth[name].to_numpy()
    return pd.DataFrame(mixed.clip(0, 1), betas.index, truth.index), truth


def one_split(betas, sheet, how, replicates, seed, noise):
    rng = np.random.default_rng(seed)
    building, testing = split(sheet, how, replicates, rng)
    mixed, truth = mixtures(betas, testing, noise, seed % 2, rng)
    sources = betas[building.index], building

    def error(panel, method):
        fractions = cytowas.deconvolve(mixed, panel=panel, method=method, threads=1).fractions
        return 100 * np.sqrt(((fractions - truth) ** 2).mean()).mean()

    def covered(panel):
        return coverage(cytowas.deconvolve(mixed, panel=panel, threads=1).intervals, truth)

    auto = cytowas.build_panel(*sources, seed=seed, threads=1)
    minfi, idol = (cytowas.build_panel(*sources, select=s, folds=0, seed=seed, threads=1) for s in ("minfi", "idol"))
    purified = read_purified(*sources)
    pool = purified.means(idol_candidates(purified))
    randoms = [pool.sample(len(idol.panel.means), random_state=rng) for _ in range(N_RANDOM)]
    return {
        "minfi + NNLS": error(minfi.panel, "nnls"),
        "minfi + RPC": error(minfi.panel, "rpc"),
        "Random library": np.mean([error(library, "houseman") for library in randoms]),
        "IDOL": error(idol.panel, "houseman"),
        "auto": error(auto.panel, "auto"),
        "Its own CV": 100 * auto.cross_validation.query("method == 'auto'")["rmse"].mean(),
        "Coverage": covered(auto.panel),
        "Means only": covered(minfi.panel),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=6)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--noise", type=float, default=0.01)
    options = parser.parse_args()
    logging.getLogger("cytowas").setLevel(logging.ERROR)
    rows = {}
    for name, how in (("brain", "random"), ("multitissue", "random"), ("multitissue", "its own")):
        betas, sheet = read(name)
        for replicates in (None, 6):
            case = f"{name}, {how} split, {replicates or 'all'} replicates"
            for seed in range(options.first_seed, options.first_seed + options.splits):
                rows[case, seed] = one_split(betas, sheet, how, replicates, seed, options.noise)
    splits = pd.DataFrame(rows).T
    table = splits.groupby(level=0, sort=False).mean()
    table["Ratio"] = table["auto"] / table[RIVALS].min(axis=1)
    table["Worst split"] = (splits["auto"] / splits[RIVALS].min(axis=1)).groupby(level=0).max()
    table.loc["mean"] = table.mean()
    print(table.round(2).to_string())

    targets = {
        "auto averages at most 0.85 of the best rival": table.loc["mean", "Ratio"] <= 0.85,
        "auto is nowhere 5% worse": table["Ratio"].max() <= 1.05,
        "IDOL beats random libraries": (table["IDOL"] < table["Random library"]).all(),
        "intervals cover 85 to 95%": table["Coverage"].between(85, 95).all(),
    }
    sys.exit("; ".join(f"missed: {name}" for name, met in targets.items() if not met) or None)


if __name__ == "__main__":
    main()
