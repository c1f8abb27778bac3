"""The quality report of preprocessed arrays."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from cytowas.errors import counted
from cytowas.preprocessing.combat.batch_check import BatchCheck
from cytowas.preprocessing.identity import SAME_PERSON
from cytowas.preprocessing.normalisers import STATEMENTS
from cytowas.preprocessing.pipeline import Preprocessed
from cytowas.preprocessing.quality import DIM, FEMALE_BELOW
from cytowas.report.page import SOFTWARE, Page, Plot, Section, Table
from cytowas.report.preprocessing.batch import batch_section
from cytowas.report.style import BLUE, GREY, INK, ORANGE

_MOST_ROWS = 30
_MANY = 300
_FLAGS = {"failed": "failed", "dim": "dim", "sex_mismatch": "sex", "identity_mismatch": "identity"}


def plot_intensities(ax: Axes, qc: pd.DataFrame) -> Axes:
    """Median unmethylated against methylated signal, with the line below which a sample is dim."""
    _samples(ax, qc["m_median"], qc["u_median"], qc["failed"] | qc["dim"])
    ax.axline((DIM, DIM), slope=-1, color=INK, linestyle="--", linewidth=0.8)
    ax.set(xlabel="Methylated, log₂ median", ylabel="Unmethylated, log₂ median")
    return ax


def plot_densities(ax: Axes, study: Preprocessed) -> Axes:
    """Each sample's distribution of beta values, the failed ones in orange."""
    curves, failed = study.densities, study.qc["failed"]
    for rows, colour in ((curves[~failed], BLUE), (curves[failed], ORANGE)):
        lines = [np.column_stack([curves.columns, row]) for row in rows.to_numpy()]
        opacity = float(np.clip(10 / max(len(rows), 1), 0.05, 0.8))
        ax.add_collection(LineCollection(lines, color=colour, linewidth=0.8, alpha=opacity, rasterized=len(rows) > 50))
    highest = (curves if failed.all() else curves[~failed]).to_numpy().max(initial=1)
    ax.set(xlim=(0, 1), ylim=(0, 1.1 * highest), xlabel="Beta value", ylabel="Density")
    return ax


def _plot_failures(ax: Axes, qc: pd.DataFrame, limit: float) -> None:
    _ranked(ax, 100 * qc["failed_share"], qc["failed"], 100 * limit)
    ax.set(xlabel="Samples, best first", ylabel="Probes not detected (%)")


def _plot_genotypes(ax: Axes, qc: pd.DataFrame) -> None:
    flagged = qc.get("identity_mismatch", qc["genotype_distance"] < SAME_PERSON)
    _ranked(ax, qc["genotype_distance"], flagged, SAME_PERSON)
    ax.set(xlabel="Samples", ylabel="Distance to nearest genotype")


def _plot_sex(ax: Axes, qc: pd.DataFrame) -> None:
    stated = qc.get("stated_sex", pd.Series("", qc.index)).fillna("")
    for sex, label, colour, marker in (
        ("F", "Stated F", ORANGE, "o"),
        ("M", "Stated M", BLUE, "s"),
        ("", "Not stated", GREY, "o"),
    ):
        if len(rows := qc[stated == sex]):
            ax.plot(
                rows["x_median"], rows["y_median"] - rows["x_median"], marker, color=colour, markersize=4, label=label
            )
    ax.axhline(FEMALE_BELOW, color=INK, linestyle="--", linewidth=0.8)
    ax.set(xlabel="X, log₂ median", ylabel="Y less X")
    ax.legend(fontsize=7, handletextpad=0.1, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)


def _ranked(ax: Axes, values: pd.Series, flagged: pd.Series, limit: float) -> None:
    _samples(ax, values.rank(method="first"), values, flagged)
    ax.axhline(limit, color=INK, linestyle="--", linewidth=0.8)
    ax.set_ylim(-0.03 * max(values.max(), limit), 1.1 * max(values.max(), limit, 0.01))
    ax.locator_params(axis="x", integer=True)


def _samples(ax: Axes, x: pd.Series, y: pd.Series, flagged: pd.Series) -> None:
    marked = flagged.eq(True).to_numpy(bool)
    for part, colour in ((~marked, BLUE), (marked, ORANGE)):
        ax.plot(x[part], y[part], "o", color=colour, markersize=4 if len(x) < _MANY else 2, rasterized=len(x) > _MANY)


def preprocess_page(study: Preprocessed, check: BatchCheck | None) -> Page:
    """The report of ``preprocess``."""
    qc, (n_cpgs, n_samples) = study.qc, study.matrix.shape
    flags = qc.filter(list(_FLAGS)).eq(True).rename(columns=_FLAGS)
    signal = (partial(plot_intensities, qc=qc), partial(_plot_failures, qc=qc, limit=study.filters.sample_failures))
    quality: list[str | Table | Plot] = [
        Plot(
            signal,
            "Raw brightness, and the share of probes that failed. Past the dashed lines, samples are flagged.",
            2.8,
        ),
        Plot((partial(plot_densities, study=study),), "Beta values after normalisation, before filters.", 2.6),
    ]
    if len(flagged := flags[flags.any(axis=1)]):
        shown = flagged.head(_MOST_ROWS)
        table = pd.DataFrame({"Flags": [", ".join(shown.columns[row]) for row in shown.to_numpy()]}, shown.index)
        table["Not detected (%)"] = 100 * qc["failed_share"]
        table["Kept"] = table.index.isin(study.matrix.samples)
        caption = f"{counted(len(flagged), 'flagged sample')}. qc.csv has every sample."
        quality.append(Table(table.rename_axis("Sample"), caption))
    facts = {
        "Samples kept": f"{n_samples:,} of {len(qc):,}",
        "Probes kept": f"{n_cpgs:,}",
        "Probes dropped": f"{len(study.dropped):,}",
        "Samples flagged": f"{len(flagged):,}",
    }
    batches = "Too few samples, plates or chips to test."
    sections = [
        Section("Signal", quality),
        _identity(study),
        batch_section(check) if check else Section("Batch effects", [batches]),
    ]
    return Page(
        "Array preprocessing",
        f"{study.array or 'Custom'} arrays, normalised by the method {study.normalise}."
        + (f" Positions are on {study.build}." if study.build else ""),
        facts,
        sections,
        [STATEMENTS[study.normalise], study.filters.statement, SOFTWARE],
    )


def _identity(study: Preprocessed) -> Section:
    qc = study.qc
    panels, captions = [], []
    parts: list[str | Table | Plot] = []
    if qc["predicted_sex"].notna().any():
        panels.append(partial(_plot_sex, qc=qc))
        captions.append(f"Sex, from {counted(len(study.layout.sex_probes[1]), 'Y probe')}: female below the line.")
    else:
        parts.append("Sex was not predicted: the manifest places no probes on both X and Y.")
    if "genotype" in qc:
        panels.append(partial(_plot_genotypes, qc=qc))
        captions.append(f"Genotypes at {len(study.snp_betas):,} rs probes: the same person below the line.")
        shared = qc["genotype"].dropna().loc[lambda numbers: numbers.duplicated(keep=False)]
        if len(shared):
            sets = shared.index.to_series().groupby(shared).agg(", ".join).head(_MOST_ROWS)
            parts.append(Table(sets.to_frame("Samples").rename_axis("Genotype"), "Samples that share a genotype."))
    else:
        parts.append("Genotypes were not compared: that takes two good samples, and 20 rs probes in the manifest.")
    return Section("Identity", [*([Plot(tuple(panels), " ".join(captions), 2.8)] if panels else []), *parts])
