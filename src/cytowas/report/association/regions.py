"""Regions in a report: their table, and a plot of one with its surroundings."""

import re
from functools import partial
from itertools import cycle
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from cytowas.association.analysis import Association
from cytowas.association.regions import Regions
from cytowas.association.regions.table import LEVEL, region_names, significant
from cytowas.design.model_matrix import Design
from cytowas.errors import InputError, counted
from cytowas.io.annotation.genome import as_chromosomes
from cytowas.io.annotation.positions import build_of, rows_for, split_lists
from cytowas.matrix.blocks import BlockMatrix
from cytowas.numerics import Floats, Integers
from cytowas.report.association.plots import effect_meaning
from cytowas.report.association.values import exposure_of, in_groups, modifier_of, read_values
from cytowas.report.page import Plot, Section, Table
from cytowas.report.style import BLUE, GREEN, GREY, INK, colours, cut, p_in_words, short, wrapped

_TOP, _PLOTTED = 20, 3
_FLANK, _MOST_CPGS, _MOST_GENES = 1000, 5000, 3
_SPAN = re.compile(r"\s*(\w+)\s*:\s*(\d[\d,]*)\s*[-–]\s*(\d[\d,]*)\s*")
_SHADE, _SHORE = "#EAF3F9", "#A8DDCE"


class Span(NamedTuple):
    """A stretch of a chromosome, counted from 1 with both ends included."""

    chromosome: str
    start: int
    end: int

    def __str__(self) -> str:
        return f"{self.chromosome}:{self.start:,}–{self.end:,}"


def span_of(region: int | str, results: pd.DataFrame, regions: pd.DataFrame | None) -> Span:
    """A row number of the regions, a span such as ``chr6:31,650,735-31,651,362``, a CpG or a gene."""
    if not isinstance(region, str):
        if regions is None or not 0 <= region < len(regions):
            have = "were not asked for" if regions is None else f"number {len(regions):,}"
            raise InputError(f"There is no region {region}: the study's regions {have}. Give a span, CpG or gene.")
        row = regions.iloc[region]
        return Span(row["chr"], row["start"], row["end"])
    if match := _SPAN.fullmatch(region):
        start, end = sorted(int(number.replace(",", "")) for number in match.group(2, 3))
        return Span(as_chromosomes(pd.Series([match[1]])).astype(object).fillna(match[1])[0], start, end)
    rows = results[results.index == region]
    if rows.empty and "gene" in results:
        genes = split_lists(results["gene"].reset_index(drop=True).dropna())
        rows = results.iloc[genes.index[genes.str.upper() == region.strip().upper()]]
    if (rows := rows.dropna(subset="pos")).empty:
        raise InputError(f"{region!r} is no CpG or gene with a position here, nor a span such as chr6:1000-2000.")
    rows = rows[rows["chr"] == rows["chr"].mode().iloc[0]]
    return Span(rows["chr"].iloc[0], rows["pos"].min(), rows["pos"].max())


