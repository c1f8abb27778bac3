"""Cord blood under the default adult panel, and adult blood that must not pass for it: docs/deconvolution.md."""

import sys

import numpy as np
import pandas as pd
import rdata
from common import print_table, read, validation_data

import cytowas
from cytowas.deconvolution.cell_types import standard_name
from cytowas.deconvolution.cord_blood import sentinels

TYPES = ["Neu", "Mono", "Bcell", "CD4T", "CD8T", "NK"]
NEWBORN, ADULT = (pd.Series(w, TYPES) / sum(w) for w in ([52, 10, 8, 18, 7, 5], [60, 8, 5, 14, 7, 6]))
SCALES = {
    "As published": lambda betas: betas,
    "Compressed": lambda betas: 0.1 + 0.75 * betas,
    "Dye bias": lambda betas: 1.4 * betas / (1 + 0.4 * betas),
    "Stretched": lambda betas: betas**1.3 / (betas**1.3 + (1 - betas) ** 1.3),
}


def standard(table):
    return table.rename(columns=standard_name).rename(columns={"Gran": "Neu"})


def unilife():
    """Its cord types, its twelve adult types, and those as six."""
    (matrix,) = rdata.read_rda(validation_data() / "panels/published/centUniLIFE.m.rda").values()
    table = matrix.to_pandas().rename(index=str, columns=str)
    twelve = standard(table.iloc[:, 7:].rename(columns=lambda name: name[1:]))
    six = twelve.assign(
        Bcell=twelve.eval("0.7 * Bnv + 0.3 * Bmem"),
        CD4T=twelve.eval("0.4 * CD4nv + 0.5 * CD4mem + 0.1 * Treg"),
        CD8T=twelve.eval("0.4 * CD8nv + 0.6 * CD8mem"),
    )
    return standard(table.iloc[:, :7]), twelve, six[TYPES]


def derived_groups(cord, adult, bakulski):
    """The list that the rules in ``cord_blood.py`` give."""
    newborn, whole = 0.9 * cord[TYPES] @ NEWBORN + 0.1 * cord["nRBC"], adult @ ADULT
    lymphocytes = adult[TYPES[2:]] @ ADULT[2:] / ADULT[2:].sum()
    groups = dict.fromkeys(cord.index[(newborn > 0.55) & (whole < 0.45) & (lymphocytes < 0.55)], "falling")
    groups |= dict.fromkeys(cord.index[(newborn < 0.47) & (whole > 0.55) & (lymphocytes > 0.45)], "rising")
    for table in (cord, bakulski):
        lowest = table[TYPES].min(axis=1)
        groups |= dict.fromkeys(table.index[(lowest > 0.8) & (lowest - table["nRBC"] > 0.4)], "nRBC")
    return groups


def simulated(name, means, usual, red_cells, rng):
    """A row of the table: 200 people, with an SD of 0.03 between them at each CpG, a quarter on each scale."""
    leukocytes = pd.DataFrame(rng.dirichlet(30 * usual, 200), columns=TYPES).rename(index=str)
    truth = (leukocytes * (1 - red_cells)).assign(nRBC=red_cells)[means.columns.intersection([*TYPES, "nRBC"])]
    betas = (means[truth.columns] @ truth.T + rng.normal(0, 0.03, (len(means), 200))).clip(0, 1)
    betas = pd.concat([scale(betas.iloc[:, i::4]) for i, scale in enumerate(SCALES.values())], axis=1)
    result = cytowas.deconvolve(betas, panel="blood6-450k")
    return {
        "Cells": name,
        "Red cells": f"{red_cells:.0%}",
        "Flagged": f"{result.diagnostics['poor_fit'].mean():.0%}",
        "Called cord blood": any("look like cord blood" in note for note in result.notes),
        "Unexplained": 100 * result.diagnostics["unexplained"].mean(),
        "Mean r with the true fractions": result.fractions.corrwith(leukocytes).mean(),
    }


def real_adults(twelve):
    cases = {name: read(f"cohorts/{name}/betas.csv.gz") for name in ("blood-reinius-6", "blood-10", "arthritis-50")}
    cases = {name: (betas, "auto") for name, betas in cases.items()} | {
        "arthritis-100": tuple(read(f"cohorts/arthritis-100/{name}.csv.gz") for name in ("betas", "reference")),
        "hnscc, 27K": (
            read("cohorts/houseman-mixtures/hnscc_blood_betas.csv.gz"),
            read("panels/houseman500-27k/houseman_500.csv.gz"),
        ),
        "UniLIFE's twelve pure adult types": (twelve, "blood6-450k"),
    }
    for name, (betas, panel) in cases.items():
        row = {"Data": name, "Samples": betas.shape[1], "Sentinels": betas.index.isin(sentinels(TYPES).index).sum()}
        for label, scale in SCALES.items():
            found = cytowas.deconvolve(scale(betas), panel=panel)._composition
            row[label] = found.fits.cord_blood.newborn.sum() + (found.fits.cord_blood.red_cells > 1 / 6).sum()
        yield row


def main():
    (cord, twelve, adult), rng = unilife(), np.random.default_rng(0)
    others = {name: standard(read(f"panels/ewastools/{name}.csv.gz")) for name in ("Bakulski", "deGoede")}
    groups = sentinels(TYPES)
    trend = read("published-results/gestational_age_bohlin2016.csv.gz")["estimate"].reindex(groups.index).dropna()
    print("Rise with gestational age:", (trend > 0).groupby(groups).agg(["sum", "size"]).to_dict("index"), end="\n\n")
    rows = [simulated("UniLIFE, adult", adult, ADULT, 0.0, rng)]
    for name, means in ({"UniLIFE, cord": cord} | others).items():
        rows += [simulated(name, means, NEWBORN, share, rng) for share in (0.0, 0.1, 0.2, 0.3)]
    print_table(rows)
    print_table(alarms := list(real_adults(twelve)))
    checks = {
        "the list follows its rules": derived_groups(cord, adult, others["Bakulski"]) == groups.to_dict(),
        "no adult passes for a newborn": not any(row[scale] for row in alarms for scale in SCALES),
    }
    sys.exit("; ".join(f"missed: {name}" for name, met in checks.items() if not met) or None)


if __name__ == "__main__":
    main()
