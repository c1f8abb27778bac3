"""Replication of published smoking CpGs in real blood: with the real exposure, and with random ones."""

import numpy as np
import pandas as pd
from common import print_table, read, validation_data

import cytowas

NULLS = 100
TESTS = ["hits_p", "nominal_p", "same_sign_p"]


def rows():
    betas, samples = read("cohorts/arthritis-100/betas.csv.gz"), read("cohorts/arthritis-100/samples.csv")
    published = pd.read_csv(validation_data() / "published-results/smoking_current_joehanes2016.csv.gz", index_col=0)
    published, rng = published[published.index.isin(betas.index)], np.random.default_rng(0)
    smoker = (samples["smoking"] == "current").astype(int)

    def replication(exposure, correct):
        study = cytowas.ewas(betas, samples.assign(x=exposure), "~ x + case + age + sex", correct=correct)
        return cytowas.lookup(study, published).replication.iloc[0]

    for correct in ("auto", "none"):
        real = replication(smoker, correct)
        nulls = pd.DataFrame([replication(rng.permutation(smoker), correct)[TESTS] for _ in range(NULLS)])
        yield {
            "Correction": correct,
            "Smoking: same sign": f"{real['same_sign']:.0f} of {real['signed']:.0f}",
            **{f"Smoking: {test}": f"{real[test]:.1g}" for test in TESTS},
            **{f"Nulls with {test} < 0.05": f"{(nulls[test] < 0.05).mean():.0%}" for test in TESTS},
        }


if __name__ == "__main__":
    print_table(rows())
