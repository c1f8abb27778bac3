"""Time the robust fit and the mixed model beside R, and with many covariates, on simulated data.

Needs Debian's r-bioc-limma and r-cran-lme4.
"""

from functools import partial

import numpy as np
from harness import best_time, print_header, print_row, run_r, thread_option

import cytowas

ROBUST = "eBayes(suppressWarnings(lmFit(Y, X, method = 'robust')))$t[, 2]"
LME4 = """person <- factor(G); control <- lmerControl(calc.derivs = FALSE)
apply(Y, 1, function(y) coef(summary(suppressMessages(lmer(y ~ X - 1 + (1 | person), control = control))))[2, 3])"""
LOOPED_CPGS = 200

if __name__ == "__main__":
    threads = thread_option(__doc__)
    study = cytowas.simulate_blood(200, n_cpgs=20_000, n_people=80)
    sheet = study.samples
    design = np.column_stack([np.ones(len(sheet)), sheet["case"], sheet["age"], sheet["sex"] == "M"])
    peer = partial(run_r, libraries=["limma", "lme4"], threads=threads, repeats=1, X=design)
    gaps = np.random.default_rng(0).random(study.betas.shape) < 0.01
    print_header()
    for label, betas in (("", study.betas), (", 1% missing", study.betas.mask(gaps))):
        run = partial(cytowas.ewas, betas, sheet, "~ case + age + sex", threads=threads)
        plain = partial(run, correct="none", p_values="limma")

        ours, result = best_time(partial(plain, robust=True), 3)
        theirs, t = peer(ROBUST, Y=betas)
        print_row(f"Robust fit, 20,000 × 200{label}", ours, theirs, abs(result.results["t"] - t).max())

        ours, result = best_time(partial(plain, group="person"), 3)
        theirs, t = peer(LME4, Y=betas[-LOOPED_CPGS:], G=sheet["person"].factorize()[0])
        difference = abs(result.results["t"][-LOOPED_CPGS:] - t).max()
        print_row(f"Mixed model, 20,000 × 200{label}", ours, theirs * len(betas) / LOOPED_CPGS, difference)
        print_row(f"Default `ewas` with `--group`{label}", best_time(partial(run, group="person"), 1)[0])

    print("\n| 10,000 × 720 | Without chips (s) | With 60 chips (s) | Ratio |\n|---|---|---|---|")
    study = cytowas.simulate_blood(720, n_cpgs=10_000, n_people=360)
    sheet = study.samples.assign(chip=[f"chip {i % 60}" for i in np.random.default_rng(0).permutation(720)])
    for correct in ("none", "auto"):
        for label, options in (("--robust", {"robust": True}), ("--group", {"group": "person"})):
            run = partial(cytowas.ewas, study.betas, sheet, correct=correct, threads=threads, **options)
            few, many = (best_time(partial(run, f"~ case + age + sex{more}"), 1)[0] for more in ("", " + chip"))
            print(f"| `{label} --correct {correct}` | {few:.3g} | {many:.3g} | {many / few:.2f} |", flush=True)
