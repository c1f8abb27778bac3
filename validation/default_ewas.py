"""The default EWAS, judged in both directions: it must keep what is there, and find nothing where nothing is.

The parts are real effects, real nulls, effects spiked into real data, and simulations that break the method's
assumptions. The `unseen` part has studies that played no part in its design, except as backgrounds in `uneven`.
"""

import argparse
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
from common import print_table, random_exposure, read, score

import cytowas

LIMMA = {"correct": "none", "p_values": "limma"}
NEURONS, GLIA = ({"subset": f"cell_type == 'NeuN_{sign}'"} for sign in ("pos", "neg"))
EFFECTS = {
    "Neurons against glia": ("sorted/brain", "~ cell_type + sex + age", {}),
    "Sex in neurons": ("sorted/brain", "~ sex", NEURONS),
    "Sex on chromosome X": ("regions/sex-chrX", "~ gender + age", {}),
    "Monocytes against neutrophils": ("sorted/blood", "~ cell_type", {"subset": "cell_type in ['Mono', 'Neu']"}),
    "Age in blood": ("cohorts/blood-729", "~ age + gender", {}),
    "Age in glia": ("sorted/brain", "~ age + sex", GLIA),
    "Sex in arthritis, with a panel": ("cohorts/arthritis-100", "~ sex + case + age", {"panel": True}),
    "Age in head and neck cancer": ("expected/hnscc", "~ age + case", {}),
}
UNSEEN_EFFECTS = {
    "Brain stem against fat": ("regions/tissue-chr17-18", "~ tissue", {}),
    "CD4 against CD8 T cells": ("sorted/blood", "~ cell_type", {"subset": "cell_type in ['CD4T', 'CD8T']"}),
    "B against NK cells": ("sorted/blood", "~ cell_type", {"subset": "cell_type in ['Bcell', 'NK']"}),
    "Sex in sorted blood": ("sorted/blood", "~ Sex + cell_type", {}),
    "Age in neurons": ("sorted/brain", "~ age + sex", NEURONS),
    "Sex in glia": ("sorted/brain", "~ sex + age", GLIA),
    "Fibroblasts against stem cells": (
        "sorted/multitissue",
        "~ cell_type",
        {"subset": "cell_type in ['fibroblasts', 'msc']"},
    ),
}
NULLS = {
    "Arthritis": ("cohorts/arthritis-100", None),
    "Head and neck": ("expected/hnscc", None),
    "Neurons": ("sorted/brain", "cell_type == 'NeuN_pos'"),
    "Blood of 729": ("cohorts/blood-729", None),
}
UNSEEN_NULLS = {
    "Cortex": ("regions/brain-chr22", None),
    "Glia": ("sorted/brain", "cell_type == 'NeuN_neg'"),
    "Fibroblasts": ("sorted/multitissue", "cell_type == 'fibroblasts'"),
}
UNEVEN_COHORTS = {
    "Head and neck": NULLS["Head and neck"],
    **{name: UNSEEN_NULLS[name] for name in ("Glia", "Fibroblasts")},
}
UNSEEN_UNEVEN_COHORTS = {"Cortex": UNSEEN_NULLS["Cortex"], "Chromosome X": ("regions/sex-chrX", None)}
KINDS = ("balanced", "log-normal", "five")


@cache
def cohort(folder, subset=None):
    names = ("input_beta.csv.gz", "input_samples.csv.gz") if "hnscc" in folder else ("betas.csv.gz", "samples.csv")
    betas, sheet = (read(f"{folder}/{name}") for name in names)
    sheet = sheet if subset is None else sheet.query(subset)
    return betas[sheet.index], sheet


def real_effects(studies):
    """Against limma, with the fractions where there is a panel. Strong CpGs are those with limma's p under 1e-9."""
    for name, (folder, model, options) in studies.items():
        plain = LIMMA
        if options.get("panel"):
            options, plain = {"panel": read(f"{folder}/reference.csv.gz")}, LIMMA | {"correct": "reference"}
        ours, limma = (cytowas.ewas(*cohort(folder), model, **options, **more).results for more in ({}, plain))
        hits, strong = limma["fdr"] < 0.05, limma["p"] < 1e-9
        yield {
            "Study": name,
            "limma": hits.sum(),
            "Default": (ours["fdr"] < 0.05).sum(),
            "In both": (ours["fdr"] < 0.05)[hits].sum(),
            "Strict": (ours["fdr_strict"] < 0.05).sum(),
            "Strong": strong.sum(),
            "Effect ratio": (ours["effect"] / limma["effect"])[strong].median(),
            "SE ratio": (ours["se"] / limma["se"])[strong].median(),
            "Under 9e-8": (ours["p"] < 9e-8)[strong].mean(),
        }


