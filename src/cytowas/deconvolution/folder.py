"""A built panel as a folder: ``panel.csv`` for any program, and the rest of what it carries."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cytowas.deconvolution.panel import Panel
from cytowas.errors import InputError
from cytowas.io.output import write_csv
from cytowas.methods import Citation

FORMAT = 1
MANIFEST = "panel.json"


def write_folder(panel: Panel, folder: Path) -> None:
    """Write the panel's files into an existing folder."""
    for name, table in (("panel.csv", panel.means), ("noise.csv", panel.noise)):
        if table is not None:
            with (folder / name).open("wb") as stream:
                write_csv(table.rename_axis("cpg"), stream)
    manifest = {
        "format": FORMAT,
        "description": panel.description,
        "cell_types": panel.cell_types,
        "citations": panel.citations,
        "noise": panel.noise is not None,
        "calibration": None if panel.calibration is None else panel.calibration.T.to_dict("list"),
    }
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def read_folder(folder: Path) -> Panel:
    """The panel that :func:`write_folder` wrote, named after its folder."""
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} has no {MANIFEST}. Give a folder from 'cytowas panel build', or a table of means.")
    try:
        manifest = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
        if manifest["format"] == FORMAT:
            return _read(folder, manifest)
    except (ValueError, KeyError, TypeError, FileNotFoundError) as error:
        raise InputError(
            f"The panel in {folder} is damaged or was edited ({type(error).__name__}: {error}). Build it again, or "
            f"pass {folder / 'panel.csv'} to use its means alone."
        ) from error
    raise InputError(
        f"The panel in {folder} has format {manifest['format']}, and this version reads format {FORMAT}. Upgrade "
        f"cytowas, or pass {folder / 'panel.csv'} to use its means alone."
    )


def _read(folder: Path, manifest: dict[str, Any]) -> Panel:
    means, types = _read_numbers(folder / "panel.csv"), manifest["cell_types"]
    # write_csv guards a name that a spreadsheet would run with an apostrophe.
    if [name.lstrip("'") for name in means] != [name.lstrip("'") for name in types]:
        raise ValueError(f"panel.csv and {MANIFEST} list different cell types")
    noise = _read_numbers(folder / "noise.csv").loc[means.index] if manifest["noise"] else None
    if noise is not None and not (noise["variance"] > 0).all():
        raise ValueError("noise.csv has a variance that is not positive")
    return Panel(
        folder.resolve().name,
        means.set_axis(types, axis=1),
        manifest["description"],
        tuple(Citation(*citation) for citation in manifest["citations"]),
        noise,
        manifest["calibration"] and pd.DataFrame(manifest["calibration"], types).T,
    )


def _read_numbers(path: Path) -> pd.DataFrame:
    table = pd.read_csv(path, index_col="cpg", dtype={"cpg": str}).astype(float)
    if table.index.has_duplicates or not np.isfinite(table).all(axis=None):
        raise ValueError(f"{path.name} has a repeated CpG or a missing number")
    return table
