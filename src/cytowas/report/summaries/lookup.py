"""The report of a look-up in published results."""

from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from cytowas.report.page import SOFTWARE, Page, Plot, Section, Table
from cytowas.report.style import BLUE, GREY, INK, cut, points, short
from cytowas.summaries.lookup.comparison import Lookup

_ROWS, _PLOTS = 20, 2
_HITS = {"gene": "Gene", "effect": "Effect", "p": "p", "studies": "Studies", "traits": "Published for"}
_OVERLAP = {
    "published": "Published",
    "tested": "Tested here",
    "hits": "Hits",
    "hits_expected": "Expected",
    "hits_p": "p",
    "replicated": "Replicated",
}
_DIRECTION = {
    "nominal": "p < 0.05",
    "nominal_expected": "Expected",
    "nominal_p": "p",
    "same_sign": "Same sign (%)",
    "same_sign_expected": "Expected (%)",
    "same_sign_p": "p",
    "correlation": "Correlation",
}


def with_effects(replication: pd.DataFrame) -> list[str]:
    """The studies whose effects can be set beside ours."""
    return list(replication.index[replication["signed"] > 0]) if "signed" in replication else []


def plot_effects(ax: Axes, lookup: Lookup, study: str) -> Axes:
    """Our effects against a study's at its published CpGs, with our hits in colour."""
    published = lookup.published
    pairs = lookup.pairs((published.associations["study"] == published.studies.index.get_loc(study)).to_numpy())
    x, y, hit = (pairs[name].to_numpy() for name in ("published_effect", "effect", "hit"))
    ax.axhline(0, color=INK, linewidth=0.6)
    ax.axvline(0, color=INK, linewidth=0.6)
    size = 2.6 if len(pairs) > 500 else 4
    points(ax, x[~hit], y[~hit], GREY, size)
    points(ax, x[hit], y[hit], BLUE, size + 1)
    r = lookup.replication.loc[study, "correlation"]
    title = short(study, 34) + ("" if pd.isna(r) else f", r = {r:.2f}".replace("-", "−"))
    ax.set(title=title, xlabel="Published effect", ylabel="Effect here")
    ax.locator_params(nbins=5)
    return ax


def lookup_page(lookup: Lookup, hits: pd.DataFrame) -> Page:
    """The report of ``lookup``."""
    known = hits["known"].sum()
    facts = {
        "Hits": f"{len(hits):,}",
        "Known": f"{known:,}",
        "Not found": f"{len(hits) - known:,}",
        "Published studies": f"{len(lookup.replication):,}",
    }
    top = hits.head(_ROWS).filter(list(_HITS))
    for column, width in (("gene", 16), ("traits", 60)):
        if column in top:
            top[column] = top[column].map(partial(cut, most=width), na_action="ignore")
    table = Table(top.rename(columns=_HITS).rename_axis("CpG"), "The strongest hits. hits.csv has them all.")
    sections = [Section("Hits", [table if len(hits) else "There are no hits."]), Section("Replication", _parts(lookup))]
    return Page("Look-up", "These results beside published ones.", facts, sections, [*lookup.methods, SOFTWARE])


def _parts(lookup: Lookup) -> list[str | Table | Plot]:
    top = lookup.replication.head(_ROWS)
    top = top.set_axis(pd.Index([cut(name, 40) for name in top.index], name="Study"))
    for column in top.columns.intersection(["same_sign", "same_sign_expected"]):
        top[column] = 100 * top[column] / top["signed"]
    parts: list[str | Table | Plot] = [
        Table(
            top.filter(list(_OVERLAP)).rename(columns=_OVERLAP),
            "Each study's CpGs that are hits here, against the number expected of matched CpGs. Replicated CpGs have "
            "the published sign, and pass a Bonferroni correction for the study's CpGs.",
        )
    ]
    if len((shown := top.filter(list(_DIRECTION))).columns):
        caption = (
            "Each study's CpGs with p < 0.05 here in the published direction, and with the published sign at any p."
        )
        parts.append(Table(shown.rename(columns=_DIRECTION), caption))
    if studies := with_effects(lookup.replication)[:_PLOTS]:
        panels = tuple(partial(plot_effects, lookup=lookup, study=study) for study in studies)
        parts.append(Plot(panels, "Effects at the published CpGs. Our hits are blue."))
    if lookup.matched_on is not None:
        parts.append(
            "The p-values take CpGs as independent. Cell composition or a batch moves many together, so trust them "
            "only as far as this study was corrected for those."
        )
    return parts
