"""Error rates and power of the region scan, on real chromosomes and on a simulated study.

    python validation/regions.py [nulls] [spiked] [recovery] [simulated] [unseen] [--correct none] [--studies 200]

The scan was designed on brain chr22. "unseen" uses data that played no part in that.
"""

import argparse
from functools import cache, partial

import numpy as np
import pandas as pd
from common import print_table, read, validation_data
from scipy import signal, special

import cytowas
from cytowas.association.regions.table import significant


@cache
def chromosome(name):
    """Betas in genome order, the sample sheet and the positions."""
    betas, positions = read(f"regions/{name}/betas.csv.gz"), read(f"regions/{name}/positions.csv.gz")
    positions = positions.sort_values(["chr", "pos"]).rename_axis("cpg")
    return betas.loc[positions.index], read(f"regions/{name}/samples.csv").loc[betas.columns], positions


def m_values(betas):
    return special.logit(betas.clip(0.001, 0.999)) / np.log(2)


def regions(matrix, sheet, positions, model, method="scan", **options):
    options = {"correct": ARGUMENTS.correct, "annotation": positions.reset_index(), "threads": 1, **options}
    return cytowas.ewas(matrix, sheet, model, region_method=method, **options).regions


def exposure(kind, sheet, rng):
    """A random exposure. "skewed" is log-normal, plus 2 for males where sex is known."""
    if kind == "skewed":
        return rng.lognormal(size=len(sheet)) + 2 * (sheet["sex"] == sheet["sex"].max() if "sex" in sheet else 0)
    return rng.permutation(len(sheet)) % 2.0


def null_rates(name, study, n_studies):
    """The percentage of studies with any call. ``study(rng)`` returns a table of regions."""
    tables = [study(np.random.default_rng([1, number])) for number in range(n_studies)]
    called = {rule: 100 * np.mean([(t[rule] < 0.05).any() for t in tables]) for rule in ("fdr", "p_familywise")}
    return {
        "Null studies": name,
        "n": n_studies,
        "Any call, FDR %": called["fdr"],
        "Family-wise %": called["p_familywise"],
    }


def random_exposures(name, values, sheet, positions, model, **options):
    def study(kind, rng):
        return regions(values, sheet.assign(x=exposure(kind, sheet, rng)), positions, model, **options)

    return [null_rates(f"{name}, {kind}", partial(study, kind), ARGUMENTS.studies) for kind in KINDS]


def overlaps(calls, spans):
    """Calls × spans: whether they share a base."""
    a, b = calls[["chr", "start", "end"]].to_numpy(), spans[["chr", "start", "end"]].to_numpy()
    return (a[:, None, 0] == b[:, 0]) & (a[:, None, 1] <= b[:, 2]) & (a[:, None, 2] >= b[:, 1])


def accuracy(name, studies):
    """Power and false calls over pairs of a table of regions and the true spans."""
    row = {"Spiked studies": name}
    for rule, label in (("fdr", "FDR"), ("p_familywise", "Family-wise")):
        hits = [overlaps(table[table[rule] < 0.05], truth) for table, truth in studies]
        row[f"{label}: power %"] = 100 * np.concatenate([hit.any(axis=0) for hit in hits]).mean()
        true = np.concatenate([hit.any(axis=1) for hit in hits])
        row[f"{label}: false %"] = 100 * (~true).sum() / max(len(true), 1)
    return row


def spans_of(positions, runs):
    return positions.groupby(runs).agg(chr=("chr", "first"), start=("pos", "min"), end=("pos", "max"))


def nulls():
    betas, sheet, positions = chromosome("brain-chr22")
    print_table(random_exposures("Brain chr22", betas, sheet, positions, "~ x + sex", scale="m"), 1)


def spiked():
    betas, sheet, positions = chromosome("brain-chr22")
    exposures = read("expected/regions/benchmark_exposures.csv.gz")
    spikes, rows = read("expected/regions/benchmark_spikes.csv.gz"), []
    for scenario in ("spiked30", "spiked3"):
        studies = {"scan": [], "dmrff": []}
        for name, runs in spikes[spikes.index.str.startswith(f"{scenario}_")].groupby("study"):
            runs, x, values = runs.set_index("cpg"), exposures.loc[name, betas.columns], m_values(betas)
            values.loc[runs.index] += np.outer(runs["shift"], x)
            for method, options in (("scan", {}), ("dmrff", {"correct": "none", "p_values": "limma"})):
                table = regions(values, sheet.assign(x=x), positions, "~ x + sex", method, **ON_M, **options)
                studies[method].append((table, spans_of(positions.loc[runs.index], runs["run"])))
        rows += [accuracy(f"Brain, {scenario[6:]} runs, {method}", found) for method, found in studies.items()]
    print_table(rows, 1)


def recovery():
    rows = []
    for name, model, options in (
        ("sex-chrX", "~ gender + age", {}),
        ("tissue-chr17-18", "~ tissue", {"group": "donor"}),
    ):
        theirs = significant(regions(*chromosome(name), model, "dmrff", correct="none", p_values="limma"))
        theirs, ours = theirs[theirs["n_cpgs"] > 1], significant(regions(*chromosome(name), model, **options))
        rows.append(
            {
                "Real effect": f"{name}, {model}" + ", by donor" * bool(options),
                "dmrff's regions of 2+ CpGs": len(theirs),
                "Recovered %": 100 * overlaps(ours, theirs).any(axis=0).mean(),
                "Scan, FDR": len(ours),
                "Scan, family-wise": (ours["p_familywise"] < 0.05).sum(),
            }
        )
    print_table(rows, 1)


