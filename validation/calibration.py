"""Every correction's false discovery proportion and power on simulated blood, and its false hits on real blood.

Exits with an error if the default correction has a false discovery proportion over 0.10.
"""

import argparse
import sys
import time
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from common import print_table, random_exposure, read, score

import cytowas
from cytowas.association.analysis import analyse, associate
from cytowas.association.corrections import NAMES
from cytowas.association.study import Study
from cytowas.design.model_matrix import Covariates, Design
from cytowas.evaluation.attempts import Failure, attempt
from cytowas.evaluation.checkpoint import run_jobs
from cytowas.evaluation.verdicts import TOLERATED
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.resources import using

N_CPGS, N_MARKERS, NEIGHBOURS = 3000, 600, 10
ORACLE = "true confounders"
SLOW = ("reffree-ewas", "reffree-cellmix", "ewasher")
STRICT, RECORDED = "auto: fdr_strict", "auto: batch recorded"
QUICK = (ORACLE, "auto", STRICT, RECORDED, "none", "reference", "latent")
# Given the same panel, the first two repeat `reference`; the last is `auto` without a panel.
LIKE_OTHERS = ("houseman", "minfi", "latent")
BASE = {"n": 100, "cell_shift": 0.07, "batch_sd": 0.01, "affected": 0.03, "exposure": "case", "panel": "right"}
SETTINGS = {
    "Base": {},
    "30 samples": {"n": 30},
    "300 samples": {"n": 300},
    "1,000 samples": {"n": 1000},
    "No confounding": {"cell_shift": 0.0, "batch_sd": 0.0},
    "Cells only": {"batch_sd": 0.0},
    "Batch only": {"cell_shift": 0.0},
    "Faint batch": {"batch_sd": 0.002},
    "Batch nearly aliased": {"batch_shift": 4.0},
    "Faint and aliased": {"batch_sd": 0.001, "batch_shift": 4.0},
    "Fainter still": {"batch_sd": 0.0005, "batch_shift": 4.0},
    "30% affected": {"affected": 0.3},
    "30%, one sign": {"affected": 0.3, "one_sign": True},
    "70%, one sign": {"affected": 0.7, "one_sign": True},
    "Neighbours": {"neighbours": True},
    "Heavy tails": {"heavy": True},
    "Neighbours, 30 samples": {"neighbours": True, "n": 30},
    "Skewed exposure": {"exposure": "log-normal"},
    "Five exposed": {"exposure": "five"},
    "No panel": {"panel": "none"},
    "Panel lacks Neu": {"panel": "incomplete"},
    "Wrong tissue": {"panel": "shuffled"},
}
COHORTS = {"Arthritis": "cohorts/arthritis-100/betas.csv.gz", "Head and neck": "expected/hnscc/input_beta.csv.gz"}
KINDS = ("balanced", "log-normal", "five")


def as_study(betas, exposure, panel, seed):
    design = Design(pd.DataFrame({"Intercept": 1.0, "x": exposure}, betas.columns))
    return Study(BlockMatrix(betas.index, betas.columns, betas.to_numpy()), design, panel=panel, seed=seed)


def exposure_like(case, kind, rng):
    """A skewed or rare exposure that follows the cases, and so the confounders."""
    liability = 0.8 * (2 * case - 1) + 0.6 * rng.standard_normal(len(case))
    return {"case": case, "log-normal": np.exp(liability), "five": liability >= np.sort(liability)[-5]}[kind] * 1.0


def panel_of(kind, rng):
    means = cytowas.load_panel("blood6-450k").means
    shuffled = means.set_axis(rng.permutation(means.index))
    return cytowas.load_panel({"incomplete": means.drop(columns="Neu"), "shuffled": shuffled}.get(kind, means))


def simulate(options, seed):
    """A study, which of its CpGs are affected, and its true confounders. Effects are about four standard errors."""
    n, rng, hidden = options["n"], np.random.default_rng([seed, 1]), N_MARKERS * (options["panel"] == "none")
    confounding = {name: options[name] for name in ("cell_shift", "batch_sd", "batch_shift") if name in options}
    blood = cytowas.simulate_blood(n, n_cpgs=N_CPGS + hidden, affected=0, seed=seed, **confounding)
    betas, x = blood.betas.iloc[hidden:], exposure_like(blood.samples["case"].to_numpy(), options["exposure"], rng)

    run = NEIGHBOURS if options.get("neighbours") else 1
    regions = N_CPGS // run
    signs = 1 if options.get("one_sign") else rng.choice([-1, 1], regions)
    affected = rng.permutation(regions) < options["affected"] * regions
    effects = np.repeat(affected * signs, run) * rng.uniform(0.5, 1.5, N_CPGS) * 0.1 / (x.std() * n**0.5)
    if run > 1:
        betas = betas + np.repeat(rng.normal(0, 0.02, (regions, n)), run, axis=0)
        effects *= 2**0.5
    if options.get("heavy"):
        genotypes = rng.binomial(2, rng.uniform(0.005, 0.3, (N_CPGS, 1)), betas.shape) * (rng.random((N_CPGS, 1)) < 0.1)
        towards_middle = np.sign(0.5 - betas.mean(axis=1).to_numpy())[:, None]
        betas = betas + 0.01 * rng.standard_t(2.5, betas.shape) + 0.25 * genotypes * towards_middle
        effects *= 2**0.5
    betas = (betas + np.outer(effects, x - x.mean())).clip(0.001, 0.999)
    panel = "auto" if hidden else panel_of(options["panel"], rng)
    return (
        as_study(betas, x, panel, seed),
        effects != 0,
        blood.fractions.iloc[:, 1:].join(blood.batch if options["batch_sd"] else []),
    )


