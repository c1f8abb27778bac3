"""Time the published corrections on simulated blood, beside R's sva and the matrix products that each needs.

Needs Debian's r-bioc-sva. Of the original programs only sva is packaged, so the others' times are those
recorded on another machine, scaled by sva's time here. Every run has five factors and includes the final tests.
"""

import argparse
from functools import partial

import numpy as np
from harness import best_time, run_r
from threadpoolctl import threadpool_limits

import cytowas

MODEL = "~ case + age"
SVA = "sva(Y, X, X[, -2], n.sv = 5)$sv"
TWO_STEP = 'sva(Y, X, X[, -2], n.sv = 5, method = "two-step")$sv'
# Single-thread seconds of the original programs at 20,000 × 200.
RECORDED = {
    "sva": 4.6,
    "sva-two-step": 3.6,
    "smartsva": 1.2,
    "reffree-ewas": 36.0,
    "reffree-cellmix": 23.0,
    "refactor": 8.7,
    "ruv": 2.0,
}
SETTINGS = {"ruv": {"ruv": 4}, "reffree-cellmix": {"iterations": 10}}


def inputs(n_cpgs, n_samples, threads):
    study = cytowas.simulate_blood(n_samples, n_cpgs=n_cpgs)
    design = np.column_stack([np.ones(n_samples), study.samples[["case", "age"]]])
    ours = partial(cytowas.ewas, study.betas, study.samples, MODEL, p_values="limma", threads=threads)
    return study, ours, partial(run_r, libraries=["sva"], threads=threads, repeats=1, Y=study.betas, X=design)


def print_row(task, ours, theirs=None, floor=None):
    peer = ["", ""] if theirs is None else [f"{theirs:.3g}", f"{theirs / ours:.3g}×"]
    print(f"| {task} | {ours:.3g} | {' | '.join(peer)} | {'' if floor is None else f'{floor:.2g}'} |", flush=True)


def fixed_factors(threads):
    study, ewas, r = inputs(20_000, 200, threads)
    values = np.ascontiguousarray(study.betas)
    with threadpool_limits(threads):
        gram = best_time(lambda: values.T @ values)[0]
        thin = best_time(lambda: values @ values[:8].T)[0]
    measured = {"sva": r(SVA)[0], "sva-two-step": r(TWO_STEP)[0]}
    for name, recorded in RECORDED.items():
        ours, result = best_time(partial(ewas, correct=name, factors=5, settings=SETTINGS.get(name)), 3)
        rounds = result.counts.get("iterations", 5)
        # The Gram matrices and the thin products without which the method has no answer.
        grams, thins = {
            "reffree-ewas": (51, 3),
            "reffree-cellmix": (1, 2 * rounds + 1),
            "refactor": (1, 3),
            "ruv": (1, 1),
            "sva-two-step": (1 + result.covariates.shape[1] / 2, 2),
        }.get(name, (1 + rounds, 1 + rounds))
        theirs = measured.get(name, recorded * measured["sva"] / RECORDED["sva"])
        print_row(f"`{name}`, 20,000 × 200", ours, theirs, grams * gram + thins * thin)
    print_row("`ewasher`, 20,000 × 200", best_time(partial(ewas, correct="ewasher"), 1)[0])
    print_row("`reffree-cellmix` choosing K, 20,000 × 200", best_time(partial(ewas, correct="reffree-cellmix"), 1)[0])


def counted_sva(threads, with_r):
    _, ewas, r = inputs(100_000, 300, threads)
    theirs = r('sva(Y, X, X[, -2], numSVmethod = "be")$n.sv')[0] if with_r else None
    print_row("`sva` with its permutation count, 100,000 × 300", best_time(partial(ewas, correct="sva"), 1)[0], theirs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--full", action="store_true", help="also run R's sva at 100,000 × 300, which takes minutes")
    options = parser.parse_args()
    print("| Task | cytowas (s) | R (s) | Ratio | Matrix products (s) |\n|---|---|---|---|---|")
    fixed_factors(options.threads)
    counted_sva(options.threads, options.full)
