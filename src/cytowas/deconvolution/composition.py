"""Estimates every sample's cell fractions, with diagnostics."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.deconvolution.cell_types import members
from cytowas.deconvolution.cord_blood import CordBlood, examine
from cytowas.deconvolution.error_model import shares
from cytowas.deconvolution.fitting import Fitter, statement
from cytowas.deconvolution.markers import Coverage, Markers, find_markers, marker_depth
from cytowas.deconvolution.panel import Panel
from cytowas.errors import counted, listing
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.executor import map_in_order
from cytowas.matrix.scales import on_scale
from cytowas.methods import Statement
from cytowas.numerics import Flags, Floats, Integers
from cytowas.options import Method

FIT_ERROR_LIMIT = 0.14
"""Above this, a sample is all misfit, and its unknown cells cannot be told from noise. Whole blood stays under it."""
# Other tissues differ from blood at over this share of its markers, and other blood cells at fewer.
_FOREIGN_SHIFTED = 0.2
_WORST_CHECKED = 50
_CHUNK_VALUES = 2**18
_SMALL_CHUNK_VALUES = 2**15


@dataclass(frozen=True, eq=False)
class Fits:
    """The fitted samples. What costs more than their fractions is computed from here, when it is first needed."""

    fitter: Fitter
    betas: Floats
    """(markers, samples), as is ``depth``."""
    depth: Floats | None
    fractions: Floats
    markers_used: Integers
    fit_errors: Floats
    cord_blood: CordBlood

    @cached_property
    def unexplained(self) -> Floats:
        """(2, samples): the share of unknown cells, and that of the markers which they shift."""
        return self.apply(self.fitter.unexplained, np.arange(len(self.fractions)), (2,)).T

    @cached_property
    def margins(self) -> Floats:
        """(2, samples, types): half the width of each interval, and each limit of detection."""
        shape = 2, self.fractions.shape[1]
        return self.apply(self.fitter.margins, np.arange(len(self.fractions)), shape).swapaxes(0, 1)

    def apply(self, compute: Callable[..., tuple[Floats, ...]], samples: Integers, shape: tuple[int, ...]) -> Floats:
        """``compute(betas, fractions, depth)`` for these samples: (samples, *shape), missing without fractions."""

        def of_chunk(positions: Integers) -> Floats:
            chunk = samples[positions]
            reads = None if self.depth is None else self.depth[:, chunk].T
            return np.stack(compute(np.ascontiguousarray(self.betas[:, chunk].T), self.fractions[chunk], reads), axis=1)

        result, fitted = np.full((len(samples), *shape), np.nan), np.flatnonzero(~np.isnan(self.fractions[samples, 0]))
        size = _SMALL_CHUNK_VALUES // len(self.betas) + 1
        chunks = [fitted[start : start + size] for start in range(0, len(fitted), size)]
        for positions, part in zip(chunks, map_in_order(of_chunk, chunks), strict=True):
            result[positions] = part
        return result


@dataclass(frozen=True, eq=False)
class Composition:
    """Estimated cell fractions, and how far to trust them."""

    fractions: pd.DataFrame
    """Samples × cell types, in the panel's order. Missing for a sample with too few markers."""
    coverage: pd.DataFrame
    """Per cell type: ``markers`` in the panel, and those ``present`` in the data."""
    panel: Panel
    method: Method
    fits: Fits = field(repr=False)

    @cached_property
    def diagnostics(self) -> pd.DataFrame:
        """Per sample: ``markers`` used, ``fit_error``, ``poor_fit``, and the ``unexplained`` share of its cells."""
        fits, poor = self.fits, self.unreliable | _like_cord_blood(self.panel, self.fits)
        columns = {"markers": fits.markers_used, "fit_error": fits.fit_errors, "poor_fit": poor}
        unexplained = np.maximum(fits.unexplained[0], fits.cord_blood.red_cells)
        return pd.DataFrame(columns | {"unexplained": unexplained}, self.fractions.index)

    @property
    def unreliable(self) -> Flags:
        """The poor fits, but for cord blood: an adult panel still follows its leukocytes well enough to adjust for."""
        return _is_poor(self.panel, self.fits.unexplained, self.fits.fit_errors)

    @property
    def advice(self) -> str:
        """What the samples that fit poorly look like, and which panel to try."""
        unexplained, shifted = self.fits.unexplained
        unknown, types = _has_unknown_cells(self.panel, self.fits.unexplained), self.panel.cell_types
        poor = (self.diagnostics["poor_fit"] & self.fractions.notna().all(axis=1)).sum()
        blood = (self.fits.fit_errors <= FIT_ERROR_LIMIT) & ~(unknown & (shifted > _FOREIGN_SHIFTED))
        if 2 * (cord := (_like_cord_blood(self.panel, self.fits) & blood).sum()) > poor:
            return (
                "They look like cord blood or a newborn's, and the panel has no nucleated red cells. Try the panel "
                "idol-cord-517, or epidish-unilife-19 for a study of mixed ages."
            )
        if 2 * unknown.sum() <= poor - cord:
            return "The misfit is at all markers alike, as from a failed array or an unrelated tissue."
        share = f"About {np.median(unexplained[unknown]):.0%} of the cells are of no type in the panel"
        if {*members("Immune", types), "nRBC"} < {*types, "nRBC"}:
            return f"{share}. 'cytowas panel list' names the panels for other tissues."
        if np.median(shifted[unknown]) > _FOREIGN_SHIFTED:
            return (
                f"{share}, and they look like no blood cell, as do the epithelial cells of saliva or a swab. Try the "
                "panel saliva, or epidish-epithelial-3 with its Immune part divided by a blood panel."
            )
        newborn = "" if "nRBC" in types else "For cord blood, try the panel idol-cord-517. "
        return (
            f"{share}, and they look like another kind of blood cell. {newborn}For eosinophils or memory cells, try "
            "blood12-epic or epidish-blood-12-450k; for children or mixed ages, epidish-unilife-19."
        )

    @property
    def methods(self) -> list[Statement]:
        """What was done, for a methods paragraph."""
        panel = self.panel
        reference = (
            f"The reference was {panel.name} ({', '.join(panel.cell_types)}), with "
            f"{self.coverage['present'].sum():,} of its {len(panel.means):,} marker CpGs present"
        )
        return [statement(panel, self.method), Statement(reference, panel.citations)]

    @property
    def calibrated(self) -> bool:
        """Whether the intervals were calibrated by cross-validation on this panel's own replicates."""
        return self.panel.multiples(self.method) is not None

    @cached_property
    def margins(self) -> pd.DataFrame:
        """Samples × cell types: half the width of each interval, before it is cut to lie between 0 and 1."""
        return pd.DataFrame(self.fits.margins[0], self.fractions.index, self.fractions.columns)

    @cached_property
    def detection_limits(self) -> pd.DataFrame:
        """Samples × cell types: the estimate that a type which is absent would pass one time in twenty."""
        return pd.DataFrame(self.fits.margins[1], self.fractions.index, self.fractions.columns)

    @cached_property
    def intervals(self) -> pd.DataFrame:
        """A row for each sample and ``cell_type``: its ``fraction``, 90% interval and limit of detection."""
        fractions, margins = self.fractions.to_numpy().ravel(), self.margins.to_numpy().ravel()
        limits = np.minimum(self.detection_limits.to_numpy().ravel(), 1.0)
        columns = {
            "cell_type": np.tile(self.fractions.columns, len(self.fractions)),
            "fraction": fractions,
            "lower": np.clip(fractions - margins, 0, 1),
            "upper": np.minimum(fractions + margins, np.maximum(fractions, 1)),
            "detection_limit": limits,
            "below_detection": pd.arrays.BooleanArray(fractions <= limits, np.isnan(fractions)),
        }
        return pd.DataFrame(columns, self.fractions.index.repeat(self.fractions.shape[1]))


