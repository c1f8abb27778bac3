"""The peak memory of every command, for each input format, at the least --memory that the command accepts.

Each run starts with too little, and is repeated with what its refusal asks for. Refused runs must keep to their limit
too. The exit status is 1 if any run does not.
"""

import argparse
import os
import re
import shutil
import sys
import tempfile
import zipfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
from arrays import FAILED, link_arrays, write_manifest
from processes import RefusedError, measure, read_sites, write_reads, write_study

import cytowas
from cytowas.io.matrices.store import read_store

FIRST_LIMIT = 460
DATA = Path(os.environ.get("CYTOWAS_VALIDATION_DATA", ""), "arrays").absolute()
STUDY = "--samples samples.csv --model ~case+age+sex"
ON_A_MATRIX = {
    "convert": "convert {} out.zarr",
    "deconvolve": "deconvolve {} -o out",
    "ewas": f"ewas {{}} {STUDY} -o out",
    "compare": f"compare {{}} {STUDY} --correct none,auto --rounds 3 -o out",
    "plan": "plan plan.toml -o out",
    "power": f"power {{}} {STUDY} --difference 0.02 -o out",
    "combat": "combat {} --samples samples.csv --batch plate -o out",
    "panel build": "panel build {} --samples samples.csv --cell-type case --select anova --size 100 -o out",
    "panel evaluate": "panel evaluate blood6-450k --betas {} --truth truth.csv -o out",
}
OTHERS = {
    **{f"convert to {end}": f"convert betas.zarr out{end}" for end in (".csv.gz", ".parquet", ".h5ad", ".rds")},
    "demo": "demo -o out",
    "meta": "meta a/results.csv b/results.csv c/results.csv -o out",
    "enrich": "enrich a/results.csv --annotation probes.csv --top 500 -o out",
    "lookup": "lookup a/results.csv b/results.csv -o out",
    "reproduce kaushal": "reproduce kaushal --quick -o out",
    "reproduce koestler": "reproduce koestler --quick -o out",
    "preprocess": "preprocess many --manifest manifest.csv -o out",
}
PLAN = """betas = "{}"
samples = "samples.csv"
exposures = ["case", "age"]
models.adjusted.model = "~ exposure + sex"
"""
# Excel is slow to write and to read, so it has a part of the rows.
EXCEL_ROWS = 10_000


def write_excel(frame, path):
    def row(label, cells):
        return f'<row><c t="inlineStr"><is><t>{label}</t></is></c>{"".join(cells)}</row>'

    header = row("cpg", (f'<c t="inlineStr"><is><t>{name}</t></is></c>' for name in frame))
    rows = (row(cpg, (f"<c><v>{v:.5f}</v></c>" for v in values)) for cpg, *values in frame.itertuples())
    link = '<Relationships><Relationship Id="s" Type="{}" Target="{}"/></Relationships>'.format
    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    sheets = f'<workbook xmlns:r="{kind}"><sheets><sheet name="A" r:id="s"/></sheets></workbook>'
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book:
        book.writestr("_rels/.rels", link(f"{kind}/officeDocument", "xl/workbook.xml"))
        book.writestr("xl/workbook.xml", sheets)
        book.writestr("xl/_rels/workbook.xml.rels", link(f"{kind}/worksheet", "worksheets/a.xml"))
        book.writestr("xl/worksheets/a.xml", f"<worksheet><sheetData>{header}{''.join(rows)}</sheetData></worksheet>")


def write_turned(frame, path):
    with Path(path).open("w") as file:
        file.write(f"sample,{','.join(frame.index)}\n")
        for name, values in frame.items():
            file.write(f"{name},{','.join(map(str, values.round(5).tolist()))}\n")


def write_folder(frame, path):
    Path(path).mkdir()
    for seed, (name, values) in enumerate(frame.items()):
        write_reads(Path(path, f"{name}.cov"), values.to_numpy(), seed)


def converted(_, path):
    cytowas.convert("betas.zarr", path)


