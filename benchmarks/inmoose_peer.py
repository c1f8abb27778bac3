"""Time the linear model and ComBat beside inmoose, their Python port. PEER_PYTHON names a Python that has it."""

import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from harness import best_time, print_header, print_row, thread_option

import cytowas

PEER = """
import sys, time, numpy as np, patsy
from inmoose.limma import eBayes, lmFit
from inmoose.pycombat import pycombat_norm
given = dict(np.load("inputs.npz"))
tasks = {
    "limma": lambda: np.asarray(eBayes(lmFit(given["betas"], patsy.dmatrix("case", given))).t)[:, 1],
    "combat": lambda: np.asarray(pycombat_norm(given["betas"], given["plate"])),
}
start = time.perf_counter()
answer = tasks[sys.argv[1]]()
np.savez("answer.npz", seconds=time.perf_counter() - start, answer=answer)
"""

if __name__ == "__main__":
    threads = thread_option(__doc__)
    study = cytowas.simulate_blood(300, n_cpgs=100_000)
    sheet = study.samples.assign(plate=np.arange(300) % 6)
    inputs, options = (study.betas, sheet), {"threads": threads}
    ewas = partial(cytowas.ewas, *inputs, "~ case", correct="none", p_values="limma", **options)
    ours = {
        "limma": lambda: ewas().results["t"],
        "combat": lambda: cytowas.combat(*inputs, batch="plate", scale="beta", **options).corrected,
    }
    print_header("inmoose")
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "inputs.npz"), betas=study.betas, case=sheet["case"], plate=sheet["plate"])
        for task, run in ours.items():
            environment = os.environ | {"OPENBLAS_NUM_THREADS": str(threads)}
            subprocess.run([os.environ["PEER_PYTHON"], "-c", PEER, task], cwd=folder, env=environment, check=True)
            (seconds, answer), theirs = best_time(run, 3), dict(np.load(Path(folder, "answer.npz")))
            difference = np.abs(answer.to_numpy() - theirs["answer"]).max()
            print_row(f"{task}, 100,000 × 300", seconds, float(theirs["seconds"]), difference)