def spike(values, x, positions, rng, n_runs=30):
    """Shift all CpGs of 500-base windows that hold four or more by 2.5 standard errors. Returns the windows too."""
    sites = pd.factorize(positions["chr"])[0] * 10**9 + positions["pos"].to_numpy()
    stops, runs, values = np.searchsorted(sites, sites + 500, "right"), np.full(len(sites), np.nan), values.copy()
    firsts = []
    for first in rng.permutation(np.flatnonzero(stops - np.arange(len(sites)) >= 4)):
        if len(firsts) < n_runs and (abs(sites[firsts] - sites[first]) > 10_000).all():
            firsts.append(first)
            runs[rows := slice(first, stops[first])] = first
            se = values.iloc[rows].std(axis=1) / (np.std(x) * np.sqrt(len(x)))
            values.iloc[rows] += rng.choice([-2.5, 2.5]) * np.outer(se, x)
    return values, spans_of(positions, runs)


def spiked_at_random(name, study, model, n_studies):
    """``study(rng)`` returns M-values, a sheet with the exposure ``x``, and positions."""
    found = {"scan": [], "dmrff": []}
    for number in range(n_studies):
        values, sheet, positions = study(rng := np.random.default_rng([2, number]))
        values, truth = spike(values, sheet["x"].to_numpy(float), positions, rng)
        for method, tables in found.items():
            tables.append((regions(values, sheet, positions, model, method, **ON_M), truth))
    return [accuracy(f"{name}, {method}", tables) for method, tables in found.items()]


def simulate(kind, rng, n=500, n_cpgs=4000):
    """M-values at chr22's positions, with correlated neighbours, outliers, and a hidden batch tied to the exposure."""
    positions, names = chromosome("brain-chr22")[2].iloc[:n_cpgs], [f"s{i}" for i in range(n)]
    sheet = pd.DataFrame(index=names)
    x = exposure(kind, sheet, rng) * 1.0
    batch = (x - x.mean()) / x.std() * 0.4 + rng.normal(size=n) > 0
    cluster = np.cumsum(np.append(0, np.diff(positions["pos"]) > 500))
    shared = rng.uniform(0, 0.8, cluster[-1] + 1)[cluster, None]
    smooth = signal.lfilter([0.6], [1, -0.8], rng.normal(size=(n_cpgs, n)), axis=0)
    noise = np.sqrt(shared) * smooth + np.sqrt(1 - shared) * rng.normal(size=(n_cpgs, n))
    noise += 8 * (rng.random((cluster[-1] + 1, n)) < 0.001)[cluster]
    noise += np.outer(rng.normal(0, 0.5, cluster[-1] + 1)[cluster] + rng.normal(0, 0.3, n_cpgs), batch)
    values = rng.normal(0, 2, (n_cpgs, 1)) + 0.3 * rng.lognormal(0, 0.4, (n_cpgs, 1)) * noise
    return pd.DataFrame(values, positions.index, names), sheet.assign(x=x, batch=batch), positions


def simulated():
    model = "~ x + batch" if ARGUMENTS.correct == "none" else "~ x"
    rows = [
        null_rates(
            f"Simulated 500, {kind}", lambda rng, k=kind: regions(*simulate(k, rng), model, **ON_M), ARGUMENTS.studies
        )
        for kind in KINDS
    ]
    print_table(rows, 1)
    print_table(spiked_at_random("Simulated 500", lambda rng: simulate("balanced", rng), model, 20), 1)


def unseen():
    betas, sheet, positions = chromosome("tissue-chr17-18")
    positions = positions[positions["chr"] == "chr18"]
    rows = random_exposures("Fat and brainstem chr18", betas.loc[positions.index], sheet, positions, "~ x + tissue")
    betas, sheet = read("sorted/brain/betas.csv.gz"), read("sorted/brain/samples.csv").query("cell_type == 'NeuN_pos'")
    manifest = pd.read_csv(validation_data() / "arrays/manifests/hm450_probes.csv.gz", index_col=0, low_memory=False)
    positions = manifest[["chr", "pos"]].reindex(betas.index).rename_axis("cpg")
    rows += random_exposures("Sorted neurons", betas[sheet.index], sheet, positions, "~ x + sex")
    betas, sheet, positions = chromosome("sex-chrX")
    sheet = sheet.rename(columns={"gender": "sex"})
    rows += random_exposures("Blood chrX", betas, sheet, positions, "~ x + sex")

    def blood(rng):
        return m_values(betas), sheet.assign(x=exposure("balanced", sheet, rng)), positions

    print_table(rows, 1)
    print_table(spiked_at_random("Blood chrX", blood, "~ x + sex", 20), 1)


KINDS = ("balanced", "skewed")
ON_M = {"values": "m", "scale": "m"}
PARTS = {part.__name__: part for part in (nulls, spiked, recovery, simulated, unseen)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--correct", default="auto")
    parser.add_argument("--studies", type=int, default=200)
    ARGUMENTS = parser.parse_args()
    validation_data()
    for part in ARGUMENTS.parts:
        PARTS[part]()
