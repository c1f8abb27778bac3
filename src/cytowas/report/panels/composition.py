"""Plots and report sections for cell fractions."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cbook import boxplot_stats

from cytowas.deconvolution.composition import FIT_ERROR_LIMIT, Composition
from cytowas.errors import counted
from cytowas.report.labels import name_samples
from cytowas.report.page import SOFTWARE, Page, Plot, Section, Table
from cytowas.report.style import BLUE, GREY, INK, ORANGE, box_corners, colours, outlines, short

_NAMED_SAMPLES = 40
_MOST_BARS = 1500
_WORST = 10


def plot_samples(ax: Axes, fractions: pd.DataFrame, groups: pd.Series | None = None) -> Axes:
    """Stacked fractions, ordered by group and then by the commonest cell type."""
    ordered = fractions.dropna()
    ordered = ordered.sort_values(ordered.mean().idxmax()) if len(ordered) else ordered
    if groups is not None:
        ordered = ordered.loc[groups.reindex(ordered.index).dropna().sort_values(kind="stable").index]
    ordered = ordered.iloc[:: len(ordered) // _MOST_BARS + 1]
    edges, stacked = np.arange(len(ordered) + 1), ordered.cumsum(axis=1)
    stacked = pd.concat([stacked, stacked.tail(1)])
    bottom, bands = np.zeros(len(stacked)), []
    for (_, top), colour in zip(stacked.items(), colours(ordered.shape[1]), strict=True):
        bands.append(ax.fill_between(edges[: len(top)], bottom, top, step="post", color=colour, linewidth=0))
        bottom = top.to_numpy()

    ax.set_xticks([])
    if groups is not None:
        sizes = groups.loc[ordered.index].value_counts(sort=False)
        ax.set_xticks(sizes.cumsum() - sizes / 2, map(short, sizes.index))
        ax.vlines(sizes.cumsum().iloc[:-1], 0, bottom.max(initial=1), color="white", linewidth=2)
    elif len(ordered) <= _NAMED_SAMPLES:
        ax.set_xticks(edges[:-1] + 0.5, map(short, ordered.index), rotation=90, fontsize=7)
        ax.vlines(edges[1:-1], 0, bottom.max(initial=1), color="white", linewidth=0.8)
    ax.set(xlim=(0, max(len(ordered), 1)), ylim=(0, bottom.max(initial=1)), xlabel="Samples", ylabel="Fraction")
    labels = [short(name) for name in ordered.columns]
    ax.legend(bands[::-1], labels[::-1], loc="center left", bbox_to_anchor=(1, 0.5), ncols=len(bands) // 15 + 1)
    return ax


def plot_groups(ax: Axes, fractions: pd.DataFrame, groups: pd.Series) -> Axes:
    """Box plots of each cell type's fraction in each group."""
    levels, positions, handles = groups.cat.categories, np.arange(fractions.shape[1]), []
    width = 0.8 / len(levels)
    for i, (level, colour) in enumerate(zip(levels, colours(len(levels)), strict=True)):
        # Axes.boxplot makes five objects of each box, and loads pyplot and a window system.
        inside = fractions.loc[groups.index[groups == level]]
        boxes = pd.DataFrame(boxplot_stats([column.dropna().to_numpy() for _, column in inside.items()]))
        centres = positions - 0.4 + (i + 0.5) * width
        x, y = box_corners(centres, 0.8 * width, boxes["q1"], boxes["q3"])
        handles.append(outlines(ax, x, y, colour, 1, facecolor=colour))
        outlines(ax, centres[:, None], boxes[["whislo", "whishi"]], colour, 1)
        outlines(ax, x[:, :2], boxes[["med"]], INK, 1)
        outliers = np.repeat(centres, boxes["fliers"].map(len)), np.concatenate(list(boxes["fliers"]))
        ax.plot(*outliers, ".", markersize=3, color=colour, markerfacecolor="none")
    ax.set_xticks(positions, map(short, fractions.columns), rotation=90 if len(positions) > 7 else 0)
    ax.set_ylabel("Fraction")
    ax.legend(handles, [short(level) for level in levels])
    return ax


def plot_links(ax: Axes, links: pd.DataFrame, unit: str) -> Axes:
    """The exposure's effect on each fraction, with bars of two standard errors."""
    rows = np.arange(len(links))[::-1]
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.errorbar(100 * links["effect"], rows, xerr=200 * links["se"].fillna(0), fmt="o", color=BLUE, markersize=4)
    ax.set_yticks(rows, map(short, links.index))
    ax.set_xlabel(f"Change in percentage points\n{short(unit, 48)}")
    return ax


def plot_fit(ax: Axes, diagnostics: pd.DataFrame, limit: float) -> Axes:
    """Each sample's unexplained share against its fit error, with the limits of both."""
    shown = diagnostics.dropna()
    for poor, colour in ((False, BLUE), (True, ORANGE)):
        part = shown[shown["poor_fit"] == poor]
        points = part["fit_error"], 100 * part["unexplained"]
        ax.plot(*points, ".", color=colour, clip_on=False, in_layout=False, rasterized=len(shown) > _MOST_BARS)
    ax.plot([0, FIT_ERROR_LIMIT, FIT_ERROR_LIMIT], [100 * limit, 100 * limit, 0], "--", color=INK, linewidth=0.8)
    ax.plot([0, FIT_ERROR_LIMIT], [50 * limit] * 2, ":", color=INK, linewidth=0.8)
    ax.set(xlabel="Fit error", xlim=(0, 1.1 * shown["fit_error"].to_numpy().max(initial=FIT_ERROR_LIMIT)))
    ax.set(ylabel="Unexplained (%)", ylim=(0, 115 * shown["unexplained"].to_numpy().max(initial=limit)))
    name_samples(ax, shown["fit_error"], 100 * shown["unexplained"], shown["poor_fit"])
    return ax


