"""The tables of docs/deconvolution.md: real mixtures, simulated ones across laboratories, and unknown cells."""

from itertools import pairwise, permutations

import numpy as np
import pandas as pd
from common import coverage, print_table, read, validation_data
from panels import mixtures, read_sorted, split, uniform_fractions

import cytowas

TYPES = ["CD4T", "CD8T", "Bcell", "NK", "Mono", "Gran"]
SYNONYMS = {"CD4": "CD4T", "CD8": "CD8T", "B": "Bcell", "MO": "Mono", "GR": "Gran", "Neu": "Gran", "Neutro": "Gran"}
ADULT = [
    "epidish/centBloodSub",
    "epidish/centDHSbloodDMC",
    "ewastools/Reinius",
    "ewastools/Salas",
    "houseman500-27k/houseman_500",
    "idol-salas2018/idol_450klegacy_350",
    "idol-salas2018/idol_epic_450",
    "idol300-koestler2016/reinius_means_7types",
    "idol300-koestler2016/reinius_noob_bmiq_6types",
    "minfi600/minfi_600",
]
CORD = ["ewastools/Bakulski", "ewastools/Gervin", "ewastools/Lin", "ewastools/deGoede"]
METHODS = ["auto", "rpc", "nnls", "houseman"]
SPLITS = 4


def errors(sources, failed, rng):
    """RMSE in percentage points, and the intervals' coverage, for each ordered pair that shares 100 CpGs."""
    truth = read("cohorts/koestler-fractions/truth.csv")[TYPES]
    truth = truth.div(truth.sum(axis=1), axis=0)
    for panel, other in permutations(sources, 2):
        shared = panel.index.intersection(other.index)
        if len(shared) >= 100:
            betas = (other.loc[shared] @ truth.T + rng.normal(0, 0.02, (len(shared), len(truth)))).clip(0, 1)
            betas = betas.mask(rng.random(betas.shape) < failed, rng.random(betas.shape))
            fits = {name: cytowas.deconvolve(betas, panel=panel.loc[shared], method=name) for name in METHODS}
            rmse = {name: 100 * (((fit.fractions - truth) ** 2).mean() ** 0.5).mean() for name, fit in fits.items()}
            yield rmse | {f"{name} covers": coverage(fits[name].intervals, truth) for name in ("auto", "houseman")}


def across_laboratories():
    def load(names):
        return [read(f"panels/{name}.csv.gz") for name in names]

    adult = load(ADULT) + [cytowas.load_panel(name).means for name in ("blood6-450k", "blood6-epic")]
    for label, tables in (("Adult blood", adult), ("Cord blood", load(CORD))):
        for failed in (0.0, 0.01):
            sources = [table.rename(columns=SYNONYMS)[TYPES] for table in tables]
            pairs = pd.DataFrame(errors(sources, failed, np.random.default_rng(0)))
            yield {"Sources": label, "Pairs": len(pairs), "Failed probes": f"{failed:.0%}", **pairs.mean()}


def read_mixtures():
    """Houseman's twelve and their truth, which has all T cells together; his sorted samples and their sheet."""
    mixed, purified = (read(f"cohorts/houseman-mixtures/{name}_betas.csv.gz") for name in ("mixtures", "sorted"))
    truth, sheet = (read(f"cohorts/houseman-mixtures/{name}.csv") for name in ("mixtures_truth", "sorted_samples"))
    sheet = sheet[sheet["cell_type"].isin(TYPES)]
    return mixed, truth, purified[sheet.index], sheet


def real_mixtures():
    mixed, truth, purified, sheet = read_mixtures()
    built = cytowas.build_panel(purified, sheet)
    # Each ingredient's own profile, by regressing the mixtures on their true fractions. It is no fair panel.
    used = truth.loc[:, truth.any()]
    ingredients = pd.DataFrame(np.linalg.lstsq(used, mixed.T)[0].T, mixed.index, used.columns).clip(0, 1)
    means = purified.T.groupby(sheet["cell_type"]).mean().T
    for label, panel in (("Sorted cells' means", means), ("Built", built), ("Their own ingredients", ingredients)):
        row = {"Panel": label}
        for method in METHODS:
            intervals = cytowas.deconvolve(mixed, panel=panel, method=method).intervals
            joined = intervals.replace({"CD4T": "T", "CD8T": "T"}).groupby(["sample", "cell_type"])
            found = joined[["fraction", "lower", "upper"]].sum().reindex(truth.stack().index, fill_value=0.0)
            row[method] = 100 * np.sqrt(np.square(found["fraction"].unstack() - truth).mean()).mean()
            row.setdefault("auto covers", coverage(found, truth))
        yield row
    reported = built.cross_validation.query("method == 'auto'")[["rmse", "rmse_other_lab"]].mean()
    print("The build reported", (100 * reported).round(2).to_dict())
    print((100 * cytowas.deconvolve(ingredients, panel=means).fractions).round(), end="\n\n")


def with_share(truth, name, rng):
    """The fractions, with 10 to 45% of the type ``name``."""
    share, others = rng.uniform(0.1, 0.45, len(truth)), truth.drop(columns=name, errors="ignore")
    return others.mul((1 - share) / others.sum(axis=1), axis=0).assign(**{name: share})


