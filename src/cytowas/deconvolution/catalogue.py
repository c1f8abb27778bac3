"""Finds a panel: by name, in a user's table, or to suit the array."""

import os
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Protocol, TypeAlias, runtime_checkable

import pandas as pd

from cytowas import journal
from cytowas.deconvolution.folder import MANIFEST, read_folder
from cytowas.deconvolution.panel import Panel
from cytowas.deconvolution.published import load_published, published
from cytowas.errors import InputError
from cytowas.io import Source, as_path, describe
from cytowas.io.annotation.cpg_ids import base_names
from cytowas.io.matrices.betas import read_betas
from cytowas.methods import Citation
from cytowas.options import is_auto


@runtime_checkable
class HasPanel(Protocol):
    """A result that carries a panel, such as that of :func:`cytowas.build_panel`."""

    @property
    def panel(self) -> Panel: ...


PanelSource: TypeAlias = HasPanel | Source | Panel

_BIOLEARN = Citation("biolearn 0.9.1", "The biolearn developers. biolearn 0.9.1 [software]. New BSD licence.")
_REINIUS = Citation(
    "Reinius et al. 2012",
    "Reinius LE et al. Differential DNA methylation in purified human blood cells: implications for cell "
    "lineage and studies on disease susceptibility. PLoS ONE 2012;7:e41361.",
)
_SALAS = Citation(
    "Salas et al. 2018",
    "Salas LA et al. An optimized library for reference-based deconvolution of whole-blood biospecimens "
    "assayed using the Illumina HumanMethylationEPIC BeadArray. Genome Biology 2018;19:64.",
)
EMBEDDED = {
    "blood6-450k": ("Adult blood, 450K array", (_REINIUS, _BIOLEARN)),
    "blood6-epic": ("Adult blood, EPIC array", (_SALAS, _BIOLEARN)),
    "blood12-epic": ("Adult blood with naive and memory subsets, EPIC array", (_BIOLEARN,)),
}
# 450K data have 43% of the EPIC panel's markers, and EPIC data nearly all of both panels.
_EPIC_SHARE = 0.7


def load_panel(panel: PanelSource) -> Panel:
    """A panel from its catalogue name, a folder that ``build_panel`` saved, or a table of means (CpGs × types)."""
    if isinstance(panel, Panel):
        return panel
    if isinstance(panel, HasPanel) and not isinstance(panel, pd.DataFrame):
        return panel.panel
    if isinstance(panel, str) and panel.lower() in EMBEDDED:
        return _embedded(panel.lower())
    if isinstance(panel, str) and panel.lower() in published().index and not _is_local(as_path(panel)):
        return load_published(panel.lower())
    if isinstance(panel, str | os.PathLike) and not as_path(panel).exists():
        raise InputError(f"The panel {panel} is neither a file nor one of {', '.join(listed().index)}.")
    if isinstance(panel, str | os.PathLike) and as_path(panel).is_dir() and as_path(panel).suffix != ".zarr":
        return read_folder(as_path(panel))
    name = Path(describe(panel, "the panel")).name
    return Panel.from_means(name, read_betas(panel, values=None, role="the panel").to_frame())


def candidates(panel: PanelSource) -> list[Panel]:
    """The panels that an option may resolve to. ``auto`` never depends on a network or a cache."""
    if is_auto(panel):
        return [_embedded("blood6-450k"), _embedded("blood6-epic")]
    return [load_panel(panel)]


def choose(panels: list[Panel], cpgs: pd.Index) -> Panel:
    """The one of :func:`candidates` that suits the array these CpGs come from."""
    if len(panels) == 1:
        return panels[0]
    names = base_names(cpgs)
    older, epic = (names[names.isin(panel.means.index)].nunique() for panel in panels)
    chosen = panels[epic > _EPIC_SHARE * older]
    journal.note(
        f"Chose the panel {chosen.name}: the data have {older} of the 450K panel's markers and {epic} of the "
        "EPIC panel's."
    )
    return chosen


def _is_local(path: Path) -> bool:
    """A user's own panel called ``brain`` comes before the published one; a folder of other files does not."""
    return path.is_file() or (path / MANIFEST).is_file()


def listed() -> pd.DataFrame:
    """The panels that work by name, with their ``tissue``, ``array``, ``licence`` and ``citation``."""
    rows = {
        name: (*description.removesuffix(" array").rsplit(", ", 1), "New BSD, embedded", citations[0].short)
        for name, (description, citations) in EMBEDDED.items()
    }
    columns = ["tissue", "array", "licence", "citation"]
    return pd.concat([pd.DataFrame(rows, columns).T, published()[columns]]).rename_axis("name")


@cache
def _embedded_means(name: str) -> pd.DataFrame:
    with files(__package__).joinpath("data", f"{name}.csv.gz").open("rb") as file:
        return pd.read_csv(file, index_col=0, compression="gzip")


def _embedded(name: str) -> Panel:
    return Panel(name, _embedded_means(name).copy(), *EMBEDDED[name])
