"""Hold the check in ``compare``, and EWASher's λ, against simulated studies whose truth is known.

The check sees each study as a user would. Its verdicts are set beside the false discovery proportion that
each correction really has on that same study. Exits with an error if they disagree.
"""

import argparse
import logging
import sys

import pandas as pd

import cytowas
from cytowas.evaluation.verdicts import TOLERATED

SCENARIOS = {
    "no confounding": {"cell_shift": 0, "batch_sd": 0},
    "cells": {"cell_shift": 0.1, "batch_sd": 0},
    "cells and a hidden batch": {},
}
CORRECTIONS = "none,reference,auto,ruv,sva,sva-two-step,smartsva,refactor,reffree-ewas,reffree-cellmix,ewasher"


def one_study(scenario, seed, corrections, threads):
    study = cytowas.simulate_blood(150, n_cpgs=6000, affected=0.02, effect=0.02, seed=seed, **SCENARIOS[scenario])
    result = cytowas.compare(
        study.betas, study.samples, "~ case + age", correct=corrections, seed=seed, threads=threads
    )
    found = pd.DataFrame({name: table["fdr"] < 0.05 for name, table in result.results.items()})
    summary = result.summary
    return pd.DataFrame(
        {
            "scenario": scenario,
            "lambda": summary["lambda"],
            "true_false_share": found[study.effects == 0].sum() / found.sum().clip(lower=1),
            "true_sensitivity": found[study.effects != 0].mean(),
            "check_false_share": summary["false_share"],
            "flagged": summary["verdict"] == "loses control",
            "passed": summary["verdict"] == "keeps control",
        }
    ).rename_axis("correction")


def problems(means):
    for (scenario, name), row in means.iterrows():
        if row["true_false_share"] > 2 * TOLERATED and row["flagged"] < 0.75:
            yield f"{name} loses control under {scenario}, but is flagged in {row['flagged']:.0%} of studies"
        # With almost no hits a round's false discovery proportion is 0 or 1, and the verdict is rightly unclear.
        if row["true_false_share"] < 0.75 * TOLERATED and row["passed"] < 0.75 and row["true_sensitivity"] > 0.1:
            yield f"{name} keeps control under {scenario}, but is passed in {row['passed']:.0%} of studies"
        if name == "ewasher" and abs(row["lambda"] - 1) > 0.1:
            yield f"ewasher leaves λ at {row['lambda']:.2f} under {scenario}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=8, help="per scenario")
    parser.add_argument("--correct", default=CORRECTIONS)
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    logging.getLogger("cytowas").setLevel(logging.ERROR)
    cases = [(scenario, seed) for scenario in SCENARIOS for seed in range(options.studies)]
    studies = pd.concat(one_study(*case, options.correct, options.threads) for case in cases)
    means = studies.groupby(["scenario", "correction"], sort=False).mean()
    print(means.round(3).to_string())
    sys.exit("\n".join(problems(means)) or 0)
