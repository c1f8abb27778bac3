"""Time logistic, Cox and Huber regression with sandwich errors beside R's loops, on simulated data.

Needs Debian's r-cran-survival, r-cran-mass and r-cran-sandwich.
"""

from functools import partial

import numpy as np
from harness import best_time, print_header, print_row, run_r, thread_option

import cytowas

COVARIATES = " + ".join(["age", *(f"c{i}" for i in range(9))])
LOOP = """d <- setNames(as.data.frame(X), c("case", "time", "event", "age", paste0("c", 0:8)))
apply(Y, 1, function(x) {{ d$x <- x; {} }})"""
TASKS = {
    "Logistic": ("case ~ methylation", {}, f"coef(summary(glm(case ~ x + {COVARIATES}, binomial, d)))[2, 3]"),
    "Cox": (
        "Surv(time, event) ~ methylation",
        {},
        f"coef(summary(coxph(Surv(time, event) ~ x + {COVARIATES}, d)))[1, 4]",
    ),
    "Huber with HC0": (
        "~ case",
        {"robust": True, "p_values": "sandwich"},
        f"fit <- rlm(x ~ case + {COVARIATES}, d, maxit = 200); coef(fit)[2] / sqrt(vcovHC(fit, 'HC0')[2, 2])",
    ),
}
SAMPLES, LOOPED_CPGS = 729, 200

if __name__ == "__main__":
    threads, rng = thread_option(__doc__), np.random.default_rng(0)
    study = cytowas.simulate_blood(SAMPLES, n_cpgs=50_000)
    sheet = study.samples[["case"]].assign(
        time=rng.exponential(10, SAMPLES).round(1),
        event=(rng.random(SAMPLES) < 0.4) * 1,
        age=study.samples["age"],
        **{f"c{i}": rng.normal(size=SAMPLES) for i in range(9)},
    )
    sheet["case"] = rng.permutation(sheet["case"])
    peer = partial(run_r, libraries=["survival", "MASS", "sandwich"], threads=1, repeats=1, X=sheet)
    print_header()
    for name, (model, options, fit) in TASKS.items():
        run = partial(cytowas.ewas, study.betas, sheet, f"{model} + {COVARIATES}", threads=threads, **options)
        ours, result = best_time(partial(run, correct="none"), 1)
        theirs, z = peer(LOOP.format(fit), Y=study.betas[-LOOPED_CPGS:])
        # R's loop would be split among the same cores.
        theirs *= len(study.betas) / LOOPED_CPGS / threads
        print_row(f"{name}, 50,000 × 729", ours, theirs, abs(result.results["t"][-LOOPED_CPGS:] - z).max())