def subsets(runs):
    """Age in random subsets of the blood cohort, which show how steadily the default recognises its effects."""
    betas, sheet = cohort("cohorts/blood-729")
    for n in (60, 120, 240, 480):
        scores = []
        for seed in range(runs):
            drawn = sheet.sample(n, random_state=seed)
            ours, limma = (cytowas.ewas(betas[drawn.index], drawn, "~ age + gender", **x).results for x in ({}, LIMMA))
            strong = limma["p"] < 1e-9
            hits = [(table["fdr"] < 0.05).sum() for table in (limma, ours)]
            scores.append([*hits, (ours["effect"] / limma["effect"])[strong].median()])
        limma, ours, ratio = np.transpose(scores)
        yield {
            "Samples": n,
            "limma": f"{np.median(limma):.0f}",
            "Default": f"{np.median(ours):.0f} ({ours.min():.0f} to {ours.max():.0f})",
            "Effect ratio": f"{np.median(ratio):.2f} ({ratio.min():.2f} to {ratio.max():.2f})",
            "Studies under 0.8": f"{(ratio < 0.8).sum()} of {runs}",
        }


def real_nulls(cohorts, runs):
    """The share of studies with any hit, by the default and by limma."""
    for name, (folder, subset) in cohorts.items():
        betas, row = cohort(folder, subset)[0], {"Cohort": name}
        for kind in KINDS:
            rng, found = np.random.default_rng(0), []
            for _ in range(runs):
                sheet = pd.DataFrame({"x": random_exposure(kind, betas.shape[1], rng)}, betas.columns)
                found.append([len(cytowas.ewas(betas, sheet, "~ x", **options).hits) > 0 for options in ({}, LIMMA)])
            row[kind] = "{:.3f} ({:.2f})".format(*np.mean(found, axis=0))
        yield row


def spiked(cohorts, runs):
    """Effects of 3 to 6 standard errors at 3% of CpGs. The three leading components explain a share of the exposure."""
    for name, share in product(cohorts, (0, 0.25, 0.5)):
        betas, scores = cohort(*cohorts[name])[0].dropna(), []
        n_cpgs, n = betas.shape
        leading = np.linalg.svd(betas.sub(betas.mean(axis=1), axis=0), full_matrices=False).Vh[:3]
        for seed in range(runs):
            rng = np.random.default_rng(seed)
            x = np.sqrt(share * n / 3) * rng.choice([-1, 1], 3) @ leading + np.sqrt(1 - share) * rng.standard_normal(n)
            affected = rng.permutation(n_cpgs) < 0.03 * n_cpgs
            effects = affected * rng.uniform(3, 6, n_cpgs) * rng.choice([-1, 1], n_cpgs) * betas.std(axis=1) / n**0.5
            values = (betas + np.outer(effects, (x - x.mean()) / x.std())).clip(0, 1)
            sheet = pd.DataFrame({"x": x}, betas.columns)
            scores.append([score(cytowas.ewas(values, sheet, "~ x", **each).results, affected) for each in ({}, LIMMA)])
        (false, power), (limma_false, limma_power) = np.mean(scores, axis=0)
        yield {
            "Cohort": name,
            "Explained": f"{share:.0%}",
            "FDP": false,
            "Power": power,
            "limma's FDP": limma_false,
            "limma's power": limma_power,
        }


def uneven_responses(cohorts, runs):
    """Effects of 3 to 6 standard errors in a random half of a real cohort, whose size varies between those cases."""
    for name, affected, variation in product(cohorts, (0.03, 0.3), (0.7, 1.2)):
        betas, scores = cohort(*cohorts[name])[0].dropna(), []
        n_cpgs, n = betas.shape
        for seed in range(runs):
            rng = np.random.default_rng(seed)
            case, changed = rng.permutation(n) % 2, rng.permutation(n_cpgs) < affected * n_cpgs
            effects = changed * rng.uniform(3, 6, n_cpgs) * rng.choice([-2, 2], n_cpgs) * betas.std(axis=1) / n**0.5
            values = (betas + np.outer(effects, case * rng.gamma(variation**-2, variation**2, n))).clip(0, 1)
            sheet = pd.DataFrame({"x": case}, betas.columns)
            ours, limma = (cytowas.ewas(values, sheet, "~ x", **each).results for each in ({}, LIMMA))
            kept = np.median((ours["effect"] / limma["effect"])[changed])
            scores.append([*score(ours, changed), score(limma, changed)[1], kept, kept < 0.8])
        columns = "FDP", "Power", "limma's power", "Effect ratio", "Share under 0.8"
        means = dict(zip(columns, np.mean(scores, axis=0), strict=True))
        yield {"Cohort": name, "Affected": f"{affected:.0%}", "CV": variation, **means}


def plates_of_cases(cohorts, runs):
    """No effects, but half of the cases are on an unrecorded plate, which moves CpGs in proportion to their SD."""
    for name, size in product(cohorts, (0.3, 1.0)):
        betas, found = cohort(*cohorts[name])[0].dropna(), []
        for seed in range(runs):
            rng = np.random.default_rng(seed)
            place = rng.permutation(betas.shape[1])
            values = betas + np.outer(rng.normal(0, size, len(betas)) * betas.std(axis=1), place % 4 == 1)
            study = values.clip(0, 1), pd.DataFrame({"x": place % 2}, betas.columns), "~ x"
            found.append([len(cytowas.ewas(*study, **each).hits) > 0 for each in ({}, LIMMA)])
        ours, limma = np.mean(found, axis=0)
        yield {"Cohort": name, "Plate's SD": size, "Studies with a hit": ours, "limma's": limma}


