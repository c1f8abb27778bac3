"""Compares panels: with measured fractions, with each other, and on purified samples."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.deconvolution.accuracy import Truth, paired, scores, scores_by_set
from cytowas.deconvolution.composition import Composition
from cytowas.deconvolution.panel import Panel
from cytowas.errors import InputError, listing
from cytowas.selection.purified import Purified
from cytowas.selection.separability import Dispersion


@dataclass(frozen=True, eq=False)
class Separability:
    """How far apart each panel's markers set the types of some purified samples."""

    dsc: pd.DataFrame
    """By ``panel`` and ``types``: ``markers`` present and ``dsc``."""
    differences: pd.DataFrame | None
    """By ``first`` and ``second`` panel and ``types``: the ``difference`` in DSC and its ``p``."""
    betas: pd.DataFrame
    """All panels' markers × samples."""
    labels: pd.Series
    permutations: int


def separability(panels: list[Panel], purified: Purified, permutations: int, seed: int) -> Separability:
    """The DSC of each panel, and a permutation test for each two."""
    betas = purified.at(all_markers(panels))
    dispersion, tables = Dispersion(betas, purified.codes, purified.cell_types), {}
    for panel in panels:
        present = panel.means.index.isin(dispersion.cpgs).sum()
        if not present:
            raise InputError(
                f"{purified.name} has values at none of the markers of {panel.name} ({listing(panel.means.index, 3)})."
            )
        if 2 * present < len(panel.means):
            journal.warn(f"The DSC of {panel.name} rests on only {present:,} of its {len(panel.means):,} markers.")
        tables[panel.name] = pd.DataFrame({"markers": present, "dsc": dispersion.dsc(panel.means.index)})
    rng = np.random.default_rng(seed)
    tests = {
        (a.name, b.name): dispersion.test(a.means.index, b.means.index, permutations, rng)
        for a, b in combinations(panels, 2)
    }
    for a, b in combinations(panels, 2):
        if len(all_markers([a, b])) == max(len(a.means), len(b.means)):
            journal.warn(
                f"One of {a.name} and {b.name} has all the other's markers, so their DSC test can only give 1."
            )
    dsc = pd.concat(tables, names=["panel"]).reset_index()
    return Separability(dsc, _by_pair(tests), betas.loc[dispersion.cpgs], purified.labels, permutations)


def all_markers(panels: list[Panel]) -> pd.Index:
    """The CpGs that any of the panels has."""
    return panels[0].means.index.append([panel.means.index for panel in panels[1:]]).unique()


@dataclass(frozen=True, eq=False)
class Assessment:
    """Panels with distinct names, and what the data given allow one to say of them. The rest is ``None``."""

    panels: list[Panel]
    compositions: list[Composition]
    separability: Separability | None
    pairs: pd.DataFrame | None
    """By sample: ``panel``, ``cell_type``, and the ``estimated`` and ``measured`` fraction."""
    accuracy: pd.DataFrame | None
    """The scores against the truth, by ``panel``, ``set`` and ``cell_type``."""
    agreement: pd.DataFrame | None
    """The scores of the ``first`` panel's fractions against the ``second`` one's, by ``cell_type``."""
    overlap: pd.DataFrame | None


def assess(
    panels: list[Panel], compositions: list[Composition], truth: Truth | None, separation: Separability | None
) -> Assessment:
    """Score each panel's ``compositions``, if there are any, against the truth and against each other."""
    pairs = accuracy = None
    if truth is not None:
        tables = {found.panel.name: paired(found.fractions, truth.fractions) for found in compositions}
        if lacking := [name for name, table in tables.items() if table.empty]:
            raise InputError(f"None of the types of {listing(lacking)} was measured ({listing(truth.fractions)}).")
        pairs = pd.concat(tables, names=["panel"]).reset_index("panel")
        by_panel = {name: scores_by_set(table, truth.sets) for name, table in tables.items()}
        accuracy = pd.concat(by_panel, names=["panel"]).reset_index()
    both = {(a.panel.name, b.panel.name): paired(a.fractions, b.fractions) for a, b in combinations(compositions, 2)}
    agreement = _by_pair({names: scores(table) for names, table in both.items() if len(table)})
    return Assessment(panels, compositions, separation, pairs, accuracy, agreement, _overlap(panels))


def _overlap(panels: list[Panel]) -> pd.DataFrame | None:
    rows = []
    for a, b in combinations(panels, 2):
        shared = a.means.index.isin(b.means.index).sum()
        rows.append((a.name, b.name, len(a.means), len(b.means), shared, shared / len(all_markers([a, b]))))
    columns = ["first", "second", "first_size", "second_size", "shared", "jaccard"]
    return pd.DataFrame(rows, columns=columns) if rows else None


def _by_pair(tables: dict[tuple[str, str], pd.DataFrame]) -> pd.DataFrame | None:
    return pd.concat(tables, names=["first", "second"]).reset_index() if tables else None