def fit_section(composition: Composition) -> Section:
    """How well the panel describes the samples."""
    diagnostics, coverage = composition.diagnostics, composition.coverage
    parts: list[str | Table | Plot] = [
        Plot(
            (partial(plot_fit, diagnostics=diagnostics, limit=composition.panel.unexplained_limit),),
            "Each sample's estimated share of cells that the panel lacks, against the mean absolute difference between "
            "its beta values and those that its fractions predict. Outside the dashed box the fit is flagged as poor, "
            "and above the dotted line too if the unknown cells resemble no type of the panel. "
            "The fractions are shares of the cells that the panel does describe.",
            height=2.2,
        ),
        Table(
            coverage.T.set_axis(["In the panel", "In the data"]).rename_axis(index="Markers", columns=None),
            f"Markers of {composition.panel.name}, by the cell type that they set apart.",
        ),
    ]
    if diagnostics["poor_fit"].any():
        order = ["unexplained", "fit_error"]
        worst = diagnostics[diagnostics["poor_fit"]].sort_values(order, ascending=False, na_position="first")
        shown = worst.head(_WORST)[["markers", *order]].assign(unexplained=lambda t: (100 * t["unexplained"]).round())
        shown.columns = ["Markers", "Unexplained (%)", "Fit error"]
        if worst["unexplained"].notna().any():
            parts.insert(0, composition.advice)
        parts.append(
            Table(shown.rename_axis("Sample"), f"The {len(shown)} worst of {counted(len(worst), 'flagged sample')}.")
        )
    return Section("Fit of the panel", parts)


def plot_intervals(ax: Axes, intervals: pd.DataFrame) -> Axes:
    """For each cell type, the samples in order of their fractions, each with its interval."""
    groups = intervals.dropna().groupby("cell_type", sort=False)
    for position, ((_, group), colour) in enumerate(zip(groups, colours(len(groups)), strict=True)):
        shown = group.sort_values("fraction").iloc[:: len(group) // _NAMED_SAMPLES + 1]
        x = position + 0.8 * ((np.arange(len(shown)) + 0.5) / len(shown) - 0.5)
        ax.vlines(x, shown["lower"], shown["upper"], color=colour, linewidth=1, alpha=0.6)
        ax.plot(x, shown["fraction"], ".", color=colour, markersize=3)
    ax.set_xticks(range(len(groups)), [short(name) for name, _ in groups], rotation=90 if len(groups) > 7 else 0)
    ax.set(ylabel="Fraction", ylim=(0, None))
    return ax


def _uncertainty_section(composition: Composition) -> Section:
    covers = (
        "The 90% intervals are calibrated on simulated mixtures of purified samples that were held out when the panel "
        "was built. They cover differences between such donors, and widen for a sample that fits badly."
        if composition.calibrated
        else "The 90% intervals cover noise at single markers, and differences between the panel's cells and yours, "
        "which are taken to grow with each sample's misfit. That rule is general, and was not measured on this panel."
    )
    caption = f"Fractions with their intervals, for up to {_NAMED_SAMPLES} samples evenly spaced in rank."
    groups = composition.intervals.dropna().groupby("cell_type", sort=False)
    detection = pd.DataFrame(
        {
            "Limit of detection (%)": (100 * groups["detection_limit"].median()).map("{:.1f}".format),
            "Samples below their limit": groups["below_detection"].sum().astype(int),
        }
    )
    limits = Table(
        detection.rename_axis("Cell type"),
        "The estimate that an absent type would pass one time in twenty: the median of the samples' own limits. "
        "Below it, a fraction does not show that the type is present.",
    )
    plot = Plot((partial(plot_intervals, intervals=composition.intervals),), caption)
    return Section("Uncertainty", [covers, plot, limits])


def deconvolution_page(composition: Composition) -> Page:
    """The report of ``deconvolve``."""
    fractions, panel = composition.fractions, composition.panel
    spread = (100 * fractions).describe().T[["mean", "std", "min", "50%", "max"]]
    spread.columns = ["Mean", "SD", "Minimum", "Median", "Maximum"]
    overview: list[str | Table | Plot] = [
        Plot((partial(plot_samples, fractions=fractions),), "Estimated cell composition of each sample."),
        Table(
            spread.round(1).map("{:.1f}".format, na_action="ignore").rename_axis("Cell type"),
            "Estimated fractions, in per cent.",
        ),
    ]
    facts = {
        "Samples": f"{len(fractions):,}",
        "Cell types": str(fractions.shape[1]),
        "Markers present": f"{composition.coverage['present'].sum():,} of {len(panel.means):,}",
        "Unexplained, median": f"{composition.diagnostics['unexplained'].fillna(0).median():.0%}",
        "Poor fits": f"{composition.diagnostics['poor_fit'].sum():,}",
    }
    return Page(
        "Cell composition",
        f"Estimated from the panel {panel.name} by the method {composition.method}.",
        facts,
        [Section("Composition", overview), _uncertainty_section(composition), fit_section(composition)],
        [*composition.methods, SOFTWARE],
    )
