"""The memory that a study needs beyond its matrix, so that one that cannot fit says so before it starts."""

from collections.abc import Collection

from cytowas.association.corrections import declared
from cytowas.association.declaration import Size
from cytowas.matrix.resources import current, require_memory
from cytowas.options import Correct

# Measured bytes: a result's columns, with the temporary arrays of its tests, plots and file.
_PER_CPG, _PER_CPG_AND_RESULT = 160, 130


def require_room(
    shape: tuple[int, int], n_columns: int, corrections: Collection[Correct], n_extra_results: int = 0
) -> None:
    """Refuse a study of this ``shape`` (CpGs, samples) and design if the run's memory cannot hold its work."""
    size = Size(*shape, n_columns, current.get().threads)
    results = size.cpgs * (_PER_CPG + _PER_CPG_AND_RESULT * (len(corrections) + 1 + n_extra_results))
    blocks = 8 * 256 * size.samples * 6 * size.threads
    purpose = f"The correction {', '.join(corrections)} on {size.cpgs:,} CpGs and {size.samples:,} samples"
    require_memory(blocks + max(results, *(declared(name).memory(size) for name in corrections)), purpose)
