"""Share of p-values below 0.05 in simulated null studies with unbalanced repeated measures."""

from itertools import product

import numpy as np
from common import print_table

import cytowas

STUDIES = 3


def level(n_samples, n_people, icc, exposure, correct):
    """``auto`` has cell composition and a batch to find; ``none`` is given them, so that the null holds."""
    shares = []
    for seed in range(STUDIES):
        study = cytowas.simulate_blood(n_samples, n_cpgs=4000, affected=0, n_people=n_people, icc=icc, seed=seed)
        known = study.fractions.iloc[:, 1:].join(study.batch)
        model = " + ".join([f"~ {exposure}", *(known.columns if correct == "none" else [])])
        result = cytowas.ewas(study.betas, study.samples.join(known), model, group="person", correct=correct)
        shares.append((result.results["p"] < 0.05).mean())
    return np.mean(shares)


def rows():
    for (n_samples, n_people), icc in product(((100, 40), (240, 100)), (0.0, 0.1, 0.3, 0.6, 0.9)):
        levels = {
            f"{kind}, `{correct}`": level(n_samples, n_people, icc, exposure, correct)
            for (kind, exposure), correct in product((("Between", "case"), ("Within", "visit")), ("none", "auto"))
        }
        yield {"Samples (people)": f"{n_samples} ({n_people})", "ICC": str(icc), **levels}


if __name__ == "__main__":
    print_table(rows(), digits=3)
