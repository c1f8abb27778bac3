"""The quality report of preprocessed arrays: the samples that need a decision, and then the plots behind them."""

from collections.abc import Callable
from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from cytowas.errors import counted, listing
from cytowas.preprocessing.combat.batch_check import BatchCheck
from cytowas.preprocessing.layout import FEWEST_BEADS
from cytowas.preprocessing.normalisation.normalisers import STATEMENTS
from cytowas.preprocessing.pipeline import Preprocessed
from cytowas.preprocessing.quality import decisions
from cytowas.preprocessing.quality.contamination import FEWEST_SNPS
from cytowas.preprocessing.quality.controls import THRESHOLDS
from cytowas.preprocessing.quality.genotypes import SAME_PERSON
from cytowas.report.page import SOFTWARE, Page, Plot, Section, Table
from cytowas.report.preprocessing import array_plots as plots
from cytowas.report.preprocessing.batch import batch_section

_MOST_DECISIONS, _MOST_GENOTYPES = 200, 30
_Parts = list[str | Table | Plot]


def preprocess_page(study: Preprocessed, check: BatchCheck | None) -> Page:
    """The report of ``preprocess``."""
    qc, (n_cpgs, n_samples) = study.qc, study.matrix.shape
    facts = {
        "Samples kept": f"{n_samples:,} of {len(qc):,}",
        "Unusable": f"{(qc['status'] == 'unusable').sum():,}",
        "To check": f"{(qc['status'] == 'check').sum():,}",
        "Probes kept": f"{n_cpgs:,}",
        "Probes dropped": f"{len(study.dropped):,}",
    }
    sections = [
        _decisions(study),
        _signal(study),
        _preparation(qc),
        _identity(study),
        _normalisation(study),
        batch_section(check) if check else Section("Batch effects", ["Too few samples, plates or chips to test."]),
    ]
    return Page(
        "Array preprocessing",
        f"{study.array or 'Custom'} arrays, normalised by the method {study.normalise}."
        + (f" Positions are on {study.build}." if study.build else ""),
        facts,
        sections,
        [STATEMENTS[study.normalise], *study.filters.statements, SOFTWARE],
    )


def _decisions(study: Preprocessed) -> Section:
    heading, qc = "Samples that need a decision", study.qc
    flagged = qc[qc["status"] != "pass"].sort_values("failed", ascending=False, kind="stable")
    if flagged.empty:
        return Section(heading, ["None: no check singles out a sample."])
    shown = flagged.head(_MOST_DECISIONS)
    kept = shown.index.isin(study.matrix.samples)
    table = pd.DataFrame({"Status": shown["status"].str.capitalize(), "Kept": kept, "Reason": shown["reason"]})
    first = f", of which these are the first {len(shown)}" if len(shown) < len(flagged) else ""
    caption = (
        f"{counted(len(flagged), 'flagged sample')}{first}. To leave a kept one out, delete its row from the sample "
        "sheet. qc.csv has every measure of every sample."
    )
    return Section(heading, [Table(table.rename_axis("Sample"), caption)])


def _percent(qc: pd.DataFrame, column: str, label: str, *limits: float) -> Callable[[Axes], None]:
    percents = tuple(100 * limit for limit in limits)
    return partial(
        plots.plot_ranked, values=100 * qc[column], status=qc["status"], label=f"{label} (%)", limits=percents
    )


def _signal(study: Preprocessed) -> Section:
    qc, (column, limit) = study.qc, decisions.detection_rule(study.filters.sample_failures)
    doubtful = [decisions.DOUBTFUL_SHARE] * (study.filters.sample_failures is None)
    panels = [partial(plots.plot_intensities, qc=qc), _percent(qc, column, "Probes undetected", limit, *doubtful)]
    if qc["low_bead_share"].notna().any():
        limits = decisions.UNUSABLE_SHARE, decisions.DOUBTFUL_SHARE
        panels.append(_percent(qc, "low_bead_share", f"Probes under {FEWEST_BEADS} beads", *limits))
    caption = (
        "Left: raw brightness, which minfi calls dim below the line. Right: a sample is unusable above a dashed line, "
        "and worth a look above a dotted one."
    )
    return Section("Signal", [Plot(tuple(panels), caption, 2.8)])  # type: ignore[arg-type]


