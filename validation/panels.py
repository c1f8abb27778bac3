"""Accuracy of built panels on simulated mixtures of real held-out samples: ``python validation/panels.py``.

Needs CYTOWAS_VALIDATION_DATA. Prints the tables of docs/panels.md, and exits non-zero if a check fails.
The mixtures are made here, and not by the code that cross-validation uses.
"""

import argparse
import sys

import numpy as np
import pandas as pd
from common import coverage, print_table, read

import cytowas

TISSUES = ["blood_cells", "endothelial_cells", "epithelial_cells", "fibroblasts", "msc", "neurons"]
RIVALS = ["minfi + NNLS", "minfi + RPC", "IDOL"]
# The data, the share of each type to build from (None for the makers' split), and the most replicates.
CASES = {
    "Blood, 5": ("blood", 0.84, None),
    "Blood, 3": ("blood", 0.52, None),
    "Brain, 15": ("brain", 0.52, None),
    "Brain, 6": ("brain", 0.52, 6),
    "Multitissue, half": ("multitissue", 0.52, None),
    "Multitissue, 6": ("multitissue", 0.52, 6),
    "Multitissue, makers' split": ("multitissue", None, None),
    "Multitissue, makers' split, 6": ("multitissue", None, 6),
}
N_MIXTURES = 200


def read_sorted(name):
    betas, sheet = (read(f"sorted/{name}/{file}") for file in ("betas.csv.gz", "samples.csv"))
    return betas, sheet[sheet["cell_type"].isin(TISSUES)] if name == "multitissue" else sheet


def split(sheet, share, replicates, rng):
    """The sheets to build from and to test on."""
    units = sheet["donor"] if "donor" in sheet else sheet.index.to_series()
    if "subject" in sheet:
        # One donor's cells were measured twice, as -1 and -2.
        units = sheet["subject"].str.replace(r"-\d$", "", regex=True)
    draw = units.map(dict(zip(units.unique(), rng.random(units.nunique()), strict=True)))
    ranks = draw.groupby(sheet["cell_type"]).rank(pct=True, method="dense")
    building = sheet["split"] == "train" if share is None else ranks <= share
    few = draw[building].groupby(sheet["cell_type"]).rank().reindex(sheet.index) <= (replicates or np.inf)
    return sheet[few], sheet[~building]


def mixtures(betas, sheet, truth, noise, one_donor, rng):
    """Each is one held-out sample of every type: the same donor's if ``one_donor`` and donors are known."""
    mixed, shared_draw = rng.normal(0, noise, (len(betas), len(truth))), rng.random(len(truth))
    for name in truth:
        own = sheet[sheet["cell_type"] == name]
        paired = one_donor and "donor" in own
        samples, draw = (own.sort_values("donor").index, shared_draw) if paired else (own.index, rng.random(len(truth)))
        mixed += betas[samples[(draw * len(own)).astype(int)]].to_numpy() * truth[name].to_numpy()
    return pd.DataFrame(mixed.clip(0, 1), betas.index, truth.index)


def uniform_fractions(types, n, rng):
    return pd.DataFrame(rng.dirichlet(np.ones(len(types)), n), columns=types).rename(index="mix{}".format)


def one_split(betas, sheet, share, replicates, seed, noise):
    rng = np.random.default_rng(seed)
    building, testing = split(sheet, share, replicates, rng)
    truth = uniform_fractions(sorted(sheet["cell_type"].unique()), N_MIXTURES, rng)
    mixed, sources = mixtures(betas, testing, truth, noise, seed % 2, rng), (betas[building.index], building)

    def fit(panel, method="auto"):
        return cytowas.deconvolve(mixed, panel=panel, method=method, threads=1)

    def error(result):
        return 100 * np.sqrt(((result.fractions - truth) ** 2).mean()).mean()

    built = cytowas.build_panel(*sources, seed=seed, threads=1)
    minfi, idol = (cytowas.build_panel(*sources, select=s, folds=0, seed=seed, threads=1) for s in ("minfi", "idol"))
    auto = fit(built)
    return {
        "minfi + NNLS": error(fit(minfi, "nnls")),
        "minfi + RPC": error(fit(minfi, "rpc")),
        "IDOL": error(fit(idol, "houseman")),
        "auto": error(auto),
        "RMSE reported": 100 * built.cross_validation.query("method == 'auto'")["rmse"].mean(),
        "Coverage": coverage(auto.intervals, truth),
        "Means-only coverage": coverage(fit(minfi).intervals, truth),
        "Flagged": 100 * auto.diagnostics["poor_fit"].mean(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    # Coverage varies between splits with an SD of up to 10 points, so a few cannot place it between 85 and 95.
    parser.add_argument("--splits", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=5000)
    parser.add_argument("--noise", type=float, default=0.01)
    options = parser.parse_args()
    rows = {}
    for case, (name, share, replicates) in CASES.items():
        betas, sheet = read_sorted(name)
        for seed in range(options.first_seed, options.first_seed + options.splits):
            rows[case, seed] = one_split(betas, sheet, share, replicates, seed, options.noise)
    splits = pd.DataFrame(rows).T
    table = splits.groupby(level=0, sort=False).mean()
    table["Ratio"] = table["auto"] / table[RIVALS].min(axis=1)
    table["Worst split"] = (splits["auto"] / splits[RIVALS].min(axis=1)).groupby(level=0).max()
    table.loc["Mean"] = table.mean()
    print_table(table.reset_index(names="Data, replicates"))

    checks = {
        "auto averages at most 0.85 of the best rival": table.loc["Mean", "Ratio"] <= 0.85,
        "auto is nowhere worse": table["Ratio"].max() <= 1,
        "intervals cover 85 to 95%": table["Coverage"].between(85, 95).all(),
    }
    sys.exit("; ".join(f"missed: {name}" for name, met in checks.items() if not met) or None)


if __name__ == "__main__":
    main()
