"""Report sections on batch effects."""

from collections.abc import Mapping
from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from cytowas.errors import counted, listing
from cytowas.methods import Statement
from cytowas.preprocessing.combat.batch_check import LEVEL, BatchCheck
from cytowas.report.page import SOFTWARE, Page, Plot, Section, Table
from cytowas.report.style import GREY, colours, short

_MOST_IN_LEGEND = 8
_SHOWN_COMPONENTS = 10


def plot_components(ax: Axes, check: BatchCheck, variable: str, title: str) -> Axes:
    """The samples on the first two principal components, coloured by one batch variable."""
    labels, scores = check.batches[variable], check.scores
    groups = scores.groupby(labels)
    unlabelled = scores[labels.isna()]
    ax.plot(unlabelled["PC1"], unlabelled["PC2"], "o", color=GREY, markersize=4)
    for (level, group), colour in zip(groups, colours(groups.ngroups), strict=True):
        ax.plot(group["PC1"], group["PC2"], "o", color=colour, markersize=4, label=f" {short(level, 14)}")
    if groups.ngroups <= _MOST_IN_LEGEND:
        ax.legend(fontsize=7, handletextpad=0, loc="center left", bbox_to_anchor=(1, 0.5))
    ax.set(xlabel="PC1", ylabel="PC2", title=title)
    return ax


def batch_section(check: BatchCheck) -> Section:
    """The check for batch effects in newly preprocessed data."""
    variables = list(check.batches.columns)
    panels = tuple(partial(plot_components, check=check, variable=name, title=short(name)) for name in variables[:3])
    advice = (
        f" For an EWAS, add it to the model, as in C({check.associated[0]}); for other uses, run cytowas combat."
        if check.associated
        else ""
    )
    plot = Plot(panels, f"{counted(len(check.scores), 'sample')} on their first two principal components.", height=2.8)
    return Section("Batch effects", [_verdict(check) + advice, plot, *_tests(check, "")])


def combat_page(batch: pd.Series, n_cpgs: int, checks: Mapping[str, BatchCheck], statement: Statement) -> Page:
    """The report of ``combat``."""
    sizes = batch.value_counts()
    facts = {
        "Samples": f"{len(batch):,}",
        "CpGs": f"{n_cpgs:,}",
        "Batches": f"{len(sizes):,}",
        "Smallest batch": f"{sizes.min():,}",
    }
    parts: list[str | Table | Plot] = []
    if checks:
        draw = partial(plot_components, variable=str(batch.name))
        panels = tuple(partial(draw, check=check, title=when.capitalize()) for when, check in checks.items())
        parts.append(Plot(panels, f"The first two principal components, coloured by {batch.name}.", height=2.8))
    for when, check in checks.items():
        parts += [f"{when.capitalize()} correction: {_verdict(check)}", *_tests(check, f", {when} correction")]
    return Page(
        "Batch correction",
        f"ComBat on {batch.name}. Tests on these values ignore what the correction spent, so for an EWAS use the "
        f"uncorrected values with C({batch.name}) in the model.",
        facts,
        [Section("Principal components", parts)] if parts else [],
        [statement, SOFTWARE],
    )


def _verdict(check: BatchCheck) -> str:
    count = check.tests["component"].nunique()
    if not count:
        return "The random-matrix rule finds no principal component above the noise."
    found = f"The random-matrix rule finds {counted(count, 'principal component')} above the noise"
    if check.associated:
        return f"{found}, and at least one is associated with {listing(check.associated)} (p < {LEVEL})."
    return f"{found}; none is associated with {listing(check.batches.columns)} (p < {LEVEL})."


def _tests(check: BatchCheck, when: str) -> list[Table]:
    if check.tests.empty:
        return []
    by_component = check.tests.set_index("component").rename_axis("Component")
    table = (100 * by_component["variance"]).groupby(level=0, sort=False).first().to_frame("Variance (%)")
    for variable, rows in by_component.groupby("variable", sort=False):
        table[f"R², {variable}"], table[f"p, {variable}"] = rows["r2"], rows["p"]
    smallest = by_component["p"].groupby(level=0, sort=False).min()
    shown = table[(smallest < LEVEL) | (smallest.index.isin(smallest.index[:_SHOWN_COMPONENTS]))]
    return [Table(shown, f"One-way analysis of variance of the leading components{when}.")]
