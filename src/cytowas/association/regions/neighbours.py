"""Each CpG's SD and its correlations with its neighbours: what dmrff needs, and a cohort shares to pool regions."""

from pathlib import Path

import numpy as np
import pandas as pd
from xopen import xopen

from cytowas.association.regions.layout import Layout, map_chunks
from cytowas.io.output import write_csv
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.resources import require_memory
from cytowas.numerics import Floats
from cytowas.numerics.weighted import row_means

NEIGHBOURS = "neighbours.csv.gz"
CORRELATIONS = [f"r{step}" for step in range(1, 21)]


def measure_neighbours(matrix: BlockMatrix, layout: Layout, width: int) -> tuple[Floats, Floats]:
    """Each place's SD, and its correlations (places, width) with the next ones in its cluster; NaN beyond it."""
    from cytowas.association.regions.kernels import neighbour_correlations

    chunks = layout.chunks(matrix.shape[1], width)
    sd, band = np.empty(len(layout)), np.empty((len(layout), width))

    def measure(number: int, values: Floats) -> tuple[Floats, Floats]:
        centred = values - row_means(values)
        squares, df = np.vecdot(centred, centred), np.full(len(centred), centred.shape[1] - 1)
        incomplete = centred[missing := np.isnan(squares)]
        squares[missing], df[missing] = np.nansum(incomplete**2, axis=1), np.isfinite(incomplete).sum(axis=1) - 1
        following = layout.following[chunks[number].start : chunks[number].stop]
        return np.sqrt(squares / np.maximum(df, 1)), neighbour_correlations(centred, following, width)

    parts = map_chunks(measure, matrix, layout, chunks, np.float64, "Correlating")
    # Each chunk overwrites the end of the last, whose correlations were cut short.
    for chunk, part in zip(chunks, parts, strict=True):
        sd[chunk.start : chunk.stop], band[chunk.start : chunk.stop] = part
    return sd, band


def neighbour_table(matrix: BlockMatrix, results: pd.DataFrame) -> pd.DataFrame:
    """The CpGs in genome order, with ``effect``, ``se``, ``sd`` and the correlations ``r1`` to ``r20``.

    ``r3`` is with the CpG three rows down. It is missing across a gap that no region can span.
    """
    layout = Layout.of(results)
    # The table, and the copy from which it is written.
    require_memory(2 * 8 * (len(CORRELATIONS) + 8) * len(layout), "The table of neighbours")
    sd, band = measure_neighbours(matrix, layout, len(CORRELATIONS))
    table = results.filter(["chr", "pos", "gene", "effect", "se"]).iloc[layout.rows].assign(sd=sd)
    return pd.concat([table, pd.DataFrame(band, table.index, CORRELATIONS, copy=False)], axis=1)


def write_neighbours(matrix: BlockMatrix, results: pd.DataFrame, path: Path) -> None:
    with xopen(path, "wb", threads=0) as stream:
        write_csv(neighbour_table(matrix, results), stream)
