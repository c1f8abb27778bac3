"""The report of ``ewas``."""

from functools import partial

import numpy as np
import pandas as pd

from cytowas.association.analysis import FDR, Analysis
from cytowas.association.cell_specific import CellSpecific
from cytowas.design.model_matrix import Design
from cytowas.report.association.factors import factor_sections
from cytowas.report.association.manhattan import manhattan
from cytowas.report.association.participants import participants_section
from cytowas.report.association.plots import (
    effect_meaning,
    effect_unit,
    headline,
    labelled,
    plot_qq,
    plot_shift,
    plot_volcano,
)
from cytowas.report.association.values import exposure_of, in_groups
from cytowas.report.page import Page, Plot, Section, Table
from cytowas.report.panels.composition import fit_section, plot_groups, plot_links, plot_samples
from cytowas.report.style import cut

_TOP = 20


def ewas_page(
    analysis: Analysis, fractions: pd.DataFrame | None, within: CellSpecific | None, table_one: pd.DataFrame
) -> Page:
    """Results first, then what the correction changed, then the composition behind it."""
    adjusted, composition = analysis.adjusted, analysis.adjustment.composition
    design = adjusted.design
    sections = [_results(analysis)]
    if adjusted is not analysis.unadjusted:
        sections.append(_correction(analysis))
    sections += factor_sections(analysis)
    if within is not None:
        sections.append(_within_cell_types(within))
    if fractions is not None and analysis.fraction_links is not None:
        sections.append(_composition(fractions, analysis.fraction_links, analysis.unadjusted.design))
    if composition is not None:
        sections.append(fit_section(composition))
    sections.append(participants_section(table_one))
    facts = {
        "Samples": f"{len(design.samples):,}",
        "CpGs tested": f"{adjusted.n_tested:,}",
        f"Hits at FDR {FDR}": f"{adjusted.n_hits:,}",
        f"At Bonferroni {FDR}": f"{adjusted.n_bonferroni_hits:,}",
    }
    if adjusted.n_strict_hits not in (None, adjusted.n_hits):
        facts["Hits adjusted for every factor"] = f"{adjusted.n_strict_hits:,}"
    facts["Inflation λ"] = f"{adjusted.inflation:.2f}"
    if np.isfinite(adjusted.empirical_null.inflation):
        facts["λ of the null CpGs"] = f"{adjusted.empirical_null.inflation:.2f}"
    lead = f"Model: {design.formula}. {analysis.adjustment.summary}"
    return Page(headline(design), lead, facts, sections, analysis.methods)


def _results(analysis: Analysis) -> Section:
    table, design, null = analysis.adjusted.table, analysis.adjusted.design, analysis.adjusted.empirical_null
    rows = table["p"].reset_index(drop=True).dropna().nsmallest(_TOP).index
    names = {
        "gene": "Gene",
        "effect": "Effect",
        "delta_beta": "Δβ",
        "se": "SE",
        "f": "F",
        "p": "p",
        "fdr": "FDR",
        "n": "n",
        "probe_flags": "Probe flags",
    }
    top = table.iloc[rows].filter(list(names)).dropna(axis=1, how="all").rename(columns=names).rename_axis("CpG")
    if table["effect"].equals(table["delta_beta"]):
        top = top.drop(columns="Δβ")
    if "status" in table and (status := table["status"].iloc[rows]).ne("fitted").any():
        top["Fit"] = status.astype(str).to_numpy()
    if "pos" in table:
        places = table.iloc[rows]
        top.insert(0, "Position", (places["chr"].astype(str) + ":" + places["pos"].astype(str)).to_numpy())
    if "Gene" in top:
        top["Gene"] = top["Gene"].fillna("").map(lambda genes: cut(genes, 18))
    plot = Plot(
        (partial(plot_qq, studies=labelled(analysis)), partial(plot_volcano, study=analysis.adjusted)),
        "Left: quantile-quantile plot; the grey band holds 95% of independent null p-values. Right: volcano plot, "
        f"with hits at a false discovery rate of {FDR} in blue.",
        height=3.5,
    )
    parts: list[str | Table | Plot] = [plot, *manhattan(table)]
    if np.isfinite(null.inflation):
        bias = f" and a bias of {null.bias:z.2f} standard errors" if np.isfinite(null.bias) else ""
        parts.append(
            f"The usual λ, {analysis.adjusted.inflation:.2f}, rises with real associations as well as with "
            "confounding. "
            f"An empirical null, fitted apart from the associations, has λ = {null.inflation:.2f}{bias}."
        )
    caption = f"The {len(top)} CpGs with the smallest p-values. Effects are the {effect_meaning(design)}."
    return Section("Results", [*parts, Table(top, caption)])