def blood_with_effects(seed, n, affected, t, variation=0.0, **confounding):
    """Simulated blood with effects of about ``t`` standard errors, whose size varies between cases by this CV."""
    study, rng = (
        cytowas.simulate_blood(n, n_cpgs=3000, affected=0, seed=seed, **confounding),
        np.random.default_rng(seed),
    )
    level, case = study.betas.mean(axis=1).to_numpy(), study.samples["case"].to_numpy()
    sizes = t(rng, len(level)) * 0.04 / n**0.5 * (rng.permutation(len(level)) < affected * len(level))
    # Large effects point away from the nearer bound, so that none is clipped.
    effects = sizes * np.where(sizes > 0.05, np.sign(0.5 - level), rng.choice([-1, 1], len(level)))
    dose = case * (rng.gamma(variation**-2, variation**2, n) if variation else 1.0)
    known = study.fractions.iloc[:, 1:].join(study.batch.rename("hidden") if confounding.get("batch_sd", 1) else [])
    betas = (study.betas + np.outer(effects, dose)).clip(0, 1)
    oracle = cytowas.ewas(betas, study.samples.join(known), " + ".join(["~ case", *known.columns]), **LIMMA)
    return cytowas.ewas(betas, study.samples, "~ case").results, oracle.results, effects


def dense_or_varying(runs):
    """Against limma given the true confounders, with cell composition and a hidden batch."""
    for affected, (size, t), variation in product((0.03, 0.3), {"4": 4, "12": 12}.items(), (0, 0.7, 1.2)):
        scores = []
        for seed in range(runs):
            ours, oracle, effects = blood_with_effects(
                seed, 100, affected, lambda rng, m, t=t: t * rng.uniform(0.5, 1.5, m), variation
            )
            kept = np.median((ours["effect"] / oracle["effect"])[effects != 0])
            scores.append([*score(ours, effects != 0), score(oracle, effects != 0)[1], kept])
        false, power, best, kept = np.mean(scores, axis=0)
        yield {
            "Affected": f"{affected:.0%}",
            "t": size,
            "CV": variation,
            "FDP": false,
            "Power": power,
            "Best power": best,
            "Effect ratio": kept,
        }


def intervals(runs):
    """Coverage of the true effects, which a fifth of the CpGs have, and width against the true confounders' model."""
    edges = [1, 3, 10, 25, 50]
    for n, (name, confounding) in product(
        (30, 100, 400), {"none": {"cell_shift": 0, "batch_sd": 0}, "both": {}}.items()
    ):
        tables = []
        for seed in range(runs):
            ours, oracle, effects = blood_with_effects(seed, n, 0.2, lambda rng, m: 50 ** rng.random(m), **confounding)
            covered = (ours["ci_low"] <= effects) & (effects <= ours["ci_high"])
            width = (ours["ci_high"] - ours["ci_low"]) / (oracle["ci_high"] - oracle["ci_low"])
            tables.append(pd.DataFrame({"covered": covered, "width": width, "t": np.abs(effects) * n**0.5 / 0.04}))
        table = pd.concat(tables).query("t > 0")
        coverage = 100 * table.groupby(pd.cut(table["t"], edges), observed=True)["covered"].mean()
        by_size = {f"t {each.left} to {each.right}": f"{value:.1f}" for each, value in coverage.items()}
        yield {"Samples": n, "Confounding": name, **by_size, "Width ratio": table["width"].median()}


if __name__ == "__main__":
    parts = {
        "effects": lambda runs: [real_effects(EFFECTS)],
        "subsets": lambda runs: [subsets(runs or 20)],
        "nulls": lambda runs: [real_nulls(NULLS, runs or 200)],
        "spiked": lambda runs: [spiked({name: NULLS[name] for name in ("Arthritis", "Head and neck")}, runs or 40)],
        "uneven": lambda runs: [
            each(cohorts, runs or 20)
            for cohorts in (UNEVEN_COHORTS, UNSEEN_UNEVEN_COHORTS)
            for each in (uneven_responses, plates_of_cases)
        ],
        "dense": lambda runs: [dense_or_varying(runs or 20)],
        "intervals": lambda runs: [intervals(runs or 20)],
        "unseen": lambda runs: [
            real_effects(UNSEEN_EFFECTS),
            real_nulls(UNSEEN_NULLS, runs or 100),
            spiked(UNSEEN_NULLS, runs or 40),
        ],
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", action="append", choices=parts, help="by default all")
    parser.add_argument("--runs", type=int, help="studies in each row")
    arguments = parser.parse_args()
    for part in arguments.part or parts:
        for table in parts[part](arguments.runs):
            print_table(table)
