"""The beta values of single CpGs against the exposure."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cytowas.association.analysis import Association
from cytowas.defaults import HIT_FDR
from cytowas.design.model_matrix import Design
from cytowas.errors import InputError, listing
from cytowas.io.annotation.cpg_ids import base_names
from cytowas.matrix.blocks import BlockMatrix
from cytowas.numerics import Flags, Floats, Integers
from cytowas.numerics.least_squares import fit_rows
from cytowas.report.page import Plot
from cytowas.report.style import INK, box_corners, colours, outlines, p_in_words, short, wrapped

_IN_A_ROW = 3
_FEW_VALUES, _FEWEST_FOR_A_BOX, _MANY = 4, 5, 1000


def exposure_of(design: Design) -> pd.Series:
    """The tested variable as the sample sheet has it."""
    return design.columns.iloc[:, -1] if design.variable is None else design.variable[design.samples]


def in_groups(variable: pd.Series) -> pd.Series:
    """The variable's levels, its few values, or else its thirds."""
    if isinstance(variable.dtype, pd.CategoricalDtype):
        return variable.cat.remove_unused_categories()
    if variable.nunique() <= _FEW_VALUES:
        return variable.astype("category").cat.rename_categories(lambda value: f"{value:.10g}")
    groups = pd.cut(variable, np.unique(variable.quantile([0, 1 / 3, 2 / 3, 1])), labels=False, include_lowest=True)
    spans = variable.groupby(groups).agg(lambda values: f"{values.min():.4g} to {values.max():.4g}")
    return groups.map(spans).astype(pd.CategoricalDtype(spans.unique())).rename(variable.name)


def modifier_of(design: Design) -> tuple[str, dict[str, Flags]]:
    """The label of a variable that interacts with the exposure and its groups' samples, or else one group of all."""
    if design.interaction is None:
        return "", {"": np.full(len(design.samples), True)}
    groups = in_groups(design.interaction.modifier[design.samples])
    return short(groups.name, 14), {short(level, 20): (groups == level).to_numpy() for level in groups.cat.categories}


def read_values(betas: BlockMatrix, design: Design, rows: Integers, adjusted: bool = False) -> Floats:
    """Some CpGs (rows, samples) as measured, or ``adjusted``: less what every term but the tested one explains."""
    values = betas.select_samples(design.samples).read(np.sort(rows))[rows.argsort().argsort()]
    if not adjusted:
        return values
    others = design.columns.to_numpy(float)[:, : -design.n_tested]
    slopes = fit_rows(values, design.basis).coordinates @ np.linalg.inv(design.triangle)[: -design.n_tested].T
    return values - slopes @ (others - others.mean(axis=0)).T


def row_of(results: pd.DataFrame, cpg: str | None) -> int:
    """A CpG's row, by its ID with or without a design suffix; by default that of the smallest p-value."""
    p = results["p"].fillna(2).to_numpy()
    if cpg is None:
        return int(p.argmin())
    if not len(rows := np.flatnonzero(results.index == cpg)):
        rows = np.flatnonzero(base_names(results.index) == cpg)
    if not len(rows):
        raise InputError(f"The study has no CpG {cpg!r}. Its IDs look like {listing(results.index[:3])}.")
    return int(rows[p[rows].argmin()])


