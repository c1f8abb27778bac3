"""The report of an enrichment analysis."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FormatStrFormatter, NullFormatter

from cytowas.defaults import HIT_FDR
from cytowas.report.page import SOFTWARE, Page, Plot, Section, Table
from cytowas.report.style import BLUE, GREY, ORANGE, short, strength
from cytowas.summaries.enrichment.testing import Enrichment

_BARS, _ROWS, _BINS = 15, 25, 40


def plot_sets(ax: Axes, table: pd.DataFrame) -> Axes:
    """The strongest sets' p-values, in colour if they pass the false discovery rate."""
    top = table.head(_BARS)[::-1]
    ax.barh(range(len(top)), strength(top["p"]), color=np.where(top["fdr"] < HIT_FDR, BLUE, GREY))
    ax.set_yticks(range(len(top)), [short(label, 60) for label in _labels(top)], fontsize=8)
    ax.set_xlabel("−log₁₀ p")
    ax.margins(y=0.01)
    return ax


def plot_bias(ax: Axes, enrichment: Enrichment) -> Axes:
    """The share of genes with a hit against their number of probes, and what the test assumed."""
    genes = enrichment.genes.assign(hit=enrichment.genes["score"] > 0)
    bins = genes[["opportunity", "hit", "chance"]].groupby(np.arange(len(genes)) * _BINS // len(genes)).mean()
    ax.plot(bins["opportunity"], 100 * bins["hit"], "o", color=BLUE, markersize=4, label="Observed")
    ax.plot(bins["opportunity"], 100 * bins["chance"], color=ORANGE, label="Assumed by the test")
    label = "Tested CpGs in the gene" if enrichment.unit == "CpG" else "Regions expected in the gene by chance"
    ax.set(xscale="log", xlabel=label, ylabel="Genes with a hit (%)")
    ax.xaxis.set(major_formatter=FormatStrFormatter("%g"), minor_formatter=NullFormatter())
    ax.legend()
    return ax


def enrichment_page(enrichment: Enrichment) -> Page:
    """The report of ``enrich``."""
    table, genes = enrichment.table, enrichment.genes
    top = table.head(_ROWS)
    shown = top[["size", "hits", "expected", "p", "fdr"]].set_axis(["Genes", "Hits", "Expected", "p", "FDR"], axis=1)
    strongest: list[str | Table | Plot] = [
        Plot(
            (partial(plot_sets, table=table),), f"The strongest sets; blue at a false discovery rate of {HIT_FDR}.", 3.4
        ),
        Table(shown.set_axis(pd.Index(_labels(top), name="Set")), "enrichment.csv has every set, with its hit genes."),
    ]
    bias = Plot(
        (partial(plot_bias, enrichment=enrichment),),
        "Genes with more CpGs hold a hit more often. A test that assumes otherwise favours sets of such genes.",
        height=2.6,
    )
    facts = {
        "Hits in genes" if enrichment.unit == "CpG" else "Regions in genes": f"{enrichment.n_hits:,}",
        "Genes with a hit": f"{(genes['score'] > 0).sum():,}",
        "Sets tested": f"{len(table):,}",
        "Sets enriched": f"{len(enrichment.enriched):,}",
    }
    return Page(
        "Gene set enrichment",
        f"Sets from {enrichment.sets.description}, by the {enrichment.method} test.",
        facts,
        [Section("Strongest sets", strongest), Section("Probes per gene", [bias])],
        [*enrichment.methods, SOFTWARE],
    )


def _labels(table: pd.DataFrame) -> list[str]:
    """Many GMT files have a link, or nothing, for a description."""
    plain = table["name"].str.match(r"(?i)https?:|na$|$")
    return [
        key if bare else f"{name} ({key})" for key, name, bare in zip(table.index, table["name"], plain, strict=True)
    ]
