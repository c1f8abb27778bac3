"""Sentences for a report's methods paragraph. Each method describes itself, beside its code."""

from typing import NamedTuple


class Citation(NamedTuple):
    """A source, as cited in the text and as listed in the references."""

    short: str
    full: str


class Statement(NamedTuple):
    """One sentence, without its full stop, and what it cites."""

    text: str
    citations: tuple[Citation, ...] = ()

    def __str__(self) -> str:
        cited = "; ".join(citation.short for citation in self.citations)
        return f"{self.text} ({cited})." if cited else f"{self.text}."


ARYEE_2014 = Citation(
    "Aryee et al. 2014",
    "Aryee MJ et al. Minfi: a flexible and comprehensive Bioconductor package for the analysis of Infinium "
    "DNA methylation microarrays. Bioinformatics 2014;30:1363–9.",
)
"""minfi, which both preprocessing and deconvolution follow."""
