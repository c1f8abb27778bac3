"""Counts the beta values that have no M-value."""

from cytowas import journal
from cytowas.errors import counted
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.scales import on_scale, without_m_value
from cytowas.options import Scale


def record_clipping(matrix: BlockMatrix, scale: Scale) -> None:
    """Note how many values are clipped when the matrix is put on this scale. That takes a pass over it."""
    if scale == "m" and matrix.scale != "m":
        clipped = on_scale(matrix, "beta").sum(lambda block: int(without_m_value(block).sum()))
        journal.count("values_clipped", clipped)
        if clipped:
            journal.note(f"Clipped {counted(clipped, 'beta value')} at 0 or 1 to give them M-values.")
