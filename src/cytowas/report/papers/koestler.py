"""The report of ``reproduce koestler``."""

from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from cytowas.methods import Statement
from cytowas.report.page import Page, Plot, Section, Table
from cytowas.report.panels.evaluation import evaluation_page
from cytowas.report.panels.plots import plot_sizes
from cytowas.report.style import GREY, INK, ORANGE, colours, short
from cytowas.reproduce.koestler_null import DEPARTURE, LEVEL, TRUE, UNADJUSTED
from cytowas.reproduce.koestler_panels import PUBLISHED_RMSE, Validated
from cytowas.selection.idol import KOESTLER_2016


def koestler_page(validated: Validated, false_positives: pd.DataFrame, simulated: bool) -> Page:
    """The panels' errors and the null studies, then all that ``panel evaluate`` shows."""
    details, errors, train = evaluation_page(validated.assessment), validated.errors, validated.errors.columns[0]
    if list(errors) == list(PUBLISHED_RMSE):
        errors = pd.concat([errors, pd.DataFrame(PUBLISHED_RMSE, ["IDOL as published, on real arrays"])])
    kind = "simulated mixtures" if simulated else "mixtures"
    panels: list[Table | Plot] = [
        Table(
            (100 * errors).map("{:.2f}".format).rename_axis("Panel"),
            f"Mean RMSE on the {kind}, in percentage points. IDOL was trained on {train}, which flatters it there.",
        ),
        Plot((partial(_plot_sweep, sizes=validated.sizes),), "IDOL's error at each size. The choice is ringed.", 2.6),
    ]
    facts = {
        "Arrays": "simulated" if simulated else "supplied",
        "IDOL's library": f"{validated.sizes['chosen'].idxmax():,} CpGs",
        "Held-out mixtures": f"{validated.held_out.betas.shape[1]:,}",
    }
    design = "Panels were built from purified samples, trained on one set of mixtures and validated on the others"
    return Page(
        "Koestler et al. 2016, rerun" + " on simulated arrays" * simulated,
        "TopANOVA, minfi's and IDOL's panels, beside the one that cytowas builds by default (auto), and the false "
        "positives that their errors cause.",
        facts,
        [Section("Panels", panels), _null_section(false_positives), *details.sections],
        [Statement(design, (KOESTLER_2016,)), *details.methods],
    )


def plot_false_positives(ax: Axes, table: pd.DataFrame, legend: bool = True) -> Axes:
    """Each adjustment's false-positive rate against dissimilarity, at one size of study."""
    lines = table.sort_values("dissimilarity", kind="stable").groupby("adjustment", sort=False)
    for (name, rows), colour in zip(lines, [GREY, INK, *colours(lines.ngroups - 2)], strict=True):
        ax.plot(rows["dissimilarity"], 100 * rows["false_positive_rate"], ".-", color=colour, label=short(name))
    ax.axhline(100 * LEVEL, color=INK, linewidth=0.5, linestyle=":")
    ax.set(
        title=f"{table['per_group'].iloc[0]:,} in each group", xlabel="Dissimilarity", ylabel="CpGs with p < 0.05 (%)"
    )
    ax.set_ylim(bottom=0)
    if legend:
        ax.legend(fontsize=8)
    return ax


def _null_section(table: pd.DataFrame) -> Section:
    sizes = [rows for _, rows in table.groupby("per_group")]
    panels = [partial(plot_false_positives, table=rows, legend=rows is sizes[0]) for rows in sizes]
    plots = [
        Plot(tuple(panels[start : start + 2]), "Simulated null studies. The dotted line is the nominal 5%.")
        for start in range(0, len(panels), 2)
    ]
    wide = 100 * table.pivot_table("false_positive_rate", ["per_group", "dissimilarity"], "adjustment", sort=False)
    wide = wide.map("{:.1f}".format).rename_axis(["Per group", "Dissimilarity"]).reset_index()
    wide["Dissimilarity"] = wide["Dissimilarity"].map("{:g}".format)
    furthest = table[table["dissimilarity"] == table["dissimilarity"].max()]
    excess = "The panels alone, at the largest dissimilarity, with one Monte-Carlo error either side."
    plots.append(Plot((partial(_plot_excess, table=furthest),), excess, 2.8))
    text = (
        "Two simulated groups differ only in their cell composition, by the Euclidean distance between their "
        f"fractions. A panel's estimates are the true fractions plus normal errors of its held-out RMSE. {DEPARTURE}"
    )
    caption = f"The percentage of CpGs with p < 0.05: means of {table['studies'].min():,} studies."
    return Section("False positives", [text, *plots, Table(wide, caption)])


def _plot_excess(ax: Axes, table: pd.DataFrame) -> None:
    panels = table[~table["adjustment"].isin([UNADJUSTED, TRUE])].sort_values("per_group", kind="stable")
    lines = panels.groupby("adjustment", sort=False)
    for (name, rows), colour in zip(lines, colours(lines.ngroups), strict=True):
        excess, error = 100 * rows["excess"], 100 * rows["excess_se"].fillna(0)
        ax.errorbar(rows["per_group"], excess, error, marker=".", color=colour, label=short(name))
    ax.set(xlabel="Samples in each group", ylabel="Over true fractions (points)")
    ax.legend(fontsize=8)


def _plot_sweep(ax: Axes, sizes: pd.DataFrame) -> None:
    plot_sizes(ax, sizes.reset_index())
    held_out = ax.plot(100 * sizes["held_out_rmse"], ".-", color=ORANGE)
    ax.legend([ax.lines[0], *held_out], ["Training", "Held out"])
    ax.set_ylabel("RMSE (points)")