def plot_cpg(ax: Axes, y: Floats, study: Association, row: int, adjusted: bool = False) -> Axes:
    """Boxes for an exposure in groups, or else a scatter with its line; in colours if another variable modifies it."""
    design, result = study.design, study.table.iloc[row]
    exposure = exposure_of(design)
    modifier, parts = modifier_of(design)
    grouped = _is_grouped(exposure)
    groups = in_groups(exposure) if grouped else None
    x = exposure.to_numpy(float) if groups is None else groups.cat.codes.to_numpy(float)
    size, opacity = (3.5, 0.8) if len(y) < 150 else (2.2, 0.5) if len(y) < _MANY else (1.2, 0.3)
    width, rng, handles = 0.7 / len(parts), np.random.default_rng(0), []
    for number, (part, colour) in enumerate(zip(parts.values(), colours(len(parts)), strict=True)):
        across, values = x[part & np.isfinite(y)], y[part & np.isfinite(y)]
        if grouped:
            across = across + (number + 0.5) * width - 0.35
            _summarise(ax, across, values, 0.85 * width)
            across = across + 0.6 * width * (rng.random(len(across)) - 0.5)
        elif len(np.unique(across)) > 1:
            ends = np.array([across.min(), across.max()])
            line = np.polynomial.Polynomial.fit(across, values, 1)(ends)
            ax.plot(ends, line, color=colour if modifier else INK, linewidth=1, zorder=3)
        look = {"color": colour, "markersize": size, "alpha": opacity, "rasterized": len(y) >= _MANY}
        handles += ax.plot(across, values, "o", markeredgewidth=0, **look)
    if groups is not None:
        _name_groups(ax, groups[np.isfinite(y)].value_counts(sort=False))
    if modifier:
        ax.legend(handles, parts, title=modifier, loc="center left", bbox_to_anchor=(1, 0.5), handletextpad=0)
    gene = f" ({short(result['gene'].split(';')[0], 12)})" if pd.notna(result.get("gene")) else ""
    test = f"{p_in_words(result['p'])} for {design.tested_in_words}" if pd.notna(result["p"]) else "not tested"
    ax.set_title(f"{short(result.name)}{gene}\n{wrapped(ax, test)}", fontsize="medium")
    ax.set(xlabel=short(exposure.name, 32), ylabel="Adjusted beta value" if adjusted else "Beta value")
    return ax


def _is_grouped(exposure: pd.Series) -> bool:
    return isinstance(exposure.dtype, pd.CategoricalDtype) or exposure.nunique() <= _FEW_VALUES


def _summarise(ax: Axes, positions: Floats, values: Floats, width: float) -> None:
    """Each group's median, in a box of its quartiles if it is large enough to have them."""
    centres, sizes = np.unique(positions, return_counts=True)
    quartiles = [np.quantile(values[positions == centre], [0.25, 0.5, 0.75]) for centre in centres]
    low, middle, high = np.reshape(quartiles, (-1, 3)).T
    x, y = box_corners(centres, width, low, high)
    outlines(ax, x[:, :2], middle[:, None], INK, 1.3)
    outlines(ax, x[sizes >= _FEWEST_FOR_A_BOX], y[sizes >= _FEWEST_FOR_A_BOX], INK, 0.6)


def _name_groups(ax: Axes, sizes: pd.Series) -> None:
    upright = len(sizes) > _FEW_VALUES
    names = [short(level, 12 if upright else 30 // len(sizes)) for level in sizes.index]
    labels = names if upright else [f"{name}\nn = {n:,}" for name, n in zip(names, sizes, strict=True)]
    ax.set_xticks(range(len(sizes)), labels, rotation=90 * upright)
    ax.set_xlim(-0.55, len(sizes) - 0.45)


def top_cpgs(strongest: dict[int, Floats], study: Association) -> list[Plot]:
    """Figures for a report, of the values of some rows of the results; one row of them unless all are hits."""
    table = study.table
    rows = list(strongest)[: None if study.n_hits >= len(strongest) else _IN_A_ROW]
    marks = "Lines are least-squares fits, without the model's covariates."
    if _is_grouped(exposure_of(study.design)):
        marks = "Boxes mark the median and quartiles."
    plots, height = [], 2.7 if study.design.interaction is None else 3.3
    for first in range(0, len(rows), _IN_A_ROW):
        shown = rows[first : first + _IN_A_ROW]
        hits = int((table["fdr"].iloc[shown] < HIT_FDR).sum())
        caption = f"Measured values at the CpGs with the {'next ' * bool(first)}smallest p-values."
        if hits < len(shown):
            caption += f" Hits among them: {hits or 'none'}."
        panels = tuple(partial(plot_cpg, y=strongest[row], study=study, row=row) for row in shown)
        names = tuple(f"cpg_{table.index[row]}" for row in shown)
        plots.append(Plot(panels, caption if first else f"{caption} {marks}", height, names))
    return plots
