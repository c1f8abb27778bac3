"""The report of ``power``."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from cytowas.errors import counted
from cytowas.evaluation.explained import Explained
from cytowas.evaluation.power import Goal, Residuals
from cytowas.methods import Statement
from cytowas.report.page import SOFTWARE, Page, Plot, Section, Table
from cytowas.report.panels.explained import explained_section
from cytowas.report.style import colours, short
from cytowas.selection.idol import KOESTLER_2016

_HEADINGS = {
    "correction": "Correction",
    "difference": "Difference",
    "per_group_median": "Per group, median CpG",
    "per_group_90": "For 90% of CpGs",
    "per_group_mean": "Mean",
    "samples": "Samples in all",
    "cost": "Cost",
    "extra_cost": "Over the cheapest",
}


def plot_samples(ax: Axes, sizes: pd.DataFrame) -> Axes:
    """The samples that each correction needs, against the difference."""
    lines = sizes.groupby("correction", sort=False)
    for (name, rows), colour in zip(lines, colours(lines.ngroups), strict=True):
        ax.plot(rows["difference"], rows["samples"], ".-", color=colour, label=short(name, 32))
    ax.set(xlabel="Difference in beta values", ylabel="Samples in all", yscale="log")
    _plain_ticks(ax, "y")
    ax.legend(fontsize=8)
    return ax


def _plot_sds(ax: Axes, sds: pd.DataFrame) -> None:
    shares = np.linspace(0.005, 0.995, 199)
    for (name, column), colour in zip(sds.items(), colours(sds.shape[1]), strict=True):
        ax.plot(column.quantile(shares), 100 * shares, color=colour, label=short(name, 32))
    ax.set(xlabel="Residual SD", ylabel="CpGs at or below (%)", xscale="log")
    ax.legend(fontsize=8)
    _plain_ticks(ax, "x")


def _plain_ticks(ax: Axes, which: str) -> None:
    axis = getattr(ax, f"{which}axis")
    axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
    axis.set_minor_formatter(NullFormatter())


def power_page(goal: Goal, sizes: pd.DataFrame, residuals: Residuals | None, explained: Explained | None) -> Page:
    """The sizes and costs, and what they rest on."""
    shown = sizes.sort_values("difference", kind="stable")[list(_HEADINGS)]
    shown = shown.assign(
        difference=shown["difference"].map("{:g}".format),
        **{name: shown[name].map("{:,.0f}".format) for name in ("cost", "extra_cost")},
    )
    needed: list[str | Table | Plot] = [
        Plot((partial(plot_samples, sizes=sizes),), "Samples in both groups together, averaged over CpGs."),
        Table(shown.rename(columns=_HEADINGS), "The samples in all are two groups, each of the mean size rounded up."),
    ]
    sections = [Section("Samples and cost", needed)]
    if residuals:
        headings = ["CpGs tested", "Covariates", "Variance inflation", "Median SD"]
        table = residuals.overview.set_axis(headings, axis=1).rename_axis("Correction")
        caption = (
            "Each correction's sizes are for the CpGs that it tests. If the planned exposure follows the covariates as "
            "this one does, multiply sizes by its inflation."
        )
        spread = Plot((partial(_plot_sds, sds=residuals.sds),), "What each correction leaves unexplained.", 2.8)
        sections.append(Section("Residual variation", [spread, Table(table, caption)]))
    if explained:
        sections.append(explained_section(explained))
    text = (
        f"Sample sizes are those of a two-sided two-sample t-test with {100 * goal.power:g}% power, at a level of "
        f"{goal.alpha:g} shared between {counted(goal.tests, 'test')}"
    )
    return Page(
        "Power and cost",
        "The samples that a comparison of two equal groups needs. A correction that needs fewer is not thereby "
        "the one that controls false positives.",
        {
            "Power": f"{100 * goal.power:g}%",
            "Level of each test": f"{goal.level:.3g}",
            "Price of a sample": f"{goal.price:,.10g}",
        },
        sections,
        [Statement(text, (KOESTLER_2016,)), SOFTWARE],
    )
