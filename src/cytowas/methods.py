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
