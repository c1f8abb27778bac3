"""Plots of panels and of their accuracy."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.cluster import hierarchy

from cytowas.report.style import BLUE, GREY, INK, ORANGE, colours, short

_MOST_POINTS, _MOST_MARKERS = 1500, 600


def plot_predicted(ax: Axes, pairs: pd.DataFrame, truth: str = "Measured") -> Axes:
    """Estimated against measured fractions, by cell type."""
    _scatter(ax, pairs, pairs["measured"], pairs["estimated"])
    top = 103 * pairs[["measured", "estimated"]].max(axis=None) or 1
    ax.plot([0, top], [0, top], color=INK, linewidth=0.8)
    ax.set(xlabel=f"{truth} (%)", ylabel="Estimated (%)", xlim=(-0.02 * top, top), ylim=(-0.02 * top, top))
    return ax


def plot_bland_altman(ax: Axes, pairs: pd.DataFrame, truth: str = "Measured") -> Axes:
    """The difference against the mean, with the mean difference and 95% limits of agreement over all types."""
    difference = pairs["estimated"] - pairs["measured"]
    _scatter(ax, pairs, (pairs["estimated"] + pairs["measured"]) / 2, difference)
    for multiple, line in ((0, "-"), (-1.96, "--"), (1.96, "--")):
        ax.axhline(100 * (difference.mean() + multiple * difference.std()), color=INK, linestyle=line, linewidth=0.8)
    ax.autoscale(axis="y")
    ax.set(xlabel="Mean of the two (%)", ylabel=f"Estimated − {truth.lower()} (points)")
    labels = [short(name, 18) for name in pairs["cell_type"].unique()]
    ax.legend(
        ax.lines[: len(labels)],
        labels,
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        ncols=len(labels) // 15 + 1,
        markerscale=2,
    )
    return ax


def _scatter(ax: Axes, pairs: pd.DataFrame, x: pd.Series, y: pd.Series) -> None:
    types, step = pairs["cell_type"].unique(), len(pairs) // _MOST_POINTS + 1
    for name, colour in zip(types, colours(len(types)), strict=True):
        own = (pairs["cell_type"] == name).to_numpy()
        points = (100 * values.to_numpy()[own][::step] for values in (x, y))
        ax.plot(*points, ".", color=colour, markersize=4 if len(pairs) > 300 else 7, alpha=0.8, markeredgewidth=0)


def plot_heat_map(ax: Axes, betas: pd.DataFrame, labels: pd.Series | None = None) -> Axes:
    """Markers × samples, both clustered, under the samples' tree and a band of their cell types."""
    shown = betas.iloc[:: len(betas) // (_MOST_MARKERS + 1) + 1]
    values = shown.T.fillna(shown.mean(axis=1)).T.to_numpy()
    rows = hierarchy.leaves_list(hierarchy.linkage(values, "ward")) if len(values) > 1 else [0]
    tree = hierarchy.dendrogram(hierarchy.linkage(values.T, "ward"), no_plot=True)
    columns, height = tree["leaves"], max(np.max(tree["dcoord"]), 1e-9)
    image = ax.imshow(
        shown.to_numpy()[np.ix_(rows, columns)],
        "cividis",
        aspect="auto",
        interpolation="nearest",
        vmin=0,
        vmax=1,
        extent=(0, len(columns), 0, 1),
    )
    ax.plot(np.transpose(tree["icoord"]) / 10, 1.07 + 0.2 * np.transpose(tree["dcoord"]) / height, color=INK, lw=0.6)
    ax.set(xticks=[], yticks=[], ylim=(0, 1.28), ylabel=f"{len(shown):,} of {len(betas):,} markers")
    ax.spines[:].set_visible(False)
    ax.figure.colorbar(image, cax=ax.inset_axes((1.02, 0.2, 0.015, 0.6)), label="Beta value")
    if labels is None:
        turned = 90 if len(columns) > 7 else 0
        ax.set_xticks(np.arange(len(columns)) + 0.5, map(short, betas.columns[columns]), rotation=turned)
        return ax
    ordered, types = labels.loc[betas.columns[columns]], sorted(labels.unique())
    bands = [
        ax.broken_barh(
            [(float(start), 1.0) for start in np.flatnonzero(ordered == name)], (1.01, 0.05), color=colour, lw=0
        )
        for name, colour in zip(types, colours(len(types)), strict=True)
    ]
    ax.legend(bands, [short(name) for name in types], loc="upper center", bbox_to_anchor=(0.5, 0), ncols=4)
    return ax


def plot_convergence(ax: Axes, history: pd.DataFrame) -> Axes:
    """The training error of the library that IDOL drew at each iteration."""
    ax.plot(history.index, 100 * history["training_rmse"], color=BLUE, linewidth=0.8)
    ax.set(xlabel="Iteration", ylabel="Training RMSE (points)")
    return ax


def plot_sizes(ax: Axes, table: pd.DataFrame) -> Axes:
    """IDOL's training error or the default's tuning error at each size, with the choice ringed."""
    column = "training_rmse" if "training_rmse" in table else "tuning_rmse"
    lines = list(table.groupby("shrinkage")) if "shrinkage" in table else [(None, table)]
    for (shrinkage, line), colour in zip(lines, colours(len(lines)), strict=True):
        ax.plot(line["size"], 100 * line[column], ".-", color=colour, label=f"Shrinkage {shrinkage}")
    chosen = table[table["chosen"]]
    ax.plot(chosen["size"], 100 * chosen[column], "o", markersize=11, markerfacecolor="none", color=INK)
    ax.set(xlabel="Markers", ylabel=f"{column.partition('_')[0].title()} RMSE (points)")
    if len(lines) > 1:
        ax.legend()
    return ax


def plot_differences(ax: Axes, tests: pd.DataFrame) -> Axes:
    """The difference in DSC between two panels, for all types and each pair; orange where p < 0.05."""
    rows = np.arange(len(tests))[::-1]
    ax.barh(rows, tests["difference"], color=np.where(tests["p"] < 0.05, ORANGE, GREY))
    ax.set_yticks(rows, [short(name, 44) for name in tests["types"]], fontsize=7)
    ax.set_xlabel(f"DSC of {short(tests['first'].iloc[0])} − DSC of {short(tests['second'].iloc[0])}")
    return ax
