"""The variance that panels' fractions explain, as a section of a report."""

from cytowas.errors import counted
from cytowas.evaluation.explained import Explained
from cytowas.report.page import Section, Table


def explained_section(explained: Explained) -> Section:
    """Each panel's R² over CpGs, and the comparison of each two."""
    caption = "R² of each CpG on the fractions. By chance alone, more cell types explain more."
    parts = [Table(explained.summary.rename_axis("Panel"), caption)]
    if (comparisons := explained.comparisons) is not None:
        headings = ["First", "Second", "CpGs", "Share where the first explains more", "Mean difference in R²", "p"]
        caption = (
            "On the cell types that both panels give, and without their own markers unless a warning says "
            "so. The two-sided p is from "
            f"{counted(explained.swaps, 'random swap')} of each sample's two sets of fractions."
        )
        parts.append(Table(comparisons.set_axis(headings, axis=1), caption))
    return Section("Variance explained", parts)
