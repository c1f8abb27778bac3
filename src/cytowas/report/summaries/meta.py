"""The report of a meta-analysis."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import special

from cytowas.defaults import HIT_FDR
from cytowas.errors import counted
from cytowas.numerics.significance import inflation
from cytowas.report.association.manhattan import manhattan
from cytowas.report.association.qq import plot_p_values
from cytowas.report.page import SOFTWARE, Page, Plot, Section, Table
from cytowas.report.style import BLUE, GREY, INK, ORANGE, cut, short
from cytowas.summaries.meta.analysis import MetaAnalysis

_ROWS, _FORESTS, _MOST_CURVES = 20, 2, 8
_HALF_WIDTH = special.ndtri(0.975)
_CHECKS = {
    "cpgs": "CpGs",
    "n": "n",
    "lambda": "λ",
    "null_lambda": "Null λ",
    "null_bias": "Null bias",
    "relative_se": "Relative SE",
    "slope": "Slope",
}
_STRONGEST = {
    "gene": "Gene",
    "effect": "Effect",
    "se": "SE",
    "p": "p",
    "fdr": "FDR",
    "direction": "Direction",
    "i2": "I² (%)",
    "p_random": "p, random",
    "p_left_out": "p, one out",
}


def plot_forest(ax: Axes, analysis: MetaAnalysis, position: int) -> Axes:
    """The cohorts' 95% intervals at one CpG, with squares in proportion to their weights, over the pooled ones."""
    row, k = analysis.table.iloc[position], len(analysis.checks)
    effect, se = analysis.cohorts.estimates.of(cpgs=position)
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.hlines(range(k), effect - _HALF_WIDTH * se, effect + _HALF_WIDTH * se, INK, linewidth=0.9)
    ax.scatter(effect, range(k), 6 + 60 * (np.nanmin(se) / se) ** 2, INK, marker="s", linewidths=0)
    for y, suffix, colour in ((k + 0.4, "", BLUE), (k + 1.4, "_random", ORANGE)):
        xs = row[f"effect{suffix}"] + _HALF_WIDTH * row[f"se{suffix}"] * np.array([-1, 0, 1, 0])
        ax.fill(xs, y + np.array([0, 0.3, 0, -0.3]), color=colour, linewidth=0)
    labels = [*(short(name, 18) for name in analysis.checks.index), "Fixed effects", "Random effects"]
    ax.set_yticks([*range(k), k + 0.4, k + 1.4], labels)
    gene = f" ({str(row['gene']).split(';')[0]})" if pd.notna(row.get("gene")) else ""
    spread = "" if np.isnan(row["i2"]) else f", I² = {row['i2']:.0f}%"
    ax.set(title=short(f"{row.name}{gene}", 28) + spread, xlabel="Effect (95% interval)", ylim=(k + 2.1, -0.7))
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.locator_params(axis="x", nbins=4)
    return ax


def plot_pooled_qq(ax: Axes, table: pd.DataFrame) -> Axes:
    """The pooled p-values against those expected."""
    return plot_p_values(ax, {"Random": table["p_random"].to_numpy(), "Fixed": table["p"].to_numpy()})


def plot_cohort_qq(ax: Axes, analysis: MetaAnalysis) -> Axes:
    """The p-values that the cohorts sent; of many cohorts, the most inflated."""
    rows = np.sort(np.argsort(-analysis.checks["lambda"].to_numpy())[:_MOST_CURVES])
    return plot_p_values(ax, {short(analysis.cohorts.names[row], 18): analysis.cohorts.p[row] for row in rows})


def plot_precision(ax: Axes, checks: pd.DataFrame) -> Axes:
    """Precision against the root of n. Cohorts with one scale and one exposure lie on a line through the origin."""
    known = checks.dropna(subset="n")
    x, y = np.sqrt(known["n"].to_numpy(float)), 1 / known["median_se"].to_numpy()
    ax.axline((0, 0), slope=np.median(y / x), color=GREY, linewidth=0.8)
    ax.plot(x, y, "o", color=BLUE)
    labelled: list[int] = []
    # The cohorts furthest from the line are named first, and no name covers another.
    for i in np.argsort(-np.abs(np.log(y / x / np.median(y / x)))):
        if not ((abs(x[labelled] - x[i]) < 0.25 * x.max()) & (abs(y[labelled] - y[i]) < 0.06 * y.max())).any():
            labelled.append(i)
            name = short(known.index[i], 14)
            ax.annotate(name, (x[i], y[i]), (-6, 0), textcoords="offset points", ha="right", va="center", fontsize=8)
    ax.set(xlabel="√n", ylabel="1 / median standard error", xlim=(0, 1.1 * x.max()), ylim=(0, 1.1 * y.max()))
    return ax