def _preparation(qc: pd.DataFrame) -> Section:
    parts: _Parts = []
    panels, captions = [], []
    if qc["unconverted"].notna().any():
        limits = decisions.UNUSABLE_UNCONVERTED, decisions.DOUBTFUL_UNCONVERTED
        panels.append(_percent(qc, "unconverted", "Unconverted", *limits))
        captions.append("Cytosines that bisulfite left unconverted, by the controls: unusable above the dashed line.")
    else:
        parts.append("Bisulfite conversion was not checked: that takes the array's conversion controls, with signal.")
    if qc["contamination"].notna().any():
        panels.append(_percent(qc, "contamination", "Another person's DNA", decisions.CONTAMINATED))
        captions.append("Contamination, by the SNP probes: flagged from the line up, if it is also significant.")
    else:
        parts.append(f"Contamination was not checked: that takes {FEWEST_SNPS} rs probes with signal.")
    if panels:
        parts.append(Plot(tuple(panels), " ".join(captions), 2.6))
    if metrics := [name for name, limit in THRESHOLDS.items() if limit and qc[name].notna().any()]:
        caption = (
            "Illumina's control metrics. Those of staining, extension, hybridisation and target removal test the "
            "array's processing, and flag a sample. The others fall as a sound array dims, and flag none."
        )
        panel = partial(plots.plot_controls, qc=qc, metrics=metrics)
        parts.append(Plot((panel,), caption, 0.9 + 0.18 * len(metrics)))
    return Section("Conversion, contamination and controls", parts)


def _identity(study: Preprocessed) -> Section:
    qc = study.qc
    panels, captions = [], []
    parts: _Parts = []
    if qc["predicted_sex"].notna().any():
        panels.append(partial(plots.plot_sex, qc=qc))
        n_probes = listing(f"{len(kind.layout.sex_probes[1]):,}" for kind in study.kinds)
        captions.append(f"Sex, from {n_probes} probes on Y: women are near 0, and men near 1.")
    else:
        parts.append("Sex was not predicted: that takes signal, and a manifest that places probes on both X and Y.")
    if "genotype" in qc and qc["genotype_distance"].notna().any():
        panels.append(partial(plots.plot_genotypes, qc=qc, limit=SAME_PERSON))
        captions.append(f"Genotypes at {len(study.snp_betas):,} rs probes: the same person below the line.")
        shared = qc["genotype"].dropna().loc[lambda numbers: numbers.duplicated(keep=False)]
        if len(shared):
            sets = shared.index.to_series().groupby(shared).agg(lambda names: listing(names, 12)).head(_MOST_GENOTYPES)
            parts.append(Table(sets.to_frame("Samples").rename_axis("Genotype"), "Samples that share a genotype."))
    else:
        parts.append(f"Genotypes were not compared: that takes two usable samples, and {FEWEST_SNPS} rs probes.")
    return Section("Identity", [*([Plot(tuple(panels), " ".join(captions), 2.8)] if panels else []), *parts])


def _normalisation(study: Preprocessed) -> Section:
    panels = [partial(plots.plot_densities, curves=study.densities, status=study.qc["status"])]
    caption = "Beta values after normalisation, before filters."
    for label, fit in study.funnorm.items():
        if fit.errors is not None and len(fit.errors) > 1 and fit.errors[0] > 0:
            panels.append(partial(plots.plot_cross_validation, errors=fit.errors, title=label))  # type: ignore[arg-type]
    if len(panels) > 1:
        caption += " Right: how well the control probes' components predict a left-out sample's quantiles."
    return Section("Normalisation", [Plot(tuple(panels), caption, 2.6)])
