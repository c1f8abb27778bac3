"""Two-stage estimation: a tissue's broad types first, and then the make-up of one of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.deconvolution.cell_types import standard_name
from cytowas.deconvolution.composition import Composition, fit_markers
from cytowas.deconvolution.markers import find_markers, marker_depth
from cytowas.deconvolution.panel import Panel
from cytowas.errors import InputError, counted, listing
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.scales import on_scale
from cytowas.methods import Statement

# Below this share of a sample, a part's make-up is mostly noise from the rest.
_SMALL_PART = 0.2


@dataclass(frozen=True, eq=False)
class NestedComposition(Composition):
    """A composition in which one type of ``outer`` is divided into the types of ``inner``.

    The panel, coverage and fit diagnostics are those of the first stage.
    """

    outer: Composition
    part: str
    inner: Composition

    @property
    def methods(self) -> list[Statement]:
        second = self.inner.methods[-1]
        text = second.text.replace("The reference was", f"The {self.part} fraction was then divided using", 1)
        return [*self.outer.methods, Statement(text, second.citations)]

    @property
    def calibrated(self) -> bool:
        # The second panel was not calibrated with the rest of the tissue in its mixtures.
        return False

    @cached_property
    def margins(self) -> pd.DataFrame:
        """Those of a product of two independent estimates."""
        size, margin = self.outer.fractions[self.part], self.outer.margins[self.part]
        # A part that is absent has no make-up: any type may be all of it.
        make_up, inner = self.inner.fractions.fillna(1.0), self.inner.margins.fillna(1.0).clip(upper=1.0)
        within = np.hypot(make_up.mul(margin, axis=0), inner.mul(np.hypot(size, margin), axis=0))
        return _in_place_of(self.outer.margins, self.part, within)

    @cached_property
    def detection_limits(self) -> pd.DataFrame:
        """Those of the second panel, scaled to the most that the part may be."""
        most = self.outer.fractions[self.part] + self.outer.margins[self.part]
        within = self.inner.detection_limits.fillna(1.0).clip(upper=1.0).mul(most, axis=0)
        return _in_place_of(self.outer.detection_limits, self.part, within)


def divide(matrix: BlockMatrix, outer: Composition, part: str, panel: Panel) -> NestedComposition:
    """Divide the fraction of ``part`` among the types of a second panel.

    That panel is fitted to the sample as it is, and its estimates are scaled to sum to the part's fraction.
    The rest of the tissue counts as noise at its markers, so its misfit is expected and is not flagged.
    """
    known = list(outer.fractions.columns)
    found = [name for name in known if name == part] or [n for n in known if standard_name(n) == standard_name(part)]
    if not found:
        raise InputError(f"There is no cell type {part} to divide. {outer.panel.name} gives {listing(known, 20)}.")
    part = found[0]
    if clash := [name for name in panel.cell_types if name in known and name != part]:
        raise InputError(f"{panel.name} cannot divide {part}: {listing(clash)} would be estimated twice.")

    markers = find_markers(on_scale(matrix, "beta"), panel)
    size = outer.fractions[part]
    inner, _ = fit_markers(matrix, markers, marker_depth(matrix, panel, markers), panel, outer.method)
    within = inner.fractions.mul(size / inner.fractions.sum(axis=1), axis=0).mask(size == 0, 0.0, axis=0)

    journal.note(
        f"Divided {part} using {len(markers.positions):,} of the {len(panel.means):,} markers of {panel.name}."
    )
    if len(lost := size.index[within.isna().any(axis=1) & size.notna()]):
        journal.warn(f"Could not divide {part} in {counted(len(lost), 'sample')}: {listing(lost)}.")
    if len(small := size.index[size.between(0, _SMALL_PART, "neither")]):
        journal.warn(
            f"{part} is under {_SMALL_PART:.0%} of {counted(len(small), 'sample')} ({listing(small)}), so its "
            "make-up there is unreliable."
        )
    fractions = _in_place_of(outer.fractions, part, within)
    first = outer.coverage, outer.panel, outer.method, outer.fits
    return NestedComposition(fractions, *first, outer, part, inner)


def _in_place_of(table: pd.DataFrame, column: str, columns: pd.DataFrame) -> pd.DataFrame:
    position = table.columns.get_loc(column)
    return pd.concat([table.iloc[:, :position], columns, table.iloc[:, position + 1 :]], axis=1)