def meta_page(analysis: MetaAnalysis) -> Page:
    """The report of ``meta``."""
    table, checks, hits = analysis.table, analysis.checks, analysis.hit_positions
    facts = {
        "Cohorts": f"{len(checks)}",
        **({"Samples": f"{checks['n'].sum():,}"} if checks["n"].notna().all() else {}),
        "CpGs": f"{len(table):,}",
        f"Hits at FDR {HIT_FDR}": f"{len(hits):,}",
        "λ": f"{inflation(table['p'].to_numpy()):.2f}",
    }
    corrected = ", each corrected by its empirical null" if analysis.corrected else ""
    sections = [Section("Pooled results", _pooled(analysis)), Section("Cohorts", _cohorts(analysis))]
    if analysis.regions is not None:
        from cytowas.report.association.regions import region_table

        facts["Regions"] = f"{(analysis.regions['fdr'] < HIT_FDR).sum():,}"
        found = region_table(analysis.regions) if len(analysis.regions) else "There is no candidate region."
        sections.insert(1, Section("Regions", [found]))
    lead = f"Inverse-variance pooling of {len(checks)} cohorts{corrected}."
    return Page("Meta-analysis", lead, facts, sections, [*analysis.methods, SOFTWARE])


def _pooled(analysis: MetaAnalysis) -> list[str | Table | Plot]:
    table = analysis.table
    rows = pd.Series(np.abs(table["z"].to_numpy())).nlargest(_ROWS).index.to_numpy()
    top = table.iloc[rows].assign(p_left_out=analysis.by_cohort(rows, left_out=True)["p"].groupby("cpg").max())
    if "gene" in top:
        top["gene"] = top["gene"].map(lambda genes: cut(genes, 16), na_action="ignore")
    top["i2"] = top["i2"].round().astype("Int64")
    top["direction"] = top["direction"].str.replace("-", "−")
    forests = tuple(partial(plot_forest, analysis=analysis, position=row) for row in rows[:_FORESTS])
    names = tuple(f"forest_{cpg}" for cpg in top.index[:_FORESTS])
    parts: list[str | Table | Plot] = [
        *manhattan(table),
        Table(
            top.filter(list(_STRONGEST)).rename(columns=_STRONGEST).rename_axis("CpG"),
            "The strongest CpGs by fixed effects. Direction has a sign for each cohort, in the order below. The last "
            "column is the largest p when one cohort is left out.",
        ),
        Plot(forests, "The cohorts' effects at the strongest CpGs.", 1.5 + 0.22 * len(analysis.checks), names),
    ]
    if len(hits := analysis.hits):
        parts.append(
            f"Of {counted(len(hits), 'hit')}, {(hits['p'] < 0.05 / len(table)).sum():,} pass a Bonferroni correction, "
            f"{(hits['fdr_random'] < HIT_FDR).sum():,} are also hits with random effects, and "
            f"{(hits['q_p'] < 0.05).sum():,} differ between cohorts (Cochran's Q, p < 0.05)."
        )
    return parts


def _cohorts(analysis: MetaAnalysis) -> list[str | Table | Plot]:
    checks = analysis.checks
    shown = checks[list(_CHECKS)].rename(columns=_CHECKS).rename_axis("Cohort")
    shown["p disagrees (%)"] = (100 * checks["p_mismatch"]).round().astype("Int64")
    panels = [partial(plot_pooled_qq, table=analysis.table), partial(plot_cohort_qq, analysis=analysis)]
    caption = "Pooled p-values with fixed and random effects, and those that the cohorts sent."
    if checks["n"].count() > 1:
        panels.append(partial(plot_precision, checks=checks))
        caption += " Right: cohorts with one scale and a like exposure lie near the line."
    return [
        Table(
            shown,
            "Null λ and bias describe the CpGs that look null. Relative SE compares standard errors at equal n, and "
            "slope compares effects with the other cohorts' at their hits; both are near 1 when cohorts are alike.",
        ),
        Plot(tuple(panels), caption, height=2.9),
    ]