def plot_region(
    ax: Axes,
    betas: BlockMatrix,
    study: Association,
    span: Span,
    annotation: pd.DataFrame | None,
    adjusted: bool = False,
    note: str = "",
) -> Axes:
    """Three tracks inside the axes: each CpG's effect, the groups' values, and the genes and islands."""
    rows = _rows_around(study.table, span)
    table = study.table.iloc[rows]
    x, features = table["pos"].to_numpy(float), _features(table, annotation)
    strip = 0.06 * len(features)
    half = (1 - strip) / 2
    ax.set_axis_off()
    tracks = [ax.inset_axes((0, strip + half + 0.03, 1, half - 0.03))]
    tracks.append(ax.inset_axes((0, strip + 0.02, 1, half - 0.03), sharex=tracks[0]))
    _effects(tracks[0], x, table, (x >= span.start) & (x <= span.end))
    _values(tracks[1], x, read_values(betas, study.design, rows, adjusted), study.design)
    tracks[1].set_ylabel("Adjusted beta" if adjusted else "Beta value")
    low, high = min(x[0], span.start), max(x[-1], span.end)
    margin = max(0.02 * (high - low), 10)
    if features:
        tracks.append(ax.inset_axes((0, 0, 1, strip), sharex=tracks[0]))
        _draw_features(tracks[2], x, features, margin / 4)
    for track in tracks:
        track.axvspan(span.start - margin / 3, span.end + margin / 3, color=_SHADE, linewidth=0, zorder=0)
        track.tick_params(labelbottom=track is tracks[-1], bottom=track is tracks[-1])
        track.spines[["top", "right"]].set_visible(False)
    build = short(build_of(study.table) or "build not named")
    tracks[-1].set(xlim=(low - margin, high + margin), xlabel=f"Position on {span.chromosome} ({build})")
    tracks[-1].xaxis.set(major_locator=MaxNLocator(5, integer=True), major_formatter="{x:,.0f}")
    lines = f"{span}{note}", f"Effects are the {effect_meaning(study.design)}"
    ax.set_title("\n".join(wrapped(ax, line) for line in lines), fontsize="medium")
    return ax


