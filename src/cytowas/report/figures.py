"""Saves a report's plots one by one, at the sizes that journals ask for."""

import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from matplotlib.axes import Axes

from cytowas.report.page import Page
from cytowas.report.processes import map_forked
from cytowas.report.style import drawn, titled

_MM = 1 / 25.4
ONE_COLUMN, TWO_COLUMNS = 89 * _MM, 183 * _MM
_PRINT = {"font.size": 7, "axes.titlesize": 8, "axes.linewidth": 0.6, "pdf.fonttype": 42}
_DPI = 600


def save_figures(page: Page, folder: Path) -> None:
    """Each panel as a PDF and a PNG. One that has the report's whole width takes two columns, and the others one."""
    folder.mkdir()
    seen: Counter[str] = Counter()
    figures = []
    for plot in page.plots:
        size = (TWO_COLUMNS, 0.9 * plot.height) if len(plot.panels) == 1 else (ONE_COLUMN, 0.9 * ONE_COLUMN)
        for number, panel in enumerate(plot.panels):
            name = plot.names[number] if plot.names else getattr(panel, "func", panel).__name__.split("plot_")[-1]
            name = re.sub(r"[^A-Za-z0-9]+", "_", name)[:80]
            seen[name.lower()] += 1
            name += f"_{seen[name.lower()]}" if seen[name.lower()] > 1 else ""
            figures.append((panel, size, page.title, folder / name))
    map_forked(lambda figure: _save(*figure), figures)


def _save(panel: Callable[[Axes], object], size: tuple[float, float], title: str, stem: Path) -> None:
    with drawn((panel,), size, _PRINT) as figure:
        titled(figure.axes[0], title)
        figure.savefig(f"{stem}.pdf", dpi=_DPI, metadata={"CreationDate": None})
        figure.savefig(f"{stem}.png", dpi=_DPI, pil_kwargs={"compress_level": 1})
