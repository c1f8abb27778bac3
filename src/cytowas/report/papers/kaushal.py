"""The report of ``reproduce kaushal``."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cytowas.errors import InputError
from cytowas.methods import Statement
from cytowas.report.page import SOFTWARE, Page, Plot, Section, Table
from cytowas.report.style import BLUE, GREY, ORANGE, colours
from cytowas.reproduce.kaushal import Plan
from cytowas.reproduce.kaushal_calls import CALLS
from cytowas.reproduce.kaushal_table import KAUSHAL_2017, READING

_MEASURES = ("sensitivity", "specificity")
_BANDS = {"Effects up to 0.1": 0.1, "0.1 to 0.2": 0.2, "0.2 to 0.3": 0.3}


def kaushal_page(plan: Plan, table: pd.DataFrame, roc: pd.DataFrame | None, curves: pd.DataFrame | None) -> Page:
    """Table 3, the cells that differ from it, and the ROC curves."""
    hardest = _hardest(table).iloc[0]
    overview = Plot(
        tuple(partial(plot_medians, table=table, measure=measure) for measure in _MEASURES),
        f"Medians and 95% intervals at ρ = {hardest['rho']:g} with {hardest['important']} important CpGs. Orange "
        "is the published figure.",
        4.0,
    )
    settings = [
        Table(_setting(rows), f"ρ = {rho:g}, {important} important CpGs: median (95% interval) at FDR 0.05.")
        for (rho, important), rows in table.groupby(["rho", "important"])
    ]
    how = pd.DataFrame({"Row": [name.replace("/", ", ") for name in CALLS], "How": [c.how for c in CALLS.values()]})
    refusals = "A method that refuses a data set counts as finding nothing in it."
    sections = [
        Section("Sensitivity and specificity", [overview, refusals, *settings]),
        Section("Outside the published intervals", [_outside(table)]),
        Section(
            "The calls", [Table(how[how["Row"].isin(_labels(table))], "Rows of cytowas use --values m --scale m.")]
        ),
    ]
    if roc is not None and curves is not None:
        sections.insert(2, _roc_section(roc, curves))
    facts = {
        "Simulated CpGs × samples": f"{plan.n_cpgs:,} × {plan.n_samples:,}",
        "Data sets in a row": " to ".join(map(str, sorted({table["datasets"].min(), table["datasets"].max()}))),
    }
    for call in ("paper", "cytowas"):
        if len(cells := table[(table["call"] == call) & table["published"].notna()]):
            facts[f"Within the published interval, {call}"] = f"{(~cells['outside']).sum()} of {len(cells)}"
    text = "Corrections were compared on simulated data, following an inferred reading of the published design"
    lead = f"These data are simulated, and are not cell mixtures. {READING}"
    return Page("Kaushal et al. 2017, rerun", lead, facts, sections, [Statement(text, (KAUSHAL_2017,)), SOFTWARE])


def plot_medians(ax: Axes, table: pd.DataFrame, measure: str) -> Axes:
    """Each call's median and interval in the most confounded setting, above the published ones."""
    if measure not in _MEASURES:
        raise InputError(f"measure is {measure!r}; choose from {', '.join(_MEASURES)}.")
    rows = _hardest(table[table["measure"] == measure])
    height = -np.arange(len(rows))
    for (middle, low, high), colour, offset in (
        (("median", "lower", "upper"), BLUE, 0.14),
        (("published", "published_lower", "published_upper"), ORANGE, -0.14),
    ):
        ax.hlines(height + offset, rows[low], rows[high], color=colour, linewidth=1)
        ax.plot(rows[middle], height + offset, "o", color=colour, markersize=4)
    ax.set_yticks(height, _labels(rows), fontsize=8)
    ax.set(xlabel=measure.capitalize(), xlim=(-0.04, 1.04))
    return ax


def _hardest(table: pd.DataFrame) -> pd.DataFrame:
    counts = np.unique(table["important"])
    return table[(table["rho"] == table["rho"].max()) & (table["important"] == counts[len(counts) // 2])]


def _labels(rows: pd.DataFrame) -> pd.Series:
    return rows["method"] + ", " + rows["call"]


def _interval(rows: pd.DataFrame, *columns: str) -> list[str]:
    figures = rows[list(columns)].to_numpy()
    texts = ("–" if np.isnan(row[0]) else "{:.3f}\u00a0({:.3f},\u00a0{:.3f})".format(*row) for row in figures)
    return [text.replace("1.000", "1").replace("0.000", "0").replace("0.", ".") for text in texts]


def _setting(rows: pd.DataFrame) -> pd.DataFrame:
    first = rows[rows["measure"] == _MEASURES[0]]
    refused = first["refused"].map(lambda n: f" ({n} refused)" if n else "")
    table = pd.DataFrame({"Row": _labels(first), "Data sets": first["datasets"].astype(str) + refused})
    for measure, own in rows.groupby("measure"):
        table[measure.capitalize()] = _interval(own, "median", "lower", "upper")
        if own["published"].notna().any():
            table[f"Published {measure[:4]}."] = _interval(own, "published", "published_lower", "published_upper")
    return table


def _outside(table: pd.DataFrame) -> str | Table:
    if table["published"].isna().all():
        return "The paper's Table 3 has no figures for these settings."
    if (rows := table[table["outside"]]).empty:
        return "Every median lies within its published interval."
    columns = {
        "Row": _labels(rows),
        "Cell": [f"{row.measure}, ρ = {row.rho:g}, {row.important}" for row in rows.itertuples()],
        "Median": rows["median"].map("{:.3f}".format),
        "Published": _interval(rows, "published", "published_lower", "published_upper"),
        "Cause": rows["cause"],
    }
    return Table(pd.DataFrame(columns), "Each cause is the known difference between that call and the paper's.")


def _roc_section(roc: pd.DataFrame, curves: pd.DataFrame) -> Section:
    band = pd.cut(curves["effect"], [0, *_BANDS.values()], labels=list(_BANDS))
    pooled = [partial(_plot_curves, curves=rows, title=title) for title, rows in curves.groupby(band, observed=True)]
    points = (
        partial(_plot_points, roc=roc.assign(rate=1 - roc["specificity"]), x=x, label=label)
        for x, label in (("rate", "1 − specificity"), ("effect", "Effect"))
    )
    caption = (
        f"Scenario 1 at FDR 0.05, as in the paper's Figure 2: {roc['effect'].nunique()} data sets, each with its "
        "own effect."
    )
    mean_curves = Plot(tuple(pooled), "Mean ROC curves of the ranking by p-value.", 2.8)
    return Section("ROC curves", [Plot(tuple(points), caption), mean_curves])


def _plot_points(ax: Axes, roc: pd.DataFrame, x: str, label: str) -> None:
    calls = roc.groupby(_labels(roc), sort=False)
    for (name, rows), colour in zip(calls, colours(calls.ngroups), strict=True):
        ax.plot(rows[x], rows["sensitivity"], "o", color=colour, markersize=3.5, alpha=0.7, label=name)
    ax.set(xlabel=label, ylabel="Sensitivity", ylim=(-0.04, 1.04))
    ax.legend(fontsize=8)


def _plot_curves(ax: Axes, curves: pd.DataFrame, title: str) -> None:
    calls = curves.groupby(_labels(curves), sort=False)
    for (_, rows), colour in zip(calls, colours(calls.ngroups), strict=True):
        ax.plot(rows.groupby("false_positive_rate")["sensitivity"].mean(), color=colour, linewidth=1.2)
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.6)
    ax.set(title=title, xlabel="1 − specificity", ylabel="Sensitivity")
