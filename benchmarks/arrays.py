"""Time IDAT preprocessing beside mepylome, and ComBat beside R's sva.

The arrays are copies of one real 450K green file with a simulated red one, so CYTOWAS_VALIDATION_DATA must name
the validation data. PEER_PYTHON names a Python that has mepylome; without it that column is empty.
ComBat needs Debian's r-bioc-sva. Neither side downloads anything.
"""

import gzip
import os
import struct
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import best_time, print_header, print_row, run_r, thread_option

import cytowas
from cytowas.io.arrays.idat import read_idat
from cytowas.matrix.scales import beta_to_m

N_SAMPLES, N_PEER = 200, 20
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
print(sorted(times)[n // 2])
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
    return probes, controls


def write_arrays(data, folder):
    probes, controls = write_manifest(data, folder / "manifest.csv")
    source = data / "hm450-full-green/5723646052_R02C02_Grn.idat.gz"
    (addresses, green, *_), contents = read_idat(source), bytearray(gzip.decompress(source.read_bytes()))
    (folder / "Grn").write_bytes(contents)

    def at(listed):
        return np.isin(addresses, np.asarray(listed, float))

    in_green, in_red = (at(probes.loc[probes["color"] == c, ["address_a", "address_b"]]) for c in ("Grn", "Red"))
    bright_controls, second = (
        controls["type"].isin(["NORM_A", "NORM_T"]),
        at(probes["address_a"][probes["type"] == "II"]),
    )
    rng, red = np.random.default_rng(0), green.astype(float)
    red[in_red], red[in_green] = rng.choice(green[in_green], in_red.sum()), rng.choice(green[in_red], in_green.sum())
    red[second] = np.maximum(12_000 - red[second], 500) * rng.lognormal(0, 0.3, second.sum())
    red[at(controls["address"][bright_controls])] = 6000
    fields = dict(struct.iter_unpack("<Hq", contents[16 : 16 + 10 * contents[12]]))
    contents[fields[104] : fields[104] + green.nbytes] = red.clip(0, 65_535).astype("<u2").tobytes()
    (folder / "Red").write_bytes(contents)
    for name, n in (("one", 1), ("many", N_SAMPLES)):
        (folder / name).mkdir()
        for sample in range(n):
            for channel in ("Grn", "Red"):
                os.link(
                    folder / channel, folder / name / f"{5723646000 + sample // 12}_R{sample % 12:02}C01_{channel}.idat"
                )


def measure(*command):
    """The CPU seconds, peak MiB and output of a process."""
    # A child's peak starts at its parent's, so a small process stands between.
    between = "import os, sys; use = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0); "
    between += "print(use[2].ru_utime + use[2].ru_stime, use[2].ru_maxrss / 1024); sys.exit(use[1] != 0)"
    done = subprocess.run(
        [sys.executable, "-c", between, *map(str, command)], check=True, capture_output=True, text=True
    )
    *output, cpu, peak = done.stdout.split()
    return float(cpu), float(peak), output


def preprocessing(threads):
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        write_arrays(Path(os.environ["CYTOWAS_VALIDATION_DATA"], "arrays"), folder)
        command = [sys.executable, "-m", "cytowas", "preprocess", "--manifest", folder / "manifest.csv"]
        command += ["--threads", threads, "-o", folder / "out"]
        one, many = (measure(*command, folder / name, "--no-report") for name in ("one", "many"))
        reported = measure(*command, folder / "many")
        theirs = ["", ""]
        if peer := os.environ.get("PEER_PYTHON"):
            # The first run prepares its manifest, which is not counted.
            each = float(measure(peer, "-c", MEPYLOME, folder, N_PEER)[2][-1])
            theirs = [f"{each:.3g}", f"{measure(peer, '-c', MEPYLOME, folder, 1)[0]:.3g}"]
    print("| 450K, IDATs to noob betas | cytowas, stored (CPU s) | mepylome, in memory (CPU s) | cytowas peak (MiB) |")
    print("|---|---|---|---|")
    print(f"| Each further sample | {(many[0] - one[0]) / (N_SAMPLES - 1):.3g} | {theirs[0]} | |")
    print(f"| A whole process for one sample | {one[0]:.3g} | {theirs[1]} | {one[1]:.0f} |")
    print(f"| {N_SAMPLES} samples | {many[0]:.3g} | | {many[1]:.0f} |")
    print(f"| {N_SAMPLES} samples, with the report | {reported[0]:.3g} | | {reported[1]:.0f} |\n", flush=True)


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
