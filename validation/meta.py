"""How often the checks of meta stop honest cohorts, and how often they stop faulty ones, on real methylation.

Each study is divided into cohorts at random, and one cohort is changed. Every cohort is analysed by least squares
with no correction, which leaves the noise of different CpGs as correlated as it can be.
"""

import numpy as np
import pandas as pd
from common import print_table, read
from scipy import stats

from cytowas import InputError
from cytowas.summaries.meta.checks import check_cohorts
from cytowas.summaries.meta.cohorts import line_up
from cytowas.summaries.statistics import SummaryStatistics

DIVISIONS = 100


def studies():
    """Each study's name, betas (CpGs × samples), exposure, and number of cohorts."""
    betas, samples = read("cohorts/blood-729/betas.csv.gz"), read("cohorts/blood-729/samples.csv")
    yield "Blood, age", betas, samples["age"], 4
    betas, samples = read("cohorts/arthritis-100/betas.csv.gz"), read("cohorts/arthritis-100/samples.csv")
    yield "Blood, arthritis", betas, samples["case"], 3
    betas, samples = read("regions/sex-chrX/betas.csv.gz"), read("regions/sex-chrX/samples.csv")
    yield "Blood chrX, sex", betas, samples["gender"] == "M", 2


def regress(values, exposure, cpgs):
    x, y, n = exposure - exposure.mean(), values - values.mean(axis=1, keepdims=True), len(exposure)
    effect = y @ x / (x @ x)
    se = np.sqrt(((y - np.outer(effect, x)) ** 2).sum(axis=1) / (n - 2) / (x @ x))
    return pd.DataFrame({"effect": effect, "se": se, "p": 2 * stats.t.sf(abs(effect / se), n - 2), "n": n}, cpgs)


def changes(rng):
    """What is done to the first cohort's values and exposure. The first four are honest."""
    return {
        "Unchanged": lambda y, x: (y, x),
        "Null": lambda y, x: (y, rng.permutation(x)),
        "Half the effect": lambda y, x: (y, np.where(rng.random(len(x)) < 0.5, x, rng.permutation(x))),
        "All null": lambda y, x: (y, x),
        "Percent": lambda y, x: (100 * y, x),
        "M-values": lambda y, x: (np.log2(y / (1 - y)), x),
        "Days for weeks": lambda y, x: (y, 7 * x),
        "Reversed": lambda y, x: (y, -x),
    }


def stopped(values, exposure, cpgs, n_cohorts, change, rng):
    order = np.lexsort((rng.random(len(exposure)), exposure))
    parts = [(values[:, order[i::n_cohorts]], exposure[order[i::n_cohorts]]) for i in range(n_cohorts)]
    tables = (regress(*part, cpgs) for part in (change(*parts[0]), *parts[1:]))
    try:
        check_cohorts(line_up({str(i): SummaryStatistics("", table) for i, table in enumerate(tables)}), ())
    except InputError:
        return True
    return False


def rows():
    rng = np.random.default_rng(2)
    for name, betas, exposure, n_cohorts in studies():
        exposure = exposure.dropna().astype(float)
        values, row = betas[exposure.index].clip(0.001, 0.999).to_numpy(), {"Study": name, "Cohorts": n_cohorts}
        for label, change in changes(rng).items():
            draw = rng.permutation if label == "All null" else np.asarray
            stops = [stopped(values, draw(exposure), betas.index, n_cohorts, change, rng) for _ in range(DIVISIONS)]
            row[label] = f"{np.mean(stops):.0%}"
        yield row


if __name__ == "__main__":
    print_table(rows())
