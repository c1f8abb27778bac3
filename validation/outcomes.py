"""Are the p-values of logistic and Cox regression uniform far into their tails, with a rare outcome on real blood?

Each study draws 600 of the 729 people, and gives 30 of them a simulated event whose risk doubles with each SD of
their real age and has nothing to do with methylation. Studies of 300 CpGs are too small to reach 1e-5 quickly, so each
also tests the CpGs with the people shuffled among those of like age and sex. The table gives the share of p-values
under each level, as a multiple of that level.
"""

import argparse

import numpy as np
import pandas as pd
from common import print_table, read
from scipy import special

import cytowas

LEVELS = (0.05, 1e-3, 1e-4, 1e-5)
MODELS = {"Logistic": "event ~ methylation + age + gender", "Cox": "Surv(time, event) ~ methylation + age + gender"}
PEOPLE, EVENTS, SHUFFLES = 600, 30, 100


def null_study(betas, sheet, with_outliers, rng):
    sheet = sheet.sample(PEOPLE, random_state=rng).sort_values(["gender", "age"])
    due = rng.exponential(size=PEOPLE) / 2 ** ((sheet["age"] - sheet["age"].mean()) / sheet["age"].std())
    follow_up = rng.uniform(0.3, 1, PEOPLE)
    end = follow_up * np.sort(due / follow_up)[EVENTS - 1 : EVENTS + 1].mean()
    sheet = sheet.assign(time=np.minimum(due, end), event=(due <= end).astype(int))
    # Neighbours in this order have the same sex and almost the same age.
    tens = np.arange(PEOPLE).reshape(-1, 10)
    values = betas[sheet.index].to_numpy()
    values = np.vstack([values[:, rng.permuted(tens, axis=1).ravel()] for _ in range(SHUFFLES)])
    if with_outliers:
        at = rng.integers(PEOPLE, size=(len(values), 2))
        np.put_along_axis(values, at, np.where(values.mean(axis=1, keepdims=True) < 0.5, 0.95, 0.05), axis=1)
    return pd.DataFrame(values, [f"cg{i:08d}" for i in range(len(values))], sheet.index), sheet


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=60)
    studies = parser.parse_args().studies
    betas, sheet = read("cohorts/blood-729/betas.csv.gz"), read("cohorts/blood-729/samples.csv")
    rows, rng = [], np.random.default_rng(16)
    for data, with_outliers in (("As measured", False), ("Two far outliers a CpG", True)):
        p_values = {(name, test): [] for name in MODELS for test in ("default", "Wald")}
        for _ in range(studies):
            study = null_study(betas, sheet, with_outliers, rng)
            for name, model in MODELS.items():
                results = cytowas.ewas(*study, model, correct="none").results
                p_values[name, "default"].append(results["p"])
                p_values[name, "Wald"].append(2 * special.ndtr(-results["t"].abs()))
        for (name, test), p in p_values.items():
            shares = {f"{level:g}": float(np.mean(np.concatenate(p) < level) / level) for level in LEVELS}
            rows.append({"Blood": data, "Model": name, "Test": test, **shares})
    print(f"{studies * SHUFFLES * len(betas):,} tests in each row.\n")
    print_table(rows)
