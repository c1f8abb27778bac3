"""The report of ``panel evaluate``."""

from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from cytowas.deconvolution.panel import Panel
from cytowas.errors import counted
from cytowas.evaluation.explained import Explained
from cytowas.methods import Statement
from cytowas.report.page import SOFTWARE, Page, Plot, Section, Table
from cytowas.report.panels import plots
from cytowas.report.panels.explained import explained_section
from cytowas.selection.assessment import Assessment, Separability
from cytowas.selection.idol import KOESTLER_2016

_HEADINGS = {"r2": "R²", "rmse": "RMSE", "dsc": "DSC", "n": "n", "r": "r", "p": "p"}
_HEADINGS["rmse_other_lab"] = "RMSE, other laboratory"
_MOST_PAIRS_DRAWN = 70


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """A table with headings for people, and errors in percentage points."""
    errors = table.columns.intersection(["rmse", "bias", "rmse_other_lab"])
    points = {name: (100 * table[name]).map("{:z.2f}".format, na_action="ignore") for name in errors}
    return table.assign(**points).rename(columns=lambda name: _HEADINGS.get(name, name.replace("_", " ").capitalize()))


def agreement_plots(pairs: pd.DataFrame, truth: str, caption: str) -> Plot:
    """Estimates against the truth, beside their Bland-Altman plot."""
    drawings = plots.plot_predicted, plots.plot_bland_altman
    return Plot(
        tuple(partial(plot, pairs=pairs, truth=truth) for plot in drawings),
        f"{caption} On the right, the lines are the mean difference and the 95% limits of agreement.",
    )


def plot_markers(ax: Axes, assessment: Assessment, panel: Panel) -> Axes:
    """A clustered heat map of the purified samples at a panel's markers, or else of its means."""
    if (found := assessment.separability) is None:
        return plots.plot_heat_map(ax, panel.means)
    return plots.plot_heat_map(ax, found.betas[found.betas.index.isin(panel.means.index)], found.labels)


def evaluation_page(assessment: Assessment, explained: Explained | None = None) -> Page:
    """Every section that the inputs allow."""
    sections, facts = [], {"Panels": str(len(assessment.panels))}
    methods = list(dict.fromkeys(statement for found in assessment.compositions for statement in found.methods))
    if (accuracy := assessment.accuracy) is not None and assessment.pairs is not None:
        parts: list[str | Table | Plot] = []
        for name, pairs in assessment.pairs.groupby("panel", sort=False):
            own = accuracy[accuracy["panel"] == name].drop(columns="panel")
            facts[f"Mean RMSE, {name}"] = f"{100 * own.loc[own['set'] == 'all', 'rmse'].mean():.2f} points"
            parts.append(agreement_plots(pairs, "Measured", f"Estimates from {name} against the measured fractions."))
            parts.append(Table(readable(own), f"Accuracy of {name}. RMSE and bias are in percentage points."))
        sections.append(Section("Accuracy", parts))
    if (agreement := assessment.agreement) is not None:
        caption = "The first panel's fractions against the second's, in percentage points. Agreement is not accuracy."
        sections.append(Section("Agreement between panels", [Table(readable(agreement), caption)]))
    if explained:
        sections.append(explained_section(explained))
        methods.append(Statement("Each CpG was regressed on each panel's fractions", (KOESTLER_2016,)))
    if separability := assessment.separability:
        sections.append(_separability_section(separability))
        text = "Separation of the purified types was measured by the dispersion separability criterion (DSC)"
        if separability.differences is not None:
            text += f", and differences were tested by {counted(separability.permutations, 'reassignment')} of markers"
        methods.append(Statement(text, (KOESTLER_2016,)))

    shown = "The purified samples at the markers" if separability else "The mean profiles"
    markers: list[str | Table | Plot] = [
        Plot((partial(plot_markers, assessment=assessment, panel=panel),), f"{shown} of {panel.name}, clustered.", 3.8)
        for panel in assessment.panels
    ]
    if (overlap := assessment.overlap) is not None:
        markers.insert(0, Table(readable(overlap), "CpGs that the panels share."))
    return Page(
        "Panel evaluation",
        f"An assessment of {', '.join(panel.name for panel in assessment.panels)}. It flatters any panel that was "
        "built from these same samples.",
        facts,
        [*sections, Section("Markers", markers)],
        [*methods, SOFTWARE],
    )


def _separability_section(separability: Separability) -> Section:
    by_panel = separability.dsc.set_index("types").groupby("panel", sort=False)["dsc"]
    parts: list[str | Table | Plot] = [
        Table(
            pd.DataFrame(dict(list(by_panel))).rename_axis("Types"),
            "The dispersion separability criterion: the distance between cell types over the distance within them.",
        )
    ]
    if (differences := separability.differences) is not None:
        overall = differences[differences["types"] == "all"].drop(columns="types")
        parts.append(Table(readable(overall), "The difference in overall DSC, with its two-sided permutation p-value."))
        parts += [
            Plot((partial(plots.plot_differences, tests=tests),), "Orange: p < 0.05.", 0.8 + 0.14 * len(tests))
            for _, tests in differences.groupby(["first", "second"], sort=False)
            if len(tests) <= _MOST_PAIRS_DRAWN
        ]
    return Section("Separability", parts)
