"""The report of ``compare``."""

from functools import partial

import pandas as pd

from cytowas import __version__
from cytowas.association.analysis import FDR
from cytowas.evaluation.attempts import Success
from cytowas.evaluation.comparison import Comparison
from cytowas.evaluation.verdicts import BLIND_SPOTS, TOLERATED, Check
from cytowas.methods import Statement
from cytowas.report.association.plots import plot_qq
from cytowas.report.evaluation.compare_plots import (
    PANELS_PER_ROW,
    plot_concordance,
    plot_correlations,
    plot_scores,
    plot_upset,
)
from cytowas.report.page import Page, Plot, Section, Table
from cytowas.reproduce.kaushal_table import KAUSHAL_2017

_TOP = 15


def compare_page(comparison: Comparison) -> Page:
    """Which correction to trust, and then how they differ."""
    design, check, ran = comparison.design, comparison.check, comparison.associations
    sections = [*([_check(check)] if check else []), _hits(comparison), _effects(comparison)]
    facts = {
        "Samples": f"{len(design.samples):,}",
        "Corrections run": f"{len(ran)} of {len(comparison.outcomes)}",
        "Hits common to all": f"{len(comparison.common):,}",
    }
    if check and check.best:
        facts["Recommended"] = "no correction" if check.best[0] == "none" else check.best[0]
    lead = f"Model: {design.formula}. {check.advice if check else ''}"
    return Page(f"Corrections compared for {design.tested_in_words}", lead, facts, sections, _methods(comparison))


def _table(frame: pd.DataFrame, names: dict[str, str], caption: str) -> Table:
    return Table(frame[list(names)].rename(columns=names).rename_axis("Correction"), caption)


def _check(check: Check) -> Section:
    scores = check.scores.copy()
    for name in ("sensitivity", "false_share"):
        text = scores[name].map("{:.1%}".format) + " ± " + (100 * scores[f"{name}_se"]).map("{:.1f}".format)
        scores[name] = text.where(scores[f"{name}_se"].notna())
    how = (
        f"Each of {check.n_rounds} rounds rearranged the exposure so that it kept its link to estimated composition "
        f"and latent factors but had no effect, then spiked effects into some of {check.n_cpgs:,} real CpGs: "
        f"in turn sparse, varying between people, and dense. Every other hit is therefore false. {check.link}"
    )
    plot = Plot(
        tuple(partial(plot_scores, scores=check.scores, column=name) for name in ("false_share", "sensitivity")),
        f"Means with two Monte-Carlo errors. The solid line is the promised {FDR:.0%} and the dotted line the "
        f"tolerated {TOLERATED:.0%}. Blue keeps control, orange loses it, and grey is undecided.",
        height=0.8 + 0.22 * len(scores),
    )
    names = {"false_share": "False discovery proportion", "sensitivity": "Sensitivity", "verdict": "Verdict"}
    table = _table(scores, names, "Means over the rounds ± their Monte-Carlo error, in percentage points.")
    return Section("The check on this study's data", [how, plot, table, BLIND_SPOTS])


def _hits(comparison: Comparison) -> Section:
    against, called = comparison.against, comparison.called
    names = {
        "tested": "Tested",
        "hits": "Hits",
        "unique": "Unique",
        "lambda": "λ",
        "overlap_percent": f"Overlap with {against} (%)",
        "overlap_p": "Fisher's p",
        "jaccard": "Jaccard",
    }
    summary = comparison.summary
    caption = (
        f"Hits at a false discovery rate of {FDR}. Overlap is the share of the hits of {against} that a correction "
        "also finds; it, Fisher's test and Jaccard's index count only the CpGs that both tested."
    )
    tiny = summary["overlap_p"] < 1e-300
    parts: list[str | Table | Plot] = [
        _table(summary.assign(overlap_p=summary["overlap_p"].astype(object).mask(tiny, "< 1e−300")), names, caption)
    ]
    if len(called):
        caption = "The largest groups of CpGs that are hits under exactly the marked corrections."
        parts.append(Plot((partial(plot_upset, called=called),), caption, height=1.4 + 0.22 * called.shape[1]))
        parts.append(_most_agreed(comparison))
    return Section("Hits and their overlap", parts)


def _most_agreed(comparison: Comparison) -> Table:
    chosen, called = comparison.associations[comparison.against].table, comparison.called
    tests = chosen.loc[~chosen.index.duplicated(), ["effect", "p"]].reindex(called.index)
    ranked = tests.assign(count=called.sum(axis=1)).reset_index(drop=True)
    rows = ranked.sort_values(["count", "p"], ascending=[False, True]).index[:_TOP]
    names = called.columns.where(called.columns != "none", "no correction")
    table = {
        "Corrections": ranked["count"][rows].to_numpy(),
        "Effect": ranked["effect"][rows].to_numpy(),
        "p": ranked["p"][rows].to_numpy(),
        "Not found by": [", ".join(names[~found]) or "–" for found in called.to_numpy()[rows]],
    }
    caption = f"The CpGs that most corrections find, with the effect and p-value from {comparison.against}."
    return Table(pd.DataFrame(table, called.index[rows].rename("CpG")), caption)


def _effects(comparison: Comparison) -> Section:
    ran, summary = comparison.associations, comparison.summary
    correlations = partial(plot_correlations, correlations=comparison.effect_correlations)
    parts: list[str | Table | Plot] = [
        Plot(
            (partial(plot_qq, studies=ran), correlations),
            "Left: quantile-quantile plot; real signal raises a curve as confounding does. Right: the correlation of "
            "effects between corrections.",
            height=4.0,
        )
    ]
    if len(ran) > 1:
        caption = f"Each correction's effects against those with {comparison.against}. Its own hits are blue."
        n_rows = -(-(len(ran) - 1) // PANELS_PER_ROW)
        parts.append(Plot((partial(plot_concordance, comparison=comparison),), caption, height=0.4 + 1.7 * n_rows))
    names = {
        "covariates": "Covariates added",
        "effects_changed": "Effects changed by over 10% (%)",
        "median_change": "Median change (%)",
        "seconds": "Seconds",
    }
    percents = summary.assign(**{name: 100 * summary[name] for name in ("effects_changed", "median_change")})
    caption = "Changes from the effects without cell-type correction. Shared work is timed where it is first done."
    return Section("P-values and effects", [*parts, _table(percents, names, caption)])


def _methods(comparison: Comparison) -> list[Statement]:
    text = (
        f"With cytowas {__version__} and the model {comparison.design.formula}, "
        f"hits at a false discovery rate of {FDR} were found under each of these treatments of cell composition: "
        f"{', '.join(comparison.associations)}"
    )
    statements = [Statement(text, (KAUSHAL_2017,))]
    for name, outcome in comparison.outcomes.items():
        if isinstance(outcome, Success):
            first, *rest = outcome.adjustment.methods
            statements += [first._replace(text=f"For {name}: {first.text}"), *rest]
    if check := comparison.check:
        statements.append(
            Statement(
                f"Each was checked in {check.n_rounds} rounds, with a rearranged exposure whose effects were spiked "
                f"into some of {check.n_cpgs:,} of the study's CpGs"
            )
        )
    return statements