def _within_cell_types(within: CellSpecific) -> Section:
    types = within.types
    overview = pd.DataFrame(
        {
            "Mean fraction (%)": 100 * types["mean_fraction"],
            "Hits": types["hits"].astype(object).mask(types["too_rare"], "too rare to estimate"),
            "Detectable effect": types["detectable"],
        }
    )
    names = {"cell_type": "Cell type", "effect": "Effect", "se": "SE", "p": "p", "fdr": "FDR"}
    top = within.table.nsmallest(_TOP // 2, "p")[list(names)].rename(columns=names).rename_axis("CpG")
    return Section(
        "Effects within cell types",
        [
            within.power,
            Table(overview.rename_axis("Cell type"), f"Hits at a false discovery rate of {FDR} within each type."),
            Table(top, "The strongest effects within a cell type. Noise can carry an estimate beyond ±1."),
        ],
    )


def _correction(analysis: Analysis) -> Section:
    studies = labelled(analysis)
    before, after = (study.table["fdr"].to_numpy() < FDR for study in studies.values())
    counts = pd.DataFrame(
        {
            "Hits": [before.sum(), after.sum()],
            "Only in this model": [(before & ~after).sum(), (after & ~before).sum()],
            "Inflation λ": [study.inflation for study in studies.values()],
            "Residual df": [study.design.residual_df for study in studies.values()],
        },
        pd.Index(list(studies), name="Model"),
    )
    plot = Plot(
        tuple(partial(plot_shift, analysis=analysis, column=column) for column in ("effect", "p")),
        "Each CpG before and after the correction. Hits of the adjusted model are blue; on the line nothing changed.",
    )
    reading = (
        "A hit whose effect shrinks after the correction runs through cell composition or a latent factor; if the "
        "exposure itself changes composition, it is real but indirect. A hit that is lost while its effect stays has "
        "only lost precision."
    )
    rows = analysis.adjusted.table["p"].reset_index(drop=True).dropna().nsmallest(_TOP // 2).index
    columns = {
        f"{heading} {name.lower()}": study.table[column].iloc[rows]
        for column, heading in (("effect", "Effect"), ("p", "p"))
        for name, study in studies.items()
    }
    top = Table(pd.DataFrame(columns).rename_axis("CpG"), f"The {len(rows)} strongest CpGs after the correction.")
    hits = Table(counts, f"Hits at a false discovery rate of {FDR}.")
    return Section("With and without the correction", [hits, plot, top, reading])


def _composition(fractions: pd.DataFrame, links: pd.DataFrame, design: Design) -> Section:
    groups = in_groups(exposure := exposure_of(design))
    if not isinstance(exposure.dtype, pd.CategoricalDtype):
        groups = groups.cat.rename_categories(lambda values: f"{cut(exposure.name, 16)}: {values}")
    table = (100 * links[["mean", "effect", "se"]]).set_axis(["Mean (%)", "Effect (points)", "SE"], axis=1)
    return Section(
        "Cell composition",
        [
            Plot(
                (partial(plot_samples, fractions=fractions, groups=groups),),
                f"Composition of each sample, by {groups.name}.",
                height=2.6,
            ),
            Plot(
                (
                    partial(plot_groups, fractions=fractions, groups=groups),
                    partial(plot_links, links=links, unit=effect_unit(design)),
                ),
                f"Left: fractions by {groups.name}. Right: each fraction's link to {design.tested_in_words}, with "
                "bars of two standard errors.",
            ),
            Table(
                table.dropna(axis=1, how="all").assign(p=links["p"]).rename_axis("Cell type"),
                f"Each fraction regressed on {design.formula}.",
            ),
        ],
    )