def left_out(rng):
    """For each case and type: the diagnostics, with the ``true`` share of the type that the panel lacks."""
    mixed, truth, purified, sheet = read_mixtures()
    for name, true in truth.loc[:, truth.any()].items():
        kept = sheet[~sheet["cell_type"].str.endswith(name)]
        found = cytowas.deconvolve(mixed, panel=cytowas.build_panel(purified[kept.index], kept, folds=0)).diagnostics
        yield "Real mixtures, built without it", name, found[true > 0], true
        yield "Nothing: real mixtures of other types", name, found[true == 0], true

    tables = {name: cytowas.load_panel(name).means for name in ("blood6-450k", "blood6-epic")}
    cases = [("Embedded blood panels", table, table) for table in tables.values()]
    cord = [read(f"panels/{name}.csv.gz").rename(columns=SYNONYMS)[TYPES] for name in CORD]
    cases += [("Cord blood, across laboratories", panel, other) for panel, other in pairwise(cord)]
    for case, panel, other in cases:
        shared = other.loc[panel.index.intersection(other.index)]
        for name in panel:
            truth = with_share(uniform_fractions(panel.columns, 20, rng), name, rng)
            betas = (shared @ truth.T + rng.normal(0, 0.02, (len(shared), len(truth)))).clip(0, 1)
            yield case, name, cytowas.deconvolve(betas, panel=panel.drop(columns=name)).diagnostics, truth[name]

    everything = read("sorted/multitissue/samples.csv")
    for data in ("blood", "multitissue") * SPLITS:
        betas, sheet = read_sorted(data)
        building, testing = split(sheet, 0.52, None, rng)
        types, others = sorted(set(sheet["cell_type"])), ["adipocytes", "glia", "hepatocytes", "ips_cells"]
        if data == "multitissue":
            testing = pd.concat([testing, everything[everything["cell_type"].isin(others)]])
        whole = cytowas.build_panel(betas[building.index], building, folds=0)
        for name in types + others * (data == "multitissue"):
            kept = building[building["cell_type"] != name]
            truth = with_share(uniform_fractions(types, 20, rng), name, rng)
            panel = cytowas.build_panel(betas[kept.index], kept, folds=0)
            found = cytowas.deconvolve(mixtures(betas, testing, truth, 0.01, False, rng), panel=panel)
            case = f"Built without it, {data}" if name in types else "Four other tissues, multitissue panel"
            yield case, name, found.diagnostics, truth[name]
        betas = mixtures(betas, testing, uniform_fractions(types, 60, rng), 0.01, False, rng)
        yield f"Nothing: {data}", "none", cytowas.deconvolve(betas, panel=whole).diagnostics, 0.0


def unknown_cells():
    rows = [
        found.assign(case=case, type=name, true=true) for case, name, found, true in left_out(np.random.default_rng(7))
    ]
    table = pd.concat(rows).assign(error=lambda t: 100 * (t["unexplained"] - t["true"]))
    for case, group in table.groupby("case", sort=False):
        by_type = group.groupby("type")["error"].mean()
        yield {
            "Left out of": case,
            "Mean error": group["error"].mean(),
            "Mean absolute error": group["error"].abs().mean(),
            "By type": ", ".join(f"{name} {error:+.0f}" for name, error in by_type.items()),
        }


def real_tissue():
    arrays = validation_data() / "arrays"
    files = {"manifest": arrays / "manifests/hm450_probes.csv.gz", "controls": arrays / "manifests/hm450_controls.csv"}
    saliva = cytowas.preprocess(arrays / "hm450-saliva", **files).betas
    epithelial = 1 - cytowas.deconvolve(saliva, panel=read("panels/epidish/centEpiFibIC.csv.gz")).fractions["IC"]
    print("Saliva, not immune by EpiDISH's panel:", (100 * epithelial).round().tolist())
    print("Saliva, unexplained:", (100 * cytowas.deconvolve(saliva).diagnostics["unexplained"]).round().tolist())
    cases = {name: (read(f"cohorts/{name}/betas.csv.gz"), "auto") for name in ("blood-reinius-6", "blood-10")}
    for name, panel in (
        ("arthritis-50", "panels/epidish/centDHSbloodDMC.csv.gz"),
        ("arthritis-100", "cohorts/arthritis-100/reference.csv.gz"),
    ):
        cases[name] = read(f"cohorts/{name}/betas.csv.gz"), read(panel)
    cancer = read("cohorts/houseman-mixtures/hnscc_blood_betas.csv.gz")
    cases |= {"hnscc": (cancer, read("panels/houseman500-27k/houseman_500.csv.gz")), "saliva": (saliva, "auto")}
    for name, (betas, panel) in cases.items():
        found = cytowas.deconvolve(betas, panel=panel).diagnostics
        share = 100 * found["unexplained"]
        yield {"Data": name, "Samples": len(found), "Flagged": found["poor_fit"].sum(), "Median": share.median()}


if __name__ == "__main__":
    for table in (real_mixtures, across_laboratories, unknown_cells, real_tissue):
        print_table(table())
