"""The default EWAS against a model that knows the confounders, and on real blood with null exposures."""

import argparse
from itertools import product

import numpy as np
import pandas as pd
from common import print_table, random_exposure, read, score

import cytowas

CONFOUNDING = {"none": {"cell_shift": 0.0, "batch_sd": 0.0}, "cells": {"batch_sd": 0.0}, "cells and hidden batch": {}}


def simulated(runs):
    for n, confounding, affected in product((100, 400), CONFOUNDING, (0.03, 0.3)):
        scores = []
        for seed in range(runs):
            options = {"n_cpgs": 3000, "affected": affected, "effect": 0.16 / n**0.5, **CONFOUNDING[confounding]}
            study = cytowas.simulate_blood(n, seed=seed, **options)
            known = study.fractions.iloc[:, 1:].join(study.batch if "batch" in confounding else [])
            model = " + ".join(["~ case", *known.columns])
            oracle = cytowas.ewas(study.betas, study.samples.join(known), model, correct="none", p_values="limma")
            default = cytowas.ewas(study.betas, study.samples, "~ case")
            scores.append([score(result.results, study.effects != 0) for result in (default, oracle)])
        (false_share, power), (_, best) = np.mean(scores, axis=0)
        yield {
            "Samples": n,
            "Confounding": confounding,
            "Affected": f"{affected:.0%}",
            "False share": false_share,
            "Power": power,
            "Relative power": power / best,
        }


def real(runs):
    arthritis, hnscc = read("cohorts/arthritis-100/betas.csv.gz"), read("expected/hnscc/input_beta.csv.gz")
    reference = cytowas.load_panel(read("cohorts/arthritis-100/reference.csv.gz"))
    plain = {"correct": "none", "p_values": "limma"}
    for cohort, betas, analysis, options in (
        ("Arthritis", arthritis, "limma, no correction", plain),
        ("Arthritis", arthritis, "default (factors alone)", {}),
        ("Arthritis", arthritis, "default with a panel", {"panel": reference}),
        ("Head and neck", hnscc, "limma, no correction", plain),
        ("Head and neck", hnscc, "default (factors alone)", {}),
    ):
        row = {"Cohort": cohort, "Analysis": analysis}
        for kind in ("balanced", "log-normal", "five"):
            rng = np.random.default_rng(0)
            sheets = (
                pd.DataFrame({"x": random_exposure(kind, betas.shape[1], rng)}, betas.columns) for _ in range(runs)
            )
            row[kind] = np.mean([len(cytowas.ewas(betas, sheet, "~ x", **options).hits) > 0 for sheet in sheets])
        yield row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulated", type=int, default=30, help="studies in each simulated setting")
    parser.add_argument("--real", type=int, default=200, help="random exposures of each kind")
    arguments = parser.parse_args()
    if arguments.simulated:
        print_table(simulated(arguments.simulated))
    if arguments.real:
        print_table(real(arguments.real))