def scored(study, name, affected, confounders=None):
    start = time.thread_time()
    if name == ORACLE:
        association = associate(study, study.design.adjusted_for(Covariates(confounders)))
    elif name == STRICT:
        association = analyse(study, "auto").adjusted
        association = replace(association, table=association.table.assign(fdr=association.table["fdr_strict"]))
    elif name == RECORDED:
        association = attempt(replace(study, sheet=confounders.filter(["batch"])), "auto").association
    else:
        # Left to themselves, these two would download their own panels.
        if isinstance(study.panel, str) and name in ("houseman", "minfi"):
            study = replace(study, panel="blood6-450k")
        if isinstance(run := attempt(study, name), Failure):
            return {"refused": True}
        association = run.association
    fdp, power = score(association.table, affected)
    return {"refused": False, "fdp": fdp, "power": power, "cpu": time.thread_time() - start}


def on_simulated(case, names):
    study, affected, confounders = simulate(BASE | SETTINGS[case["setting"]], case["study"])
    return [scored(study, name, affected, confounders) for name in names]


@cache
def cohort(name):
    panel = cytowas.load_panel(read("cohorts/arthritis-100/reference.csv.gz")) if name == "Arthritis" else "auto"
    return read(COHORTS[name]), panel


def on_real(case, names):
    (betas, panel), seed = cohort(case["setting"]), case["study"]
    x = random_exposure(KINDS[seed % len(KINDS)], betas.shape[1], np.random.default_rng(seed))
    study = as_study(betas, x, panel, seed)
    return [scored(study, name, np.zeros(len(betas), bool)) for name in names]


def jobs(settings, names, counts):
    """Larger studies cost more and vary less, so they get fewer runs."""
    for study in range(max(counts)):
        for setting in settings:
            fewer = max(SETTINGS.get(setting, {}).get("n", 100) // 150, 1)
            due = [n for n in names if study * fewer < counts[0 if n in QUICK else 2 if n in SLOW else 1]]
            if due:
                yield {"setting": setting, "study": study}, due


def report(rows, columns):
    """Print the means. A dash marks a correction that always refused, and a star one that sometimes did."""

    def cell(runs):
        ran = runs[~runs["refused"]]
        text = " / ".join(f"{ran[column].mean():.2f}".removeprefix("0") for column in columns)
        return "–" if ran.empty else text + "*" * (len(ran) < len(runs))

    cells = rows.groupby(["setting", "analysis"], sort=False)[["refused", *columns]].apply(cell).unstack(sort=False)
    for start in range(0, cells.shape[1], 8):
        print_table(cells.iloc[:, start : start + 8].rename_axis(index="Setting", columns=None).reset_index())
    print(f"The corrections took {rows['cpu'].sum():,.0f} s of CPU.\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    three = {"type": int, "nargs": 3, "metavar": "N"}
    parser.add_argument("--studies", default=[30, 12, 3], help=f"for {QUICK}, for most, and for {SLOW}", **three)
    parser.add_argument("--real", default=[60, 60, 12], help="null exposures on each cohort, likewise", **three)
    parser.add_argument("--setting", action="append", choices=SETTINGS)
    usual = [ORACLE, STRICT, RECORDED, *(name for name in NAMES if name not in LIKE_OTHERS)]
    parser.add_argument("--correct", default=",".join(usual))
    parser.add_argument("--checkpoint", help="a file to resume from; delete it when the code changes")
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    names, tables = arguments.correct.split(","), []
    with using(arguments.threads):
        for settings, work, counts, columns in (
            (arguments.setting or SETTINGS, on_simulated, arguments.studies, ["fdp", "power"]),
            (COHORTS, on_real, arguments.real, ["fdp"]),
        ):
            if due := list(
                jobs(
                    settings, [name for name in names if name not in (ORACLE, RECORDED) or work is on_simulated], counts
                )
            ):
                tables.append(run_jobs(due, work, arguments.checkpoint, ""))
                report(tables[-1], columns)
    # A batch that nearly determines the exposure cannot be told from its effects unless it is recorded.
    rows, aliased = pd.concat(tables), [name for name, changes in SETTINGS.items() if "batch_shift" in changes]
    rows = rows[
        rows["analysis"].isin([STRICT, RECORDED]) | (rows["analysis"].eq("auto") & ~rows["setting"].isin(aliased))
    ]
    default = rows.groupby(["analysis", "setting"])["fdp"].agg(["mean", "sem"])
    lost = default[default["mean"] > TOLERATED].itertuples()
    sys.exit("\n".join(f"The FDP is {mean:.2f} ± {sem:.2f} for {name}" for name, mean, sem in lost) or 0)
