"""Writes stores and a panel folder from simulated values, with the fractions that the panel gives.

Run it with each release that changes a format, and keep the earlier archives.
"""

import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd

import cytowas

archive = Path(__file__).absolute().with_name(f"released-{cytowas.__version__}")
rng = np.random.default_rng(0)
cpgs, samples = [f"cg{i:08}" for i in range(60)], [f"S{i}" for i in range(18)]
sheet = pd.DataFrame(
    {
        "sample": samples,
        "cell_type": np.repeat(["A", "B", "C"], 6),
        "plate": ["p1", "p2"] * 9,
        "age": rng.normal(50, 9, 18).round(1),
    }
)
probes = pd.DataFrame({"probe_id": cpgs, "chr": "chr2", "pos": 50 * np.arange(1, 61), "gene": ["G1;G2", None] * 30})
means = np.repeat(rng.choice([0.1, 0.5, 0.9], (60, 3)), 6, axis=1)
betas = pd.DataFrame(means + rng.normal(0, 0.02, means.shape), cpgs, samples).round(3)

with tempfile.TemporaryDirectory() as folder, chdir(folder):
    cytowas.convert(
        betas.mask(betas == 0.5), "m.zarr", scale="m", samples=sheet, annotation=probes.assign(build="hg19")
    )
    cytowas.combat(betas, sheet, batch="plate", scale="beta").save("combat", report=False)
    Path("combat/betas.zarr").rename("combat.zarr")
    Path("reads").mkdir()
    for name in samples[:2]:
        counts = probes[["chr", "pos"]].assign(end=probes["pos"], share=0, m=rng.poisson(4, 60), u=rng.poisson(4, 60))
        counts.to_csv(f"reads/{name}.cov", sep="\t", header=False, index=False)
    cytowas.convert("reads", "reads.zarr", annotation=probes)
    cytowas.build_panel(betas, sheet).save("panel", report=False)
    for scratch in ("combat", "reads"):
        shutil.rmtree(scratch)

    betas.to_csv("betas.csv")
    (mixed := betas.iloc[:, [0, 6, 12]] @ np.array([[0.2, 0.6], [0.3, 0.1], [0.5, 0.3]])).to_csv("mixed.csv")
    cytowas.deconvolve(mixed, panel="panel").fractions.to_csv("mixed.fractions.csv")
    shutil.make_archive(str(archive), "zip")
