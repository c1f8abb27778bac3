"""A study's values at a panel's markers, and whether they suffice to tell the cell types apart."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.deconvolution.cord_blood import sentinels
from cytowas.deconvolution.panel import Panel, imprecision
from cytowas.errors import InputError, counted, listing
from cytowas.io.annotation.cpg_ids import base_names
from cytowas.matrix.blocks import BlockMatrix
from cytowas.numerics import Flags, Floats, Integers
from cytowas.numerics.weighted import observed_grams

# At the usual marker error of 0.05, this is a standard error of 0.1 in a fraction.
_VAGUE = 2.0
_FEWEST_PER_TYPE = 3


class TooFewMarkersError(InputError):
    """The data lack the markers that a panel needs."""


class Markers(NamedTuple):
    """The markers that a study has."""

    positions: Integers
    """Their rows in the panel, in increasing order: no result depends on the order of the study's rows."""
    betas: Floats
    """(markers, samples), with replicate probes averaged."""
    sentinels: pd.DataFrame
    """CpGs × samples: those that tell cord blood, as far as the study has them."""


def find_markers(betas: BlockMatrix, panel: Panel) -> Markers:
    """Read only the panel's rows of a matrix of beta values, and an array's sentinels in the same pass."""
    names, watched = base_names(betas.cpgs), sentinels(panel.cell_types).index
    in_panel = panel.means.index.get_indexer(names)
    # Sequencing has too few reads for a verdict from so few CpGs.
    is_marker, is_sentinel = in_panel >= 0, names.isin(watched) & (betas.depth is None)
    rows = np.flatnonzero(is_marker | is_sentinel)
    values, positions = betas.read(rows), in_panel[is_marker]
    beside = pd.DataFrame(values[is_sentinel[rows]], names[is_sentinel])
    values = values[is_marker[rows]] if len(positions) < len(rows) else values
    if replicates := len(positions) - len(np.unique(positions)):
        averaged = pd.DataFrame(values).groupby(positions).mean()
        positions, values = averaged.index.to_numpy(), averaged.to_numpy()
        journal.note(f"Averaged {counted(replicates, 'replicate probe')} into their markers.")
    elif (np.diff(positions) < 0).any():
        order = np.argsort(positions)
        positions, values = positions[order], values[order]
    journal.count("replicate_probes_averaged", replicates)
    return Markers(positions, values, beside)


def marker_depth(matrix: BlockMatrix, panel: Panel, markers: Markers) -> Floats | None:
    """For sequencing, the reads behind ``markers.betas``."""
    if matrix.depth is None:
        return None
    in_panel = panel.means.index.get_indexer(base_names(matrix.cpgs))
    rows = np.flatnonzero(in_panel >= 0)
    return pd.DataFrame(matrix.depth.read(rows)).groupby(in_panel[rows]).sum().loc[markers.positions].to_numpy()


class Coverage:
    """Judges subsets of a panel's markers."""

    def __init__(self, panel: Panel, positions: Integers) -> None:
        whole = panel.means.to_numpy()
        self._panel, self._positions, self._means = panel, positions, whole[positions]
        marks = panel.marks.to_numpy()[:, None] == panel.means.columns.to_numpy()
        self._marks, self._totals = marks[positions].astype(float), marks.sum(axis=0)
        # A small or hard panel is judged against its own best.
        self._limit = np.maximum(_VAGUE, 1.5 * imprecision((whole.T @ whole)[None])[0])
        self._fewest = min(_FEWEST_PER_TYPE * whole.shape[1], 0.75 * len(whole))

    def lost_types(self, observed: Flags) -> Flags:
        """Which types (cases, types) cannot be estimated from each row of ``observed`` (cases, markers)."""
        unmarked = (observed @ self._marks == 0) & (self._totals >= 2 * _FEWEST_PER_TYPE)
        too_few = observed.sum(axis=1, keepdims=True) < self._fewest
        return unmarked | too_few | (imprecision(observed_grams(self._means, observed)) > self._limit)

    def table(self, present: Flags) -> pd.DataFrame:
        """Markers in the panel and in the data, by cell type."""
        counts = {"markers": self._totals, "present": (present @ self._marks).astype(int)}
        return pd.DataFrame(counts, index=self._panel.means.columns.rename("cell_type"))

    def refusal(self, observed: Flags, study_cpgs: pd.Index) -> TooFewMarkersError:
        """The error for a study whose best sample has only the ``observed`` markers."""
        panel, table = self._panel, self.table(observed)
        lost = table.index[self.lost_types(observed[None])[0]]
        absent = panel.marks.drop(panel.means.index[self._positions[observed]])
        by_type = listing((f"{name} {row.present}/{row.markers}" for name, row in table.iterrows()), 20)
        return TooFewMarkersError(
            f"Too few markers: the data have {observed.sum():,} of the {len(panel.means):,} in {panel.name} "
            f"({by_type}), so {listing(lost, 20)} cannot be told apart from the other types. Missing markers "
            f"include {listing(absent.index[absent.isin(lost)] if absent.isin(lost).any() else absent.index, 3)}; "
            f"the data's IDs look like {', '.join(study_cpgs[:3])}. Use data from before CpGs were filtered out, "
            "or pass a --panel made for this array, such as houseman-500 for the 27K: see 'cytowas panel list'."
        )