def estimate_composition(matrix: BlockMatrix, panel: Panel, method: Method = "auto") -> Composition:
    """Deconvolve each sample on the markers that it has, weighting them by ``matrix.depth`` if there is one.

    Raises :class:`~cytowas.deconvolution.markers.TooFewMarkersError` if no sample has enough.
    """
    markers = find_markers(on_scale(matrix, "beta"), panel)
    composition, enough = fit_markers(matrix, markers, marker_depth(matrix, panel, markers), panel, method)
    _record(composition, enough)
    if matrix.depth is not None:
        journal.note("Weighted each marker value by its precision, from its number of reads.")
    return composition


def fit_markers(
    matrix: BlockMatrix, markers: Markers, depth: Floats | None, panel: Panel, method: Method
) -> tuple[Composition, Flags]:
    """The composition of the matrix's samples from these values, and which samples have enough of them."""
    coverage, fitter = Coverage(panel, markers.positions), Fitter(panel, markers.positions, method)
    means = fitter.means
    information = means.var(axis=1)
    complete_is_enough = not coverage.lost_types(np.ones((1, len(means)), bool)).any()
    # The default's many passes over a chunk are faster if it stays in the processor's cache.
    size = (_SMALL_CHUNK_VALUES if method == "auto" else _CHUNK_VALUES) // max(len(means), 1) + 1
    chunks = [slice(start, start + size) for start in range(0, len(matrix.samples), size)]

    def fit(chunk: slice) -> tuple[Any, ...]:
        betas, reads = markers.betas[:, chunk].T, None if depth is None else depth[:, chunk].T
        missing = np.isnan(betas)
        if missing.any():
            enough, used = ~coverage.lost_types(~missing).any(axis=1), len(means) - missing.sum(axis=1)
        else:
            enough, used = np.full(len(betas), complete_is_enough), np.full(len(betas), len(means))
        fractions, kept = np.full((len(betas), means.shape[1]), np.nan), slice(None) if enough.all() else enough
        if enough.any():
            fractions[kept] = fitter.fractions(betas[kept], None if reads is None else reads[kept])
        # As shares: fractions that may sum to less than 1 would fit a blank array perfectly.
        fitted = np.matmul(shares(fractions), means.T, out=np.empty_like(betas))
        errors = _fit_errors(betas, missing, fitted, information)
        if reads is not None:
            # Few reads are no sign of the wrong tissue, so the error that they explain is taken off.
            typical = np.sqrt(2 / np.pi * fitter.sampling_variance(fractions, reads))
            explained = _fit_errors(np.zeros_like(betas), missing, typical, information)
            errors = np.sqrt(np.maximum(errors**2 - explained**2, 0.0))
        return fractions, errors, used, enough, ~missing.all(axis=0, keepdims=True)

    parts = map_in_order(fit, chunks, "Deconvolving")
    fractions, errors, used, enough, present = map(np.concatenate, zip(*parts, strict=True))
    if not enough.any():
        raise coverage.refusal(~np.isnan(markers.betas[:, used.argmax()]), matrix.cpgs)
    cord_blood = examine(markers.sentinels, markers.betas, means, fractions)
    composition = Composition(
        pd.DataFrame(fractions, matrix.samples, panel.means.columns),
        coverage.table(present.sum(axis=0) > 0),
        panel,
        method,
        Fits(fitter, markers.betas, depth, fractions, used, errors, cord_blood),
    )
    return composition, enough


