"""The report of an analysis plan."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, partial
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection

from cytowas.association.plans.finished import Finished
from cytowas.defaults import HIT_FDR
from cytowas.errors import counted, listing
from cytowas.methods import Citation, Statement
from cytowas.numerics import Floats
from cytowas.report.association.qq import null_band
from cytowas.report.page import Page, Plot, Section, Table
from cytowas.report.style import BLUE, INK, p_in_words, short, strength

_NAMES = {"exposure": "Exposure", "model": "Model", "stratum": "Stratum"}
_OVERVIEW = _NAMES | {"n": "n", "lambda": "λ", "null_lambda": "Null λ", "hits": "Hits", "status": "Status"}
_STRONGEST = _NAMES | {"cpg": "CpG", "gene": "Gene", "effect": "Effect", "se": "SE", "p": "p", "fdr": "FDR"}
_PER_ROW, _PER_FIGURE, _MOST_HITS = 4, 20, 30
_PANEL = np.array([0.8, 0.64])


def plot_qq_grid(ax: Axes, done: Sequence[tuple[Any, Finished]]) -> Axes:
    """A small QQ plot for each analysis, each in a unit square of one pair of axes: hundreds of axes would be slow."""
    lines, bands, points, band_of = [], [], [], cache(null_band)

    def write(place: Floats, text: str, fontsize: float = 7.5, **options: Any) -> None:
        ax.text(place[0], place[1], text, fontsize=fontsize, in_layout=False, **options)

    for number, (row, record) in enumerate(done):
        ranks, p = map(np.asarray, record.qq)
        (null, low, high), observed, facts = band_of(int(ranks[-1])), strength(p), record.summary
        ends = np.ceil([null[0], max(observed[0], low[0])])
        corner = np.array([number % _PER_ROW + 0.13, -(number // _PER_ROW) - 0.86])

        def at(x: Any, y: Any, corner: Floats = corner, scale: Floats = _PANEL / ends) -> Floats:
            return corner + np.stack([x, y], axis=-1) * scale

        lines += [at([0, 0, ends[0]], [ends[1], 0, 0]), at([0, null[0]], [0, null[0]])]
        bands.append(at(np.r_[null, null[::-1]], np.r_[low, high[::-1]]))
        points.append(at(-np.log10((ranks - 0.5) / ranks[-1]), observed))
        write(corner - 0.02, "0", ha="right", va="top")
        write(at(ends[0], 0) - [0, 0.02], f"{ends[0]:.0f}", ha="center", va="top")
        write(at(0, ends[1]) - [0.02, 0], f"{ends[1]:.0f}", ha="right", va="center")
        title = f"{short(row.exposure, 26)}\n{short(f'{row.model}, {row.stratum}', 26)}"
        write(at(0, ends[1]) + np.array([0, 0.04]), title, fontsize=8.5, va="bottom")
        figures = f"n = {facts['samples']:,}\nλ = {facts['lambda']:.2f}\n{counted(facts['hits'], 'hit')}"
        write(at(0, ends[1]) + np.array([0.04, -0.01]), figures, va="top")
    ax.add_collection(PolyCollection(bands, facecolors="#E8EAED", linewidths=0))
    ax.add_collection(LineCollection(lines, colors=INK, linewidths=0.6))
    ax.plot(*np.concatenate(points).T, "o", color=BLUE, markersize=2.2, markeredgewidth=0)
    ax.set(xlim=(0, _PER_ROW), ylim=(-ceil(len(done) / _PER_ROW), 0))
    ax.set_axis_off()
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
    caption = "Observed against expected −log₁₀ p. The band holds 95% of independent null p-values."
    pages = [done[start : start + _PER_FIGURE] for start in range(0, len(done), _PER_FIGURE)]
    return [Plot((partial(plot_qq_grid, done=some),), caption, 2.1 * ceil(len(some) / _PER_ROW)) for some in pages]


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
