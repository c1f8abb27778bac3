"""Estimates every sample's cell fractions, with diagnostics."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.deconvolution.estimators import ESTIMATORS
from cytowas.deconvolution.markers import Coverage, find_markers
from cytowas.deconvolution.panel import Panel
from cytowas.errors import counted, listing
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.executor import map_in_order
from cytowas.matrix.scales import on_scale
from cytowas.methods import Statement
from cytowas.numerics import Flags, Floats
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

    @property
    def methods(self) -> list[Statement]:
        """What was done, for a methods paragraph."""
        panel = self.panel
        reference = (
            f"The reference was {panel.name} ({', '.join(panel.cell_types)}), with "
            f"{self.coverage['present'].sum():,} of its {len(panel.means):,} marker CpGs present"
        )
        return [ESTIMATORS[self.method].statement, Statement(reference, panel.citations)]


def estimate_composition(matrix: BlockMatrix, panel: Panel, method: Method = "auto") -> Composition:
    """Deconvolve each sample on the markers that it has.

    Raises :class:`~cytowas.deconvolution.markers.TooFewMarkersError` if no sample has enough.
    """
    markers = find_markers(on_scale(matrix, "beta"), panel)
    coverage, means = Coverage(panel, markers.positions), panel.means.to_numpy()[markers.positions]
    information = means.var(axis=1)
    complete_is_enough = not coverage.lost_types(np.ones((1, len(means)), bool)).any()
    size = _CHUNK_VALUES // max(len(means), 1) + 1

    def fit(start: int) -> tuple[Any, ...]:
        betas = markers.betas[:, start : start + size].T
        missing = np.isnan(betas)
        if missing.any():
            enough, used = ~coverage.lost_types(~missing).any(axis=1), len(means) - missing.sum(axis=1)
        else:
            enough, used = np.full(len(betas), complete_is_enough), np.full(len(betas), len(means))
        fractions = np.full((len(betas), means.shape[1]), np.nan)
        if enough.any():
            fractions[enough] = ESTIMATORS[method].estimate(betas if enough.all() else betas[enough], means)
        errors = _fit_errors(betas, missing, np.matmul(fractions, means.T, out=np.empty_like(betas)), information)
        return fractions, errors, used, enough, ~missing.all(axis=0, keepdims=True)

    parts = map_in_order(fit, range(0, len(matrix.samples), size), "Deconvolving")
    fractions, errors, used, enough, present = map(np.concatenate, zip(*parts, strict=True))
    if not enough.any():
        raise coverage.refusal(~np.isnan(markers.betas[:, used.argmax()]), matrix.cpgs)

    composition = Composition(
        pd.DataFrame(fractions, matrix.samples, panel.means.columns),
        pd.DataFrame({"markers": used, "fit_error": errors, "poor_fit": ~(errors <= POOR_FIT)}, matrix.samples),
        coverage.table(present.sum(axis=0) > 0),
        panel,
        method,
    )
    _record(composition, enough)
    return composition


def _fit_errors(betas: Floats, missing: Flags, fitted: Floats, information: Floats) -> Floats:
    """The mean absolute residual, each marker weighted by its variance between cell types.

    A few failed probes barely move it, and CpGs that mark no type do not count. Overwrites ``fitted``.
    """
    distance, total = np.abs(np.subtract(betas, fitted, out=fitted), out=fitted), information.sum()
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
