"""A report as data: sections of text, tables and plots, rendered to one self-contained HTML file."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cytowas import __version__
from cytowas.journal import Journal
from cytowas.methods import Statement
from cytowas.report.processes import map_forked
from cytowas.report.style import SMALLEST_P, as_image

SOFTWARE = Statement(f"The software was cytowas {__version__}")
"""Ends a methods paragraph that has not yet named the version."""
_P_HEADING = r"FDR|p(, .+| with.* correction)?|(Family-wise|Bonferroni) p"
_IMAGE = '<img src="'


@dataclass(frozen=True, eq=False)
class Table:
    """A small table. A named index is its first column."""

    frame: pd.DataFrame
    caption: str

    @property
    def cells(self) -> list[list[str]]:
        """The header, and then the rows, as text."""
        frame = self.frame.reset_index(drop=self.frame.index.name is None, allow_duplicates=True)
        header = list(map(str, frame.columns))
        return [header, *(list(map(_cell, row, header)) for row in frame.itertuples(index=False))]

    @property
    def wordy(self) -> list[bool]:
        """Which columns hold words, which line up on the left as the first column does."""
        return [
            position == 0
            or 2 * sum(cell[:1].isalpha() for cell in cells) > sum(cell not in ("", "–") for cell in cells)
            for position, (_, *cells) in enumerate(zip(*self.cells, strict=True))
        ]


@dataclass(frozen=True, eq=False)
class Plot:
    """A figure of one or more panels side by side. Each panel is a function that draws on axes."""

    panels: tuple[Callable[[Axes], object], ...]
    caption: str
    height: float = 3.2
    names: tuple[str, ...] = ()
    """What to call each panel's files; by default its function's name without ``plot_``."""

    @property
    def image(self) -> str:
        return as_image(self.panels, (8.4, self.height))


@dataclass(frozen=True)
class Section:
    """A heading over paragraphs, tables and plots."""

    heading: str
    parts: Sequence[str | Table | Plot]


@dataclass(frozen=True)
class Page:
    """A whole report. All text is escaped, so users' names stay text."""

    title: str
    lead: str
    facts: dict[str, str]
    """Headline figures by label."""
    sections: Sequence[Section]
    methods: Sequence[Statement]

    @property
    def plots(self) -> list[Plot]:
        return [part for section in self.sections for part in section.parts if isinstance(part, Plot)]

    def render(self, journal: Journal) -> str:
        """The page as HTML, with the run's warnings at the top and its notes at the end."""
        # With the slowest figures first, the cores finish together.
        plots = sorted(self.plots, key=lambda plot: -len(plot.panels))
        *images, text = map_forked(lambda plot: plot.image if plot else self._text(journal), [*plots, None])
        # Users' text is escaped, so only the template can have opened an image.
        start, *rests = text.split(_IMAGE)
        filled = (images[plots.index(plot)] + rest for plot, rest in zip(self.plots, rests, strict=True))
        return _IMAGE.join([start, *filled])

    def _text(self, journal: Journal) -> str:
        """The page with its images left empty."""
        from jinja2 import Environment, PackageLoader, StrictUndefined

        environment = Environment(
            loader=PackageLoader(__package__, ""), autoescape=True, undefined=StrictUndefined, trim_blocks=True
        )
        environment.tests["plot"] = lambda part: isinstance(part, Plot)
        references = sorted({citation.full for statement in self.methods for citation in statement.citations})
        template = environment.get_template("page.html")
        return template.render(page=self, journal=journal, references=references, version=__version__)


def _cell(value: Any, heading: str) -> str:
    if pd.isna(value):
        return "–"
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if isinstance(value, float | np.floating):
        size = abs(float(value))
        if size <= SMALLEST_P and re.fullmatch(_P_HEADING, heading):
            return "<1e−300"
        layout = ".1e" if 0 < size < 1e-4 else ",.0f" if round(size, 1) >= 100 else "z#.3g"
        return format(value, layout).replace("-", "−")
    return str(value)
