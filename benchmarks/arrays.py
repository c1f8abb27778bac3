"""Time IDAT preprocessing beside mepylome, and ComBat beside R's sva.

The arrays are links to seven real 450K pairs, so CYTOWAS_VALIDATION_DATA must name the validation data. The largest
run needs 6 GB of temporary disk. PEER_PYTHON names a Python that has mepylome; without it that line is left out.
ComBat needs Debian's r-bioc-sva. Neither side downloads anything.
"""

import gzip
import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import best_time, print_header, print_row, run_r, thread_option
from processes import measure

import cytowas
from cytowas.matrix.scales import beta_to_m

N_FEW, N_MANY, N_STUDY, N_PEER = 7, 105, 1000, 20
FAILED = "GSM1865172"
METHODS = {
    "noob, with every check": [],
    "`--detection poobah`": ["--detection", "poobah"],
    "`--normalise funnorm`": ["--normalise", "funnorm"],
    "`--normalise noob-bmiq`": ["--normalise", "noob-bmiq"],
}
MEPYLOME = """
import sys, time
from pathlib import Path
from mepylome import Manifest, MethylData, RawData
folder, n = Path(sys.argv[1]), int(sys.argv[2])
manifest = Manifest(raw_path=folder / "manifest.csv", proc_path=folder / "processed.csv")
times = []
for green in sorted(folder.glob("many/*_Grn.idat"))[:n]:
    start = time.process_time()
    betas = MethylData(RawData(str(green)[:-9], manifest=manifest), prep="noob").betas
    times.append(time.process_time() - start)
print(sorted(times)[n // 2], time.process_time())
"""


def write_manifest(data, path):
    """The validation data's probe table, in Illumina's layout."""
    probes = pd.read_csv(data / "manifests/hm450_probes.csv.gz", dtype=str)
    controls = pd.read_csv(data / "manifests/hm450_controls.csv")
    names = {"probe_id": "IlmnID", "address_a": "AddressA_ID", "address_b": "AddressB_ID", "color": "Color_Channel"}
    names |= {"type": "Infinium_Design_Type", "chr": "CHR", "pos": "MAPINFO"}
    table = probes[list(names)].rename(columns=names).assign(Name=probes["probe_id"], CHR=probes["chr"].str[3:])
    path.write_text(f"[Assay],,,,,,,\n{table.to_csv(index=False)}[Controls],,,,,,,\n")
    controls.reindex(columns=[*controls.columns, *range(4)]).to_csv(path, mode="a", header=False, index=False)


def link_arrays(files, folder, n):
    """A folder of n pairs, which repeat those among the files."""
    folder.mkdir()
    greens = sorted(path for path in files if "_Grn" in path.name)
    for sample in range(n):
        green = greens[sample % len(greens)]
        for channel in ("Grn", "Red"):
            link = folder / f"{5723646000 + sample // 12}_R{sample % 12:02}C01_{channel}{''.join(green.suffixes)}"
            link.symlink_to(green.with_name(green.name.replace("Grn", channel)))
    return folder


def peer_cost(peer, folder, n):
    """mepylome's CPU seconds for a sample, and for its whole process."""
    command = [peer, "-c", MEPYLOME, folder, str(n)]
    return map(float, subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()[-2:])


def preprocessing(threads):
    data = Path(os.environ["CYTOWAS_VALIDATION_DATA"], "arrays").absolute()
    packed = [path for path in (data / "hm450-saliva").glob("*.idat.gz") if FAILED not in path.name]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        write_manifest(data, folder / "manifest.csv")
        for path in packed:
            (folder / path.stem).write_bytes(gzip.decompress(path.read_bytes()))
        unpacked = [folder / path.stem for path in packed]
        few, many = (link_arrays(unpacked, folder / name, n) for name, n in (("few", N_FEW), ("many", N_MANY)))
        run = partial(measure, "preprocess", "--manifest", folder / "manifest.csv", "--threads", threads)
        run = partial(run, "-o", folder / "out")

        print("| 450K, IDATs to stored betas | Each further sample (CPU s) | Peak (MiB) |\n|---|---|---|")
        for label, options in METHODS.items():
            small, large = (run(arrays, "--no-report", *options) for arrays in (few, many))
            each = (large.cpu_seconds - small.cpu_seconds) / (N_MANY - N_FEW)
            print(f"| {label} | {each:.3f} | {large.mebibytes:.0f} |", flush=True)
        one = run(link_arrays(unpacked, folder / "one", 1), "--no-report")
        print(f"\nA whole process for one sample: {one.cpu_seconds:.1f} CPU s")
        study = run(link_arrays(packed, folder / "study", N_STUDY), "--normalise", "funnorm")
        print(
            f"{N_STUDY:,} gzipped pairs, funnorm and report: {study.cpu_seconds:.0f} CPU s, {study.mebibytes:.0f} MiB"
        )
        if peer := os.environ.get("PEER_PYTHON"):
            # The first run prepares its manifest, which is not counted.
            (each, _), (_, whole) = peer_cost(peer, folder, N_PEER), peer_cost(peer, folder, 1)
            print(f"mepylome's noob, in memory: {each:.3f} CPU s a sample, and {whole:.1f} for a whole process\n")


def batch_correction(threads):
    study, rng = cytowas.simulate_blood(300, n_cpgs=100_000), np.random.default_rng(0)
    plate = np.arange(300) % 6
    values = beta_to_m(study.betas.to_numpy()) + rng.normal(0, 0.1, (100_000, 6))[:, plate]
    frame, sheet = pd.DataFrame(values, study.betas.index, study.betas.columns), study.samples.assign(plate=plate)
    run = partial(cytowas.combat, frame, sheet, batch="plate", model="~ case + age", values="m", threads=threads)
    ours, corrected = best_time(lambda: run().corrected, 3)
    code = "suppressMessages(ComBat(Y, factor(plate), cbind(1, X)))"
    theirs, expected = run_r(
        code, libraries=["sva"], threads=threads, repeats=1, Y=values, plate=plate, X=sheet[["case", "age"]]
    )
    print_header()
    print_row("ComBat, 100,000 × 300, 6 batches", ours, theirs, abs(corrected.to_numpy().T.ravel() - expected).max())


if __name__ == "__main__":
    threads = thread_option(__doc__)
    preprocessing(threads)
    batch_correction(threads)
