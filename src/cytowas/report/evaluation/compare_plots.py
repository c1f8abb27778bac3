"""Plots of a comparison of corrections."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from cytowas.association.analysis import FDR
from cytowas.evaluation.comparison import Comparison
from cytowas.evaluation.verdicts import TOLERATED
from cytowas.report.association.plots import hits_over_rest
from cytowas.report.style import BLUE, GREY, INK, ORANGE

PANELS_PER_ROW = 5
_MOST_SETS = 20
_VERDICT_COLOURS = {"keeps control": BLUE, "loses control": ORANGE}


def plot_upset(ax: Axes, called: pd.DataFrame) -> Axes:
    """The commonest combinations of corrections that call a CpG, and how many CpGs each has."""
    ax.set_axis_off()
    if called.empty:
        ax.text(0.5, 0.5, "No correction has any hits", ha="center", transform=ax.transAxes)
        return ax
    sizes = called.value_counts().head(_MOST_SETS)
    members, split = sizes.index.to_frame().to_numpy(bool), called.shape[1] / (called.shape[1] + 6)
    dots, bars = ax.inset_axes((0, 0, 1, split)), ax.inset_axes((0, split, 1, 1 - split))
    sets, corrections = np.indices(members.shape)
    dots.scatter(sets.ravel(), corrections.ravel(), 36, np.where(members, INK, "#E8EAED").ravel(), linewidths=0)
    first, last = members.argmax(axis=1), members.shape[1] - 1 - members[:, ::-1].argmax(axis=1)
    dots.vlines(range(len(sizes)), first, last, INK, linewidth=1.2)
    dots.set_yticks(range(called.shape[1]), [f"{name} ({n:,})" for name, n in called.sum().items()])
    dots.set(xticks=[], xlim=(-0.6, max(len(sizes), 12) - 0.4), ylim=(called.shape[1] - 0.5, -0.7))
    dots.spines[:].set_visible(False)
    dots.tick_params(length=0)

    bars.bar_label(bars.bar(range(len(sizes)), sizes, 0.7, color=BLUE), fmt="{:,.0f}", fontsize=7)
    bars.set(xticks=[], xlim=dots.get_xlim(), ylim=(0, 1.15 * sizes.max()), ylabel="CpGs")
    bars.locator_params(axis="y", integer=True, nbins=4)
    return ax


def plot_correlations(ax: Axes, correlations: pd.DataFrame) -> Axes:
    """The correlation of effects between each pair of corrections."""
    ax.imshow(correlations, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), value in np.ndenumerate(correlations.to_numpy()):
        text = f"{value:.2f}".replace("1.00", "1").replace("0.", ".")
        ax.text(column, row, text, ha="center", va="center", fontsize=6.5, color="white" if value > 0.6 else INK)
    ax.set_xticks(range(len(correlations)), correlations.columns, rotation=45, ha="right", rotation_mode="anchor")
    ax.set_yticks(range(len(correlations)), correlations.index)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    return ax


def plot_concordance(ax: Axes, comparison: Comparison) -> Axes:
    """Each correction's effects against those of the chosen one, in a grid of small panels with one scale."""
    tables = {name: tests.table for name, tests in comparison.associations.items()}
    limit = 1.05 * max(table["effect"].abs().max() for table in tables.values())
    chosen = tables.pop(comparison.against)["effect"].to_numpy()
    n_rows = -(-len(tables) // PANELS_PER_ROW)
    ax.set_axis_off()
    for position, (name, table) in enumerate(tables.items()):
        row, column = divmod(position, PANELS_PER_ROW)
        panel = ax.inset_axes((column / PANELS_PER_ROW, 1 - (row + 0.8) / n_rows, 0.9 / PANELS_PER_ROW, 0.8 / n_rows))
        hits_over_rest(panel, chosen, table["effect"].to_numpy(), (table["fdr"] < FDR).to_numpy())
        panel.axline((0, 0), slope=1, color=INK, linewidth=0.8)
        panel.set(title=name, xlim=(-limit, limit), ylim=(-limit, limit), ylabel="" if column else "Effect")
        lowest = position + PANELS_PER_ROW >= len(tables)
        panel.set_xlabel(f"Effect with {comparison.against}" if row == n_rows - 1 else "")
        panel.tick_params(labelleft=not column, labelbottom=lowest, labelsize=7)
        panel.locator_params(nbins=3)
    return ax


def plot_scores(ax: Axes, scores: pd.DataFrame, column: str = "false_share") -> Axes:
    """The check's ``false_share`` or ``sensitivity`` of each correction, with bars of two Monte-Carlo errors."""
    rows, colours = np.arange(len(scores)), [_VERDICT_COLOURS.get(verdict, GREY) for verdict in scores["verdict"]]
    means, margins = scores[column], 2 * scores[f"{column}_se"]
    ax.hlines(rows, (means - margins).clip(lower=0), (means + margins).clip(upper=1), colours)
    ax.scatter(means, rows, 22, colours, clip_on=False)
    ax.set_yticks(rows, scores.index)
    ax.set(ylim=(len(scores) - 0.5, -0.5), xlim=(0, 1), xlabel="Spiked effects found")
    if column == "false_share":
        ax.axvline(FDR, color=INK, linewidth=0.8)
        ax.axvline(TOLERATED, color=INK, linewidth=0.8, linestyle=":")
        ax.set(xlim=(0, min(max(2 * TOLERATED, 1.05 * (means + margins).max()), 1)), xlabel="Hits that were false")
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.locator_params(axis="x", steps=[1, 2, 5, 10], nbins=6)
    return ax