def _rows_around(results: pd.DataFrame, span: Span) -> Integers:
    flank = max(min(span.end - span.start, _FLANK), _FLANK // 4)
    near = (results["chr"] == span.chromosome) & results["pos"].between(span.start - flank, span.end + flank)
    rows = np.flatnonzero(near.fillna(False) & results["p"].notna())
    if not 0 < len(rows) <= _MOST_CPGS:
        raise InputError(f"{span} has {counted(len(rows), 'tested CpG')}; a plot can show 1 to {_MOST_CPGS:,}.")
    return rows[np.argsort(results["pos"].iloc[rows].to_numpy(float), kind="stable")]


def _effects(ax: Axes, x: Floats, table: pd.DataFrame, inside: np.ndarray) -> None:
    effect = table["effect"].to_numpy()
    low, high = (table.get(name, effect + z * table["se"]) for name, z in (("ci_low", -1.96), ("ci_high", 1.96)))
    ax.axhline(0, color=INK, linewidth=0.5)
    for part, colour in ((~inside, GREY), (inside, BLUE)):
        ax.vlines(x[part], low[part], high[part], color=colour, linewidth=0.8)
        ax.plot(x[part], effect[part], "o", color=colour, markersize=3.5 if len(x) < 80 else 2, markeredgewidth=0)
    ax.set_ylabel("Effect (95% CI)" if low.notna().any() else "Effect")


def _values(ax: Axes, x: Floats, values: Floats, design: Design) -> None:
    """Each group's mean, in a band between its quartiles; or a line for each level of a variable that modifies it."""
    groups, (modifier, strata) = in_groups(exposure_of(design)), modifier_of(design)
    levels, lines, names = groups.cat.categories, [], []
    for (stratum, part), dashes in zip(strata.items(), cycle(["-", "--", ":", "-."])):
        for level, colour in zip(levels, colours(len(levels)), strict=True):
            inside = pd.DataFrame(values[:, (groups == level).to_numpy() & part].T)
            if not modifier:
                ax.fill_between(x, inside.quantile(0.25), inside.quantile(0.75), color=colour, alpha=0.2, linewidth=0)
            lines += ax.plot(x, inside.mean(), marker="o", linestyle=dashes, color=colour, markersize=2, linewidth=0.9)
            names.append(short(level, 16) + f", {stratum}" * bool(modifier))
    title = short(groups.name, 16) + f", {modifier}" * bool(modifier)
    ax.legend(lines, names, title=title, loc="center left", bbox_to_anchor=(1, 0.5), ncols=len(lines) // 10 + 1)


def _features(table: pd.DataFrame, annotation: pd.DataFrame | None) -> list[tuple[str, dict[str, np.ndarray]]]:
    """A row for each gene and one for islands: its name, and by colour the CpGs that the annotation puts there."""
    features = []
    if "gene" in table:
        genes = split_lists(table["gene"].reset_index(drop=True).dropna())
        for gene in genes.value_counts().index[:_MOST_GENES]:
            features.append((short(gene, 14), {INK: np.isin(np.arange(len(table)), genes.index[genes == gene])}))
    if annotation is not None and "island" in annotation:
        relation = rows_for(annotation, table.index)["island"]
        parts = {_SHORE: (relation == "Shore").to_numpy(), GREEN: (relation == "Island").to_numpy()}
        if any(part.any() for part in parts.values()):
            features.append(("Island, shore", parts))
    return features


def _draw_features(ax: Axes, x: Floats, features: list[tuple[str, dict[str, np.ndarray]]], pad: float) -> None:
    for height, (_, parts) in enumerate(features):
        for colour, flags in parts.items():
            edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
            bars = [(x[first] - pad, x[beyond - 1] - x[first] + 2 * pad) for first, beyond in edges]
            ax.broken_barh(bars, (height - 0.2, 0.4), color=colour, linewidth=0)
    ax.set_yticks(range(len(features)), [name for name, _ in features], fontsize="small")
    for label, (_, parts) in zip(ax.get_yticklabels(), features, strict=True):
        label.set_fontstyle("italic" if INK in parts else "normal")
    ax.set_ylim(len(features) - 0.4, -0.5)
    ax.tick_params(left=False)
    ax.spines["left"].set_visible(False)


def region_table(regions: pd.DataFrame) -> Table:
    """The strongest regions, of one study or pooled."""
    top, by_dmrff = regions.head(int(np.clip(len(significant(regions)), _TOP // 4, _TOP))), "z" in regions
    names = {"gene": "Gene", "n_cpgs": "CpGs", "effect": "Effect", "p": "p"}
    names |= {"p_familywise": "Bonferroni p"} if by_dmrff else {"p_familywise": "Family-wise p", "fdr": "FDR"}
    shown = top.filter(list(names)).rename(columns=names).set_axis(pd.Index(region_names(top), name="Region"))
    if "Gene" in shown:
        shown["Gene"] = [cut(genes, 18) for genes in shown["Gene"].fillna("")]
    effect = "in units of a CpG's standard deviation" if by_dmrff else "the mean of its CpGs' effects"
    return Table(shown, f"The {counted(len(top), 'strongest candidate region')}. A region's effect is {effect}.")


def regions_section(
    regions: Regions, betas: BlockMatrix, study: Association, annotation: pd.DataFrame | None
) -> Section:
    """The count, the table, and plots of the strongest significant regions."""
    table, called = regions.table, significant(regions.table)
    found = f"{regions.methods[-1]}"
    if regions.method == "scan":
        found += f" Of those, {(called['p_familywise'] < LEVEL).sum():,} had a family-wise p under {LEVEL}." * bool(
            len(called)
        )
    parts: list[str | Table | Plot] = [found, *([region_table(table)] if len(table) else [])]
    for number, name in enumerate(region_names(called.head(_PLOTTED))):
        span, row = span_of(number, study.table, table), table.iloc[number]
        note = f": {counted(row['n_cpgs'], 'CpG')}, family-wise {p_in_words(row['p_familywise'])}"
        draw = partial(plot_region, betas=betas, study=study, span=span, annotation=annotation, note=note)
        caption = f"The region {span} (shaded) and the CpGs around it."
        if not number:
            caption += (
                " Top: each CpG's effect. Below: the groups' mean measured values, with bands between their quartiles. "
                "Any genes and islands (shores paler) are drawn across the CpGs that the annotation assigns to them."
            )
        parts.append(Plot((draw,), caption, 3.9, (f"region_{name}",)))
    return Section("Regions", parts)