# Each format's path and writer. The Parquet file is pandas' own, with one large row group.
FORMATS = {
    "store": ("betas.zarr", None),
    "text": ("betas.csv", converted),
    "text, samples in rows": ("turned.csv", write_turned),
    "Parquet": ("betas.parquet", lambda frame, path: frame.to_parquet(path)),
    "h5ad": ("betas.h5ad", converted),
    "R": ("betas.rds", converted),
    "Excel": ("betas.xlsx", lambda frame, path: write_excel(frame.head(EXCEL_ROWS), path)),
    "sequencing": ("reads", write_folder),
}


def write_shared_inputs(n_cpgs, n_samples):
    write_study(Path("betas.zarr"), n_cpgs, n_samples)
    matrix = read_store("betas.zarr")
    cytowas.deconvolve("betas.zarr").fractions.to_csv("truth.csv")
    genes = pd.read_parquet(Path(cytowas.__file__).parent / "summaries/enrichment/data/genes.parquet")
    read_sites(n_cpgs).assign(probe_id=matrix.cpgs, gene=np.resize(genes["symbol"], n_cpgs)).to_csv(
        "probes.csv", index=False
    )


def prepare(words):
    """Write what a command without a matrix reads."""
    for name, sex in zip("abc", (None, "sex == 'F'", "sex == 'M'"), strict=True):
        if f"{name}/results.csv" in words and not Path(name).exists():
            cytowas.ewas("betas.zarr", "samples.csv", "~ case", subset=sex, correct="none").save(name, report=False)
    if "manifest.csv" in words and not Path("many").exists():
        write_manifest(DATA, Path("manifest.csv"))
        link_arrays([path for path in DATA.glob("hm450-saliva/*.gz") if FAILED not in path.name], Path("many"), 24)


def at_the_least_memory(words, threads):
    """The table's cell, and whether every run kept to its limit."""
    limit, kept = FIRST_LIMIT, True
    while True:
        for path in Path().glob("out*"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        try:
            peak = measure(*words, "--threads", threads, "--memory", f"{limit}M").mebibytes
        except RefusedError as refusal:
            messages, cost = refusal.args
            kept &= cost.mebibytes <= limit
            if not (asked := re.search(r"--memory ([\d.]+)([MG])", messages)):
                return f"failed: {messages.splitlines()[-1]}", False
            limit = round(float(asked[1]) * (1024 if asked[2] == "G" else 1))
            continue
        note = "" if kept else " (over before a refusal)"
        return f"{peak:,.0f} of {limit:,}{' (over)' * (peak > limit)}{note}", kept and peak <= limit


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--size", type=int, nargs=2, default=(100_000, 300), metavar=("CPGS", "SAMPLES"))
    parser.add_argument("--formats", nargs="*", choices=FORMATS, default=FORMATS)
    parser.add_argument("--commands", nargs="*", choices=ON_A_MATRIX | OTHERS, default=ON_A_MATRIX | OTHERS)
    options, results = parser.parse_args(), []
    if "CYTOWAS_VALIDATION_DATA" not in os.environ:
        del OTHERS["preprocess"]

    def cell(words):
        text, kept = at_the_least_memory(words, options.threads)
        results.append(kept)
        return text

    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_shared_inputs(*options.size)
        commands = [name for name in ON_A_MATRIX if name in options.commands]
        print(f"| Peak of the limit (MiB) | {' | '.join(commands)} |\n|{'---|' * (len(commands) + 1)}")
        for name in options.formats:
            path, write = FORMATS[name]
            if write:
                write(read_store("betas.zarr").to_frame(), path)
            Path("plan.toml").write_text(PLAN.format(path))
            source = f"{path} --annotation probes.csv" if name == "sequencing" else path
            # A command that takes no annotation cannot name sequenced CpGs.
            usable = {c: name != "sequencing" or c in ("convert", "deconvolve", "ewas", "compare") for c in commands}
            cells = [cell(ON_A_MATRIX[c].format(source).split()) if usable[c] else "" for c in commands]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
        print("\n| Command | Peak of the limit (MiB) |\n|---|---|")
        for name in (name for name in OTHERS if name in options.commands):
            prepare(words := OTHERS[name].split())
            print(f"| {name} | {cell(words)} |", flush=True)
    sys.exit(not all(results))
