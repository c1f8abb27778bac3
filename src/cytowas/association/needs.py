"""The memory that a study needs beyond its blocks, so that one that cannot fit says so before it starts."""

from collections.abc import Collection

from cytowas.association.corrections.auto.factors import MOST_CPGS
from cytowas.association.corrections.auto.residual_space import LARGEST_GRAM, MOST_FACTORS
from cytowas.association.settings import FOR_ANY_DESIGN, WITHOUT_FACTORS
from cytowas.matrix.resources import current, require_memory
from cytowas.options import Correct

# Measured: a result's columns, with the temporary arrays of its tests, plots and file.
_PER_CPG, _PER_CPG_AND_RESULT = 160, 130
_KINSHIP_CPGS = 10_000


def require_room(
    shape: tuple[int, int], n_columns: int, corrections: Collection[Correct], n_extra_results: int = 0
) -> None:
    """Refuse a study of this ``shape`` (CpGs, samples) and design if the run's memory cannot hold its work."""
    (n_cpgs, n_samples), threads = shape, current.get().threads
    results = n_cpgs * (_PER_CPG + _PER_CPG_AND_RESULT * (len(corrections) + 1 + n_extra_results))
    blocks, grams = 8 * 256 * n_samples * 6 * threads, 8 * n_samples**2 * (3 * threads + 6)
    factors = 0
    if set(corrections) - set(WITHOUT_FACTORS):
        loadings = 8 * 5 * min(n_cpgs, MOST_CPGS) * (n_columns + min(n_samples // 3, MOST_FACTORS))
        factors = loadings + (grams if n_samples <= LARGEST_GRAM else 8 * 20 * n_samples * MOST_FACTORS)
    if set(corrections) - set(FOR_ANY_DESIGN):
        factors = max(factors, grams + 8 * 3 * n_samples * min(n_cpgs, _KINSHIP_CPGS) * ("ewasher" in corrections))
    purpose = f"{', '.join(corrections)} on {n_cpgs:,} CpGs and {n_samples:,} samples"
    require_memory(blocks + max(results, factors), f"The correction {purpose}")
