"""Two-stage estimation: a tissue's broad types first, and then the make-up of one of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.deconvolution.cell_types import standard_name
from cytowas.deconvolution.composition import Composition, fit_markers
from cytowas.deconvolution.error_model import MARKER_SD, ErrorModel, shares
from cytowas.deconvolution.markers import find_markers, marker_depth
from cytowas.deconvolution.panel import Panel
from cytowas.errors import InputError, counted, listing
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.executor import map_in_order
from cytowas.matrix.scales import on_scale
from cytowas.methods import Statement
from cytowas.numerics import Floats
from cytowas.numerics.weighted import split_missing

# Below this share of a sample, a part's make-up is mostly noise from the rest.
_SMALL_PART = 0.2
# The beta values that the rest of the tissue may have at a marker. Each stands for those within half a step.
_LEVELS = np.linspace(0.03, 0.95, 7)
_LEVEL_SD = 0.4 * (_LEVELS[1] - _LEVELS[0])
# More rounds of EM changed the error by under a tenth.
_ROUNDS = 10
# The 90% margin of the bias that remains, per unit of the rest. Set on blood mixed with epithelium from real saliva.
_REST_MARGIN = 0.115
_CHUNK_SAMPLES = 32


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
        """Those of a product of two independent estimates, widened for the rest of the tissue."""
        size, margin = self.outer.fractions[self.part], self.outer.margins[self.part]
        # A part that is absent has no make-up: any type may be all of it.
        make_up, inner = self.inner.fractions.fillna(1.0), self.inner.margins.fillna(1.0).clip(upper=1.0)
        within = np.hypot(make_up.mul(margin, axis=0), inner.mul(np.hypot(size, margin), axis=0))
        return _in_place_of(self.outer.margins, self.part, self._with_rest(within))

    @cached_property
    def detection_limits(self) -> pd.DataFrame:
        """Those of the second panel, scaled to the most that the part may be."""
        most = self.outer.fractions[self.part] + self.outer.margins[self.part]
        within = self.inner.detection_limits.fillna(1.0).clip(upper=1.0).mul(most, axis=0)
        return _in_place_of(self.outer.detection_limits, self.part, self._with_rest(within))

    def _with_rest(self, margins: pd.DataFrame) -> pd.DataFrame:
        size = self.outer.fractions[self.part]
        # No type can be off by more than the whole part.
        return np.sqrt(np.square(margins).add(np.square(np.minimum(_REST_MARGIN * (1 - size), size)), axis=0))


def divide(matrix: BlockMatrix, outer: Composition, part: str, panel: Panel) -> NestedComposition:
    """Divide the fraction of ``part`` among the types of a second panel.

    That panel's estimates are scaled to sum to the part's fraction. For arrays, the default method first takes the
    rest of the tissue out of each value. Otherwise the rest counts as noise. Either way, misfit is not flagged.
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
    if outer.method == "auto" and matrix.depth is None and len(markers.positions):
        model, betas = ErrorModel.of(panel, markers.positions), markers.betas.T
        # A tiny part would magnify the noise without limit, and its make-up hardly matters.
        sizes = size.fillna(1.0).clip(_SMALL_PART / 4, 1.0).to_numpy()[:, None]
        chunks = [slice(start, start + _CHUNK_SAMPLES) for start in range(0, len(betas), _CHUNK_SAMPLES)]
        parts = map_in_order(lambda chunk: _part_alone(model, betas[chunk], sizes[chunk]), chunks)
        markers = markers._replace(betas=np.vstack(list(parts)).T)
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


def _part_alone(model: ErrorModel, betas: Floats, size: Floats) -> Floats:
    """The betas (samples, markers) that the part would have alone, given its ``size`` (samples, 1).

    The rest of the tissue has an unknown level at each marker, mostly low or high. How often it has each level is
    estimated for each sample by EM, apart for the markers where most of the panel's types are low and high.
    Without this, the rest's methylation at one type's markers would pass for that type.
    """
    values, observed = split_missing(betas)
    rest, groups = (1 - size)[..., None], (np.median(model.means, axis=1) > 0.5).astype(int)
    variance, precision = MARKER_SD**2 + np.square(_LEVEL_SD * rest), observed / MARKER_SD**2
    frequencies, alone = np.ones((len(betas), 2, len(_LEVELS))), values
    # The rest moves both ends of the beta scale, so the first fit leaves them almost free.
    weights, looseness = None, np.full(size.shape, 100.0)
    for _ in range(_ROUNDS):
        weights = model.regress(alone, model.equations(precision, looseness), weights).weights
        looseness = np.ones(size.shape)
        left = values - size * (np.nan_to_num(shares(weights)) @ model.profiles.T)
        # The floor leaves a failed probe, which fits no level, as an outlier.
        posterior = frequencies[:, groups] * (
            np.exp(-0.5 * np.square(left[..., None] - rest * _LEVELS) / variance) + 1e-9
        )
        posterior /= posterior.sum(axis=2, keepdims=True)
        frequencies = np.eye(2)[groups].T @ (posterior * observed[..., None]) + 1e-9
        alone = (values - (1 - size) * (posterior @ _LEVELS)) / size
    return np.where(observed, alone, np.nan)


def _in_place_of(table: pd.DataFrame, column: str, columns: pd.DataFrame) -> pd.DataFrame:
    position = table.columns.get_loc(column)
    return pd.concat([table.iloc[:, :position], columns, table.iloc[:, position + 1 :]], axis=1)
