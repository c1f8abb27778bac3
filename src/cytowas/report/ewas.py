"""The report of ``ewas``."""

from functools import partial

import numpy as np
import pandas as pd

from cytowas.association.analysis import FDR, Analysis
from cytowas.deconvolution.composition import Composition
from cytowas.model.design import Design
from cytowas.report.association import labelled, plot_qq, plot_shift, plot_volcano
from cytowas.report.composition import fit_section, plot_groups, plot_links, plot_samples
from cytowas.report.page import Page, Plot, Section, Table

_TOP = 20


def ewas_page(analysis: Analysis) -> Page:
    """Results first, then what the correction changed, then the composition behind it."""
    adjusted, composition = analysis.adjusted, analysis.adjustment.composition
    design = adjusted.design
    sections = [_results(analysis)]
    if adjusted is not analysis.unadjusted:
        sections.append(_correction(analysis))
    if composition is not None and analysis.fraction_links is not None:
        sections += [
            _composition(composition, analysis.fraction_links, analysis.unadjusted.design),
            fit_section(composition),
        ]
    facts = {
        "Samples": f"{len(design.samples):,}",
        "CpGs tested": f"{adjusted.n_tested:,}",
        f"Hits at FDR {FDR}": f"{adjusted.n_hits:,}",
        "Inflation λ": f"{adjusted.inflation:.2f}",
    }
    lead = f"Model: {design.formula}. {analysis.adjustment.summary}"
    return Page(f"Epigenome-wide association with {design.tested}", lead, facts, sections, analysis.methods)


def _results(analysis: Analysis) -> Section:
    table = analysis.adjusted.table
    rows = table["p"].reset_index(drop=True).dropna().nsmallest(_TOP).index
    names = {"effect": "Effect", "se": "SE", "p": "p", "fdr": "FDR", "n": "n"}
    top = table.iloc[rows][list(names)].rename(columns=names).rename_axis("CpG")
    if not table["effect"].equals(table["delta_beta"]):
        top.insert(2, "Δβ", table["delta_beta"].to_numpy()[rows])
    if analysis.adjusted is not analysis.unadjusted:
        top[["Unadjusted effect", "Unadjusted p"]] = analysis.unadjusted.table.iloc[rows][["effect", "p"]].to_numpy()
    plot = Plot(
        (partial(plot_qq, studies=labelled(analysis)), partial(plot_volcano, study=analysis.adjusted)),
        "Left: quantile-quantile plot; the grey band holds 95% of independent null p-values. Right: volcano plot, "
        f"with hits at a false discovery rate of {FDR} in blue.",
        height=3.5,
    )
    caption = (
        f"The {len(top)} CpGs with the smallest p-values. Effects are per unit of {analysis.adjusted.design.tested}."
    )
    return Section("Results", [plot, Table(top, caption)])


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
        "Associations that vanish after the correction run through cell composition or a latent factor. If the "
        "exposure itself changes composition, they are real but indirect; the adjusted results are the direct effects."
    )
    return Section(
        "Adjusted beside unadjusted", [Table(counts, f"Hits at a false discovery rate of {FDR}."), plot, reading]
    )


def _composition(composition: Composition, links: pd.DataFrame, design: Design) -> Section:
    fractions, groups = composition.fractions, _groups(design)
    table = (100 * links[["mean", "effect", "se"]]).set_axis(["Mean (%)", "Effect (points)", "SE"], axis=1)
    return Section(
        "Cell composition",
        [
            Plot(
                (partial(plot_samples, fractions=fractions, groups=groups),),
                f"Estimated composition of each sample, by {design.tested}.",
                height=2.6,
            ),
            Plot(
                (
                    partial(plot_groups, fractions=fractions, groups=groups),
                    partial(plot_links, links=links, exposure=design.tested),
                ),
                f"Left: fractions by {design.tested}. Right: each fraction's link to it, with bars of two "
                "standard errors.",
            ),
            Table(table.assign(p=links["p"]).rename_axis("Cell type"), f"Each fraction regressed on {design.formula}."),
        ],
    )


def _groups(design: Design) -> pd.Series:
    """The exposure's few values, or else its thirds."""
    exposure = design.columns[design.tested]
    if exposure.nunique() > 4:
        edges = np.unique(exposure.quantile([0, 1 / 3, 2 / 3, 1]))
        groups = pd.cut(exposure, edges, labels=False, include_lowest=True)
        spans = exposure.groupby(groups).agg(lambda values: f"{values.min():.4g} to {values.max():.4g}")
        return groups.map(spans).astype(pd.CategoricalDtype(spans.unique()))
    groups = exposure.astype("category")
    if design.tested.endswith("]") and list(groups.cat.categories) == [0, 1]:
        level = design.tested[:-1].rpartition("[")[2]
        return groups.cat.rename_categories([f"Not {level}", level])
    return groups.cat.rename_categories(lambda value: f"{design.tested[:16]} = {value:.10g}")
