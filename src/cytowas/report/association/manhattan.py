"""P-values along the genome."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cytowas.defaults import HIT_FDR
from cytowas.errors import counted
from cytowas.io.annotation.positions import build_of
from cytowas.numerics import Flags, Floats
from cytowas.report.labels import BELOW_NAMES, name_from_above
from cytowas.report.page import Plot
from cytowas.report.style import BLUE, GREY, INK, ORANGE, PALE, SKY, p_in_words, points, short, strength

# The usual threshold for the EPIC array, at which its correlated CpGs have a family-wise error rate of 5%.
_EPIGENOME_WIDE, _LARGEST_ARRAY = 9e-8, 1_000_000
_GAP = 0.006
_MOST_NAMES = 10
# An axis that would pass the second height is logarithmic above the first, so that the thresholds stay apart.
_LINEAR, _TALL = 10, 40


def epigenome_wide(n_tested: int) -> float:
    """The p-value that is significant epigenome-wide; for more CpGs than an array has, Bonferroni's."""
    return _EPIGENOME_WIDE if n_tested <= _LARGEST_ARRAY else 0.05 / n_tested


def plot_manhattan(ax: Axes, results: pd.DataFrame) -> Axes:
    """Draw an annotated table (``chr``, ``pos``, ``p``, ``fdr``), naming the strongest hits by gene or else by ID."""
    placed = results.filter(["chr", "pos", "gene", "p", "fdr"]).dropna(subset=["chr", "pos", "p"])
    x, odd = _along_genome(ax, placed)
    y, hits = strength(placed["p"]), (placed["fdr"] < HIT_FDR).to_numpy()
    for part, colour in ((~hits & ~odd, GREY), (~hits & odd, PALE)):
        points(ax, x[part], y[part], colour, 2.4, cells=(700, 200))
    many = hits.sum() > 200
    for part, colour in ((hits & ~odd, BLUE), (hits & odd, SKY if many else BLUE)):
        points(ax, x[part], y[part], colour, 2.6 if many else 4, cells=(700, 2000))

    threshold = epigenome_wide(results["p"].count())
    line = float(strength(threshold))
    ax.axhline(line, color=ORANGE, linewidth=0.7, label=f"Epigenome-wide, {p_in_words(threshold)}")
    if n_hits := (results["fdr"] < HIT_FDR).sum():
        # Benjamini and Hochberg's cut-off, which lies between the weakest hit and the strongest other CpG.
        height = float(strength(HIT_FDR * n_hits / results["fdr"].count()))
        ax.axhline(height, color=INK, linestyle="--", linewidth=0.6, label=f"FDR {HIT_FDR}")
    ax.legend(loc="upper right", bbox_to_anchor=(1, -0.09), ncols=2, fontsize="small", borderpad=0, borderaxespad=0)
    _heights(ax, y.max(initial=line), BELOW_NAMES if hits.any() else 0.95)
    name_hits(ax, placed, x, y, hits)
    return ax


def _along_genome(ax: Axes, placed: pd.DataFrame) -> tuple[Floats, Flags]:
    """Set up the axis. Returns each CpG's place on it, and whether its chromosome takes the second shade."""
    build, positions = short(build_of(placed) or "build not named"), placed["pos"].to_numpy(float)
    ends = placed.groupby("chr", observed=True)["pos"].max().astype(float)
    chromosome = ends.index.get_indexer(placed["chr"])
    ax.margins(x=0.01)
    if len(ends) == 1:
        ax.set_xlabel(f"Position on {short(ends.index[0])} (Mb, {build})", loc="left")
        return positions / 1e6, chromosome > 0
    widths = ends + _GAP * ends.sum()
    starts = widths.cumsum() - widths
    names = [short(str(name).removeprefix("chr")) for name in ends.index]
    crowded = ("19", "21") if len(ends) > 20 else ()
    ax.set_xticks(starts + ends / 2, ["" if name in crowded else name for name in names], fontsize="small")
    ax.set_xlabel(f"Chromosome ({build})", loc="left")
    return starts.to_numpy()[chromosome] + positions, chromosome % 2 == 1


def _heights(ax: Axes, highest: float, share: float) -> None:
    """Make the highest point lie at this share of the axis."""
    ax.set_ylabel("−log₁₀ p")
    ax.locator_params(axis="y", integer=True, steps=[1, 2, 5, 10])
    if highest > _TALL:
        ax.set_yscale("symlog", linthresh=_LINEAR, linscale=0.8)
        ax.set_ylabel(f"−log₁₀ p (log scale above {_LINEAR})")
    scale = ax.yaxis.get_transform()
    ax.set_ylim(0, scale.inverted().transform(scale.transform([highest]) / share)[0])
    ticks = [0, 5, 10, 20, 50, 100, 200, 300] if highest > _TALL else ax.get_yticks()
    ticks = [tick for tick in ticks if 0 <= tick <= 1.05 * highest]
    ax.set_yticks(ticks, [f"{tick:g}" for tick in ticks])


def name_hits(ax: Axes, placed: pd.DataFrame, x: Floats, y: Floats, hits: Flags) -> None:
    """Name the strongest hits of a table that was drawn at ``x`` and ``y``."""
    rows = np.flatnonzero(hits)
    rows = rows[np.argsort(-y[rows], kind="stable")[: 100 * _MOST_NAMES]]
    top = placed.iloc[rows]
    top = top.reindex(columns=["gene", "chr", "pos"]).astype({"gene": str, "chr": str, "pos": float})
    # One name for each gene, and for each peak: the 100 kb around its strongest CpG.
    named: dict[str, tuple[int, bool]] = {}
    peaks: list[tuple[str, float]] = []
    for row, cpg, gene, chromosome, pos in zip(
        rows, top.index, top["gene"].fillna(""), top["chr"], top["pos"], strict=True
    ):
        name = short(gene.split(";")[0], 12) or short(cpg, 16)
        if name not in named and not any(chromosome == other and abs(pos - at) < 50_000 for other, at in peaks):
            named[name] = int(row), bool(gene)
            peaks.append((chromosome, pos))
        if len(named) == _MOST_NAMES:
            break
    if named:
        chosen = [row for row, _ in named.values()]
        name_from_above(ax, x[chosen], y[chosen], list(named), [is_gene for _, is_gene in named.values()])


def manhattan(results: pd.DataFrame) -> list[Plot]:
    """The figure for a report, or nothing if no tested CpG has a position."""
    if "pos" not in results or not (results["pos"].notna() & results["p"].notna()).any():
        return []
    caption = f"P-values along the genome. Hits at a false discovery rate of {HIT_FDR} are blue, the strongest named."
    if unplaced := (results["pos"].isna() & results["p"].notna()).sum():
        caption += f" Not shown: {counted(unplaced, 'CpG')} with no position."
    return [Plot((partial(plot_manhattan, results=results),), caption, height=3.2)]