def _has_unknown_cells(panel: Panel, unexplained: Floats) -> Flags:
    """Cells unlike any known type shift many markers, which measures their share well, so their limit is half."""
    share, shifted = unexplained
    return share > panel.unexplained_limit / np.where(shifted > _FOREIGN_SHIFTED, 2, 1)


def _like_cord_blood(panel: Panel, fits: Fits) -> Flags:
    return fits.cord_blood.newborn | (fits.cord_blood.red_cells > panel.unexplained_limit / 2)


def _is_poor(panel: Panel, unexplained: Floats, fit_errors: Floats) -> Flags:
    return _has_unknown_cells(panel, unexplained) | ~(fit_errors <= FIT_ERROR_LIMIT)


def _poor_samples(composition: Composition, enough: Flags) -> pd.Index:
    """Those with enough markers that fit poorly. In a large study, none is sought if the largest misfits are fine."""
    fits, samples = composition.fits, composition.fractions.index
    if len(samples) > 2 * _WORST_CHECKED:
        worst = np.argsort(np.where(enough, np.nan_to_num(fits.fit_errors, nan=np.inf), -1.0))[-_WORST_CHECKED:]
        unexplained = fits.apply(fits.fitter.unexplained, worst, (2,)).T
        if not (_is_poor(composition.panel, unexplained, fits.fit_errors[worst]) & enough[worst]).any():
            return samples[_like_cord_blood(composition.panel, fits) & enough]
    return samples[composition.diagnostics["poor_fit"] & enough]


def _fit_errors(betas: Floats, missing: Flags, fitted: Floats, information: Floats) -> Floats:
    """The mean absolute residual, each marker weighted by its variance between cell types.

    A few failed probes barely move it, and CpGs that mark no type do not count. Overwrites ``fitted``.
    """
    distance, total = np.abs(np.subtract(betas, fitted, out=fitted), out=fitted), max(information.sum(), 1e-300)
    if missing.any():
        np.copyto(distance, 0.0, where=missing)
        total = np.where(missing.all(axis=1), np.nan, np.maximum(total - missing @ information, 1e-300))
    return distance @ information / total


def _record(composition: Composition, enough: Flags) -> None:
    panel, present, poor = composition.panel, composition.coverage["present"].sum(), _poor_samples(composition, enough)
    journal.count("markers_absent", len(panel.means) - present)
    journal.count("marker_values_missing", (present - composition.fits.markers_used).sum())
    journal.count("samples_with_too_few_markers", (~enough).sum())
    journal.count("samples_with_poor_fit", len(poor))
    summary = f"Estimated fractions from {present:,} of the {len(panel.means):,} markers of {panel.name}"
    if 4 * present < len(panel.means):
        journal.warn(f"{summary}. With so few, expect larger errors for the rarer cell types.")
    else:
        journal.note(f"{summary}.")
    if not enough.all():
        lacking = composition.fractions.index[~enough]
        journal.warn(f"No fractions for {counted(len(lacking), 'sample')} with too few markers: {listing(lacking)}.")
    if len(poor):
        journal.warn(
            f"Poor fit to {panel.name} in {counted(len(poor), 'sample')} ({listing(poor)}). {composition.advice}"
        )
