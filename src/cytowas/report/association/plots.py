"""Plots of an association study."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cytowas.association.analysis import FDR, Analysis, Association
from cytowas.design.model_matrix import Design
from cytowas.numerics import Flags, Floats
from cytowas.report.association.manhattan import name_hits
from cytowas.report.association.qq import plot_p_values
from cytowas.report.labels import BELOW_NAMES
from cytowas.report.style import BLUE, GREY, INK, points, strength, wrapped


def labelled(analysis: Analysis) -> dict[str, Association]:
    """The study without and with its correction; only one of them if it added nothing."""
    if analysis.adjusted is analysis.unadjusted:
        return {"The model as given": analysis.adjusted}
    return {"Without correction": analysis.unadjusted, "With correction": analysis.adjusted}


def headline(design: Design) -> str:
    """The title of a study's report and figures."""
    return f"Epigenome-wide association with {design.tested_in_words}"


def effect_unit(design: Design) -> str:
    """What an effect is the change over."""
    if design.n_tested > 1:
        return f"across {design.tested_in_words}"
    between_groups = np.isin(design.exposure, (0, 1)).all() or _contrasts_levels(design)
    return f"for {design.tested_in_words}" if between_groups else f"per unit of {design.tested_in_words}"


def effect_meaning(design: Design, scale: str = "methylation") -> str:
    """What an effect is, on the named scale of methylation."""
    if (outcome := design.outcome) is None:
        return f"change in {scale} {effect_unit(design)}"
    measure = {"linear": "change in", "Cox": "log hazard ratio of"}.get(outcome.kind, "log odds ratio of")
    return f"{measure} {outcome.values.name} per unit of {scale}"


def _contrasts_levels(design: Design) -> bool:
    if design.variable is None or not isinstance(design.variable.dtype, pd.CategoricalDtype):
        return False
    return bool(design.columns.iloc[:, -1].groupby(design.variable, observed=True).nunique().max() == 1)


def plot_qq(ax: Axes, studies: Mapping[str, Association]) -> Axes:
    """Observed against expected p-values of each study."""
    return plot_p_values(ax, {name: study.table["p"].to_numpy() for name, study in studies.items()})


def plot_volcano(ax: Axes, study: Association) -> Axes:
    """Effects on the beta scale against p-values, with the hits in colour and the strongest named."""
    table = study.table
    x, y, hits = table["delta_beta"].to_numpy(), strength(table["p"]), (table["fdr"] < FDR).to_numpy()
    hits_over_rest(ax, x, y, hits)
    ax.set_ylim(0, float(np.nanmax(y, initial=1)) / (BELOW_NAMES if hits.any() else 0.95))
    ax.locator_params(axis="y", integer=True, steps=[1, 2, 5, 10])
    name_hits(ax, table, x, y, hits & np.isfinite(x))
    label = effect_meaning(study.design, "beta")
    ax.set(xlabel=wrapped(ax, label[0].upper() + label[1:]), ylabel="−log₁₀ p")
    ax.locator_params(axis="x", nbins=5)
    return ax


def plot_shift(ax: Axes, analysis: Analysis, column: str) -> Axes:
    """Each CpG's ``effect`` or ``p`` after the correction against its value before."""
    before, after = (study.table[column] for study in (analysis.unadjusted, analysis.adjusted))
    x, y = (strength(values) if column == "p" else values.to_numpy() for values in (before, after))
    hits_over_rest(ax, x, y, (analysis.adjusted.table["fdr"] < FDR).to_numpy())
    ax.axline((0, 0), slope=1, color=INK, linewidth=0.8)
    name = "−log₁₀ p" if column == "p" else column.capitalize()
    ax.set(xlabel=f"{name} without correction", ylabel=f"{name} with correction")
    ax.locator_params(nbins=5)
    return ax


def hits_over_rest(ax: Axes, x: Floats, y: Floats, hits: Flags) -> None:
    """Draw every CpG in grey, with the hits in blue on top."""
    points(ax, x[~hits], y[~hits], GREY)
    points(ax, x[hits], y[hits], BLUE, size=3.6)
