"""Marks the CpGs whose results may come from the probe and not from methylation."""

from functools import cache
from importlib import resources

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cytowas import journal
from cytowas.errors import counted
from cytowas.io.annotation.cpg_ids import ARRAY_ID, base_names, look_like_cpgs
from cytowas.io.annotation.positions import rows_for
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.reuse import reused
from cytowas.numerics import Flags, Floats
from cytowas.preprocessing.marks.clusters import in_genotype_clusters

MARKS = ("cross-reactive", "flagged by Illumina", "genotype clusters")
_MOST_HITS = 10_000
"""The strongest hits that are searched for clusters, which keeps the search to about 0.2 s."""


def cross_reactive(cpgs: pd.Index) -> Flags:
    """Which probes any of five published lists finds to bind elsewhere in the genome too: see ``data/CREDITS.txt``."""
    # Arrow looks a million names up without making a Python string of each.
    names = pa.array(base_names(cpgs).array, pa.large_string())
    return pc.is_in(names, _listed()).to_numpy(zero_copy_only=False)


def flagged_by_illumina(cpgs: pd.Index, annotation: pd.DataFrame | None) -> Flags:
    """Which probes the manifest behind an annotation flags."""
    if annotation is None or "flagged" not in annotation:
        return np.zeros(len(cpgs), bool)
    # A store keeps the column as text if some of its CpGs have no annotation.
    return rows_for(annotation[["flagged"]], cpgs)["flagged"].isin([True, "True"]).to_numpy()


def mark_probes(
    results: pd.DataFrame, fdr: float, betas: BlockMatrix, variables: Floats, annotation: pd.DataFrame | None
) -> pd.DataFrame:
    """Results for array probes with ``probe_flags``: the :data:`MARKS` that apply, joined by semicolons.

    ``results`` has the rows of ``betas``, and ``variables`` (samples × columns) are the model's. Only hits at the false
    discovery rate are searched for genotype clusters.
    """
    cpgs = results.index
    if not look_like_cpgs(cpgs, ARRAY_ID):
        return results
    is_hit, clustered = results["fdr"].to_numpy() < fdr, np.zeros(len(cpgs), bool)
    # On X and Y, sex makes clusters of its own.
    on_autosome = ~results["chr"].isin(["chrX", "chrY"]).to_numpy() if "chr" in results else True
    rows = np.flatnonzero(is_hit & on_autosome)
    if len(rows := np.sort(rows[np.argsort(results["p"].to_numpy()[rows], kind="stable")[:_MOST_HITS]])):
        clustered[rows] = betas.select_rows(rows).stack(lambda block: in_genotype_clusters(block, variables))
    marks = np.array([reused(cross_reactive, betas.cpgs), flagged_by_illumina(cpgs, annotation), clustered])
    among_hits = marks[:, is_hit]
    journal.count("hits_with_probe_flags", n_marked := among_hits.any(axis=0).sum())
    if n_marked:
        kinds = ", ".join(f"{name}: {n:,}" for name, n in zip(MARKS, among_hits.sum(axis=1), strict=True) if n)
        journal.warn(
            f"{n_marked:,} of {counted(is_hit.sum(), 'hit')} may reflect the probe rather than methylation ({kinds}). "
            "The column probe_flags marks them."
        )
    labels = ["; ".join(name for bit, name in enumerate(MARKS) if code >> bit & 1) for code in range(1, 8)]
    return results.assign(probe_flags=pd.array(labels, str).take([1, 2, 4] @ marks - 1, allow_fill=True))


@cache
def _listed() -> pa.Array:
    from pyarrow import parquet

    with resources.files(__package__).joinpath("data/cross_reactive.parquet").open("rb") as file:
        return parquet.ParquetFile(file).read(["cpg"])["cpg"].cast(pa.large_string()).combine_chunks()
