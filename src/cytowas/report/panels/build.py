"""The report of ``panel build``."""

from functools import partial

from cytowas.report.page import SOFTWARE, Page, Plot, Section, Table
from cytowas.report.panels import plots
from cytowas.report.panels.evaluation import agreement_plots, readable
from cytowas.selection.building import Build, Selected
from cytowas.selection.validation import ELSEWHERE, Validation

_MIXTURES = {
    "simulated": "Simulated mixtures of purified samples that took no part in their fold's selection or means. On "
    "other chips, expect the error for another laboratory, which adds simulated impurity of the sorts, dye and probe "
    "bias, and compression of the beta scale. Tissue with other cell types will have larger errors.",
    "measured": "The mixtures with measured fractions, each estimated by a panel that was built without it.",
}


def build_page(build: Build) -> Page:
    """The held-out error first, and then the markers and how they were chosen."""
    panel, validation = build.selected.panel, build.validation
    facts = {"Markers": f"{len(panel.means):,}", "Cell types": str(len(panel.cell_types))}
    facts["Purified samples"] = f"{len(build.labels):,}"
    if validation:
        facts |= {f"Held-out RMSE, {name} (points)": f"{100 * rmse:.2f}" for name, rmse in validation.rmse.items()}
    heat_map = partial(plots.plot_heat_map, betas=build.betas, labels=build.labels)
    markers = Plot((heat_map,), "The purified samples at the markers. Look into any that lies among another type.", 4.2)
    unknown = ["This build was not cross-validated, so its accuracy is unknown."]
    return Page(
        "Marker panel",
        f"{panel.description}. Pass this folder as --panel.",
        facts,
        [
            Section("Cross-validated error", _errors(validation) if validation else unknown),
            Section("Markers", [markers, *_choice(build.selected)]),
        ],
        [*build.methods, SOFTWARE],
    )


def _errors(validation: Validation) -> list[str | Table | Plot]:
    parts: list[str | Table | Plot] = []
    scores = validation.scores
    shown = validation.pairs[(validation.pairs["method"] == "auto") & (validation.pairs["mixtures"] != ELSEWHERE)]
    for name, pairs in shown.groupby("mixtures", sort=False):
        own = scores[(scores["mixtures"] == name) & (scores["method"] == "auto")].drop(columns=["mixtures", "method"])
        own = own.dropna(axis=1, how="all")
        parts.append(agreement_plots(pairs, "Measured" if name == "measured" else "True", _MIXTURES[name]))
        parts.append(Table(readable(own), "The method auto on those mixtures, in percentage points."))
    means = scores.groupby(["mixtures", "method"], sort=False)[["r2", "rmse", "rmse_other_lab"]].mean().reset_index()
    return [*parts, Table(readable(means), "Each --method with this panel, averaged over the cell types.")]


def _choice(selected: Selected) -> list[Plot]:
    if sweep := selected.sweep:
        drawings = (
            partial(plots.plot_sizes, table=sweep.sizes.reset_index()),
            partial(plots.plot_convergence, history=sweep.history),
        )
        return [Plot(drawings, "IDOL's sizes, and its search at the ringed one. Training error is not accuracy.", 2.6)]
    if selected.tuning is not None:
        caption = "The settings tried. These errors chose the ringed one, so they are not its accuracy."
        return [Plot((partial(plots.plot_sizes, table=selected.tuning),), caption, 2.6)]
    return []
