"""P-values along the genome."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cytowas.defaults import HIT_FDR as FDR
from cytowas.errors import counted
from cytowas.io.annotation.positions import build_of
from cytowas.report.page import Plot
from cytowas.report.style import BLUE, GREY, INK, points, short, strength

_GAP = 0.004
_LABELS = 6
_PALE = "#C8CCD0"


def plot_manhattan(ax: Axes, results: pd.DataFrame) -> Axes:
    """Draw an annotated table (``chr``, ``pos``, ``p``, ``fdr``), naming the strongest hits' genes."""
    placed = results.dropna(subset=["chr", "pos", "p"])
    ends = placed.groupby("chr", observed=True)["pos"].max().astype(float)
    widths = ends + _GAP * ends.sum()
    starts = widths.cumsum() - widths
    chromosome = ends.index.get_indexer(placed["chr"])
    x = starts.to_numpy()[chromosome] + placed["pos"].to_numpy(float)
    y, hits = strength(placed["p"]), (placed["fdr"] < FDR).to_numpy()
    odd = chromosome % 2 == 1
    for part, colour, size in ((~hits & ~odd, GREY, 2.6), (~hits & odd, _PALE, 2.6), (hits, BLUE, 4)):
        points(ax, x[part], y[part], colour, size, cells=600)
    if hits.any():
        ax.axhline(y[hits].min(), color=INK, linestyle="--", linewidth=0.6)
    if "gene" in placed:
        labelled: list[int] = []
        named = np.flatnonzero(hits & placed["gene"].notna().to_numpy())
        for row in named[np.argsort(-y[named])][: 5 * _LABELS]:
            crowded = (abs(x[labelled] - x[row]) < 0.08 * widths.sum()) & (abs(y[labelled] - y[row]) < 0.07 * y.max())
            if len(labelled) < _LABELS and not crowded.any():
                labelled.append(row)
                gene = short(placed["gene"].iloc[row].split(";")[0], 12)
                ax.annotate(gene, (x[row], y[row]), (0, 3), textcoords="offset points", ha="center", fontsize=7)
    ax.set_xticks(starts + ends / 2, [short(str(name).removeprefix("chr")) for name in ends.index], fontsize=6)
    ax.set(xlabel=f"Chromosome ({short(build_of(results) or 'build not named')})", ylabel="−log₁₀ p")
    ax.set_ylim(0, 1.1 * y.max(initial=1))
    ax.margins(x=0.01)
    return ax


def manhattan(results: pd.DataFrame) -> list[Plot]:
    """The figure for a report, or nothing if no tested CpG has a position."""
    if "pos" not in results or not (results["pos"].notna() & results["p"].notna()).any():
        return []
    caption = f"P-values along the genome. Hits at a false discovery rate of {FDR} are blue."
    if unplaced := (results["pos"].isna() & results["p"].notna()).sum():
        caption += f" Not shown: {counted(unplaced, 'CpG')} with no position."
    return [Plot((partial(plot_manhattan, results=results),), caption, height=2.8)]
