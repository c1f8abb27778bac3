"""The report of an analysis plan."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from cytowas.association.plans.finished import Finished
from cytowas.defaults import HIT_FDR
from cytowas.errors import counted, listing
from cytowas.methods import Citation, Statement
from cytowas.report.association.qq import plot_null_band
from cytowas.report.page import Page, Plot, Section, Table
from cytowas.report.style import BLUE, p_in_words, short, strength

_NAMES = {"exposure": "Exposure", "model": "Model", "stratum": "Stratum"}
_OVERVIEW = _NAMES | {"n": "n", "lambda": "λ", "null_lambda": "Null λ", "hits": "Hits", "status": "Status"}
_STRONGEST = _NAMES | {"cpg": "CpG", "gene": "Gene", "effect": "Effect", "se": "SE", "p": "p", "fdr": "FDR"}
_PER_ROW, _MOST_HITS = 3, 30


def plot_analysis_qq(ax: Axes, names: Any, record: Finished) -> Axes:
    """One analysis's p-values against those expected."""
    ranks, p = map(np.asarray, record.qq)
    facts = record.summary
    plot_null_band(ax, ranks[-1])
    ax.plot(-np.log10((ranks - 0.5) / ranks[-1]), strength(p), "o", color=BLUE, markersize=2.4, markeredgewidth=0)
    ax.set_title(f"{short(names.exposure, 30)}\n{short(f'{names.model}, {names.stratum}', 30)}", fontsize=9, y=1)
    text = f"n = {facts['samples']:,}\nλ = {facts['lambda']:.2f}\n{counted(facts['hits'], 'hit')}"
    ax.text(0.04, 0.98, text, transform=ax.transAxes, va="top")
    ax.set(xlabel="Expected −log₁₀ p", ylabel="Observed −log₁₀ p")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(4, integer=True))
    return ax


def plan_page(summary: pd.DataFrame, records: Sequence[Finished | None]) -> Page:
    """The page, from the summary and the record of each of its rows."""
    done = [(row, record) for row, record in zip(summary.itertuples(), records, strict=True) if record]
    status = summary["status"].value_counts()
    facts = {
        "Analyses": len(summary),
        "With hits": (summary["hits"] > 0).sum(),
        "Failed": status.get("failed", 0),
        "Withheld": status.get("withheld", 0),
    }
    overview = summary[list(_OVERVIEW)].astype(object).rename(columns=_OVERVIEW)
    caption = (
        f"Hits are CpGs at a false discovery rate of {HIT_FDR} within their own analysis. λ is the genomic inflation, "
        "and null λ that of the null CpGs alone, which real associations do not raise."
    )
    sections = [Section("Analyses", [Table(overview, caption)])]
    if len(troubled := summary[summary["reason"].notna()]):
        reasons = troubled[[*_NAMES, "reason"]].rename(columns=_NAMES | {"reason": "Reason"})
        sections.append(Section("Failed or withheld", [Table(reasons, "Withheld analyses keep their full results.")]))
    sections += _warnings(done) + _strongest(done)
    if done:
        sections += [Section("QQ plots", _qq_plots(done)), Section("Models", _models(summary))]
    lead = (
        f"{counted(summary['model'].nunique(), 'model')} and {counted(summary['exposure'].nunique(), 'exposure')}. "
        "This page can name participants: only the folder share is meant to leave the cohort."
    )
    return Page("Analysis plan", lead, {name: f"{n:,}" for name, n in facts.items()}, sections, _methods(done))


def _title(row: Any) -> str:
    return f"{row.exposure} ({row.model}, {row.stratum})"


def _warnings(done: list[tuple[Any, Finished]]) -> list[Section]:
    titles = defaultdict(list)
    for row, record in done:
        for warning in dict.fromkeys(record.warnings):
            titles[warning].append(_title(row))
    parts = [
        f"{'In every analysis' if len(names) == len(done) > 1 else f'In {listing(names, 4)}'}: {warning}"
        for warning, names in titles.items()
    ]
    return [Section("Warnings", parts)] * bool(parts)


def _strongest(done: list[tuple[Any, Finished]]) -> list[Section]:
    hits = [
        {name: getattr(row, name) for name in _NAMES} | cpg
        for row, record in done
        for cpg in record.strongest
        if cpg["fdr"] < HIT_FDR
    ]
    if not hits:
        return []
    n_tests = sum(record.summary["cpgs"] for _, record in done)
    table = pd.DataFrame(hits).nsmallest(_MOST_HITS, "p").filter(list(_STRONGEST)).rename(columns=_STRONGEST)
    caption = (
        f"Up to five from each analysis. Over the whole plan's {n_tests:,} tests, Bonferroni's threshold is "
        f"{p_in_words(0.05 / n_tests)}."
    )
    return [Section("Strongest hits", [Table(table, caption)])]


def _qq_plots(done: list[tuple[Any, Finished]]) -> list[Plot]:
    plots = []
    for start in range(0, len(done), _PER_ROW):
        some = done[start : start + _PER_ROW]
        panels = [partial(plot_analysis_qq, names=row, record=record) for row, record in some]
        blanks = [Axes.set_axis_off] * (_PER_ROW - len(some))
        band = "The band holds 95% of independent null p-values. " * (not start)
        plots.append(Plot((*panels, *blanks), f"{band}{listing(_title(row) for row, _ in some)}.", 2.7))
    return plots


def _models(summary: pd.DataFrame) -> list[Table]:
    columns = _NAMES | {"formula": "Formula", "tested": "Tested", "correction": "Correction"}
    table = summary.dropna(subset="formula")[list(columns)].rename(columns=columns)
    table["Formula"] = "methylation " + table["Formula"].where(table["Formula"].str.startswith("~"))
    table["Formula"] = table["Formula"].fillna(summary["formula"])
    return [Table(table, "Each analysis's folder has its methods paragraph, in methods.txt.")]


def _methods(done: list[tuple[Any, Finished]]) -> list[Statement]:
    """The paragraph of each model's first analysis."""
    statements: list[Statement] = []
    for row, record in {row.model: (row, record) for row, record in reversed(done)}.values():
        own = [Statement(text, tuple(Citation(*each) for each in cited)) for text, cited in record.methods]
        statements[:0] = [own[0]._replace(text=f"For {_title(row)}: {own[0].text}"), *own[1:]]
    return statements
