"""Estimates every sample's cell fractions, with diagnostics."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from cytowas import journal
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

POOR_FIT = 0.14
"""Fit errors above this are flagged."""
_CHUNK_VALUES = 2**18


@dataclass(frozen=True, eq=False)
class Composition:
    """Estimated cell fractions, and how far to trust them."""

    fractions: pd.DataFrame
    """Samples × cell types, in the panel's order. Missing for a sample with too few markers."""
    diagnostics: pd.DataFrame
    """Per sample: ``markers`` used, ``fit_error`` and ``poor_fit``."""
    coverage: pd.DataFrame
    """Per cell type: ``markers`` in the panel, and those ``present`` in the data."""
    panel: Panel
    method: Method
    find_margins: Callable[[], Floats] = field(repr=False)
    """Computes ``margins``. Most callers need none, and they cost more than the fractions."""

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
        return pd.DataFrame(self.find_margins(), self.fractions.index, self.fractions.columns)

    @cached_property
    def intervals(self) -> pd.DataFrame:
        """A row for each sample and ``cell_type``: its ``fraction``, and the 90% interval ``lower`` to ``upper``."""
        fractions, margins = self.fractions.to_numpy().ravel(), self.margins.to_numpy().ravel()
        columns = {
            "cell_type": np.tile(self.fractions.columns, len(self.fractions)),
            "fraction": fractions,
            "lower": np.clip(fractions - margins, 0, 1),
            "upper": np.minimum(fractions + margins, np.maximum(fractions, 1)),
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
    size = _CHUNK_VALUES // max(len(means), 1) + 1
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
        errors = _fit_errors(betas, missing, np.matmul(fractions, means.T, out=np.empty_like(betas)), information)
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
    composition = Composition(
        pd.DataFrame(fractions, matrix.samples, panel.means.columns),
        pd.DataFrame({"markers": used, "fit_error": errors, "poor_fit": ~(errors <= POOR_FIT)}, matrix.samples),
        coverage.table(present.sum(axis=0) > 0),
        panel,
        method,
        partial(_margins, fitter, markers.betas, depth, fractions, size),
    )
    return composition, enough


def _margins(fitter: Fitter, betas: Floats, depth: Floats | None, fractions: Floats, size: int) -> Floats:
    def of_chunk(samples: Integers) -> Floats:
        reads = None if depth is None else depth[:, samples].T
        return fitter.margins(betas[:, samples].T, fractions[samples], reads)

    margins, fitted = np.full(fractions.shape, np.nan), np.flatnonzero(~np.isnan(fractions[:, 0]))
    chunks = [fitted[start : start + size] for start in range(0, len(fitted), size)]
    for samples, part in zip(chunks, map_in_order(of_chunk, chunks), strict=True):
        margins[samples] = part
    return margins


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
    panel, diagnostics = composition.panel, composition.diagnostics
    present, poor = composition.coverage["present"].sum(), diagnostics.index[diagnostics["poor_fit"] & enough]
    journal.count("markers_absent", len(panel.means) - present)
    journal.count("marker_values_missing", (present - diagnostics["markers"]).sum())
    journal.count("samples_with_too_few_markers", (~enough).sum())
    journal.count("samples_with_poor_fit", len(poor))
    summary = f"Estimated fractions from {present:,} of the {len(panel.means):,} markers of {panel.name}"
    if 4 * present < len(panel.means):
        journal.warn(f"{summary}. With so few, expect larger errors for the rarer cell types.")
    else:
        journal.note(f"{summary}.")
    if not enough.all():
        lacking = diagnostics.index[~enough]
        journal.warn(f"No fractions for {counted(len(lacking), 'sample')} with too few markers: {listing(lacking)}.")
    if len(poor):
        journal.warn(
            f"Poor fit to {panel.name} in {counted(len(poor), 'sample')} ({listing(poor)}): a failed array, "
            "or a tissue that the panel does not describe."
        )
