"""A built panel as a folder: ``panel.csv`` for any program, and the rest of what it carries."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cytowas.deconvolution.panel import FORMAT, Panel
from cytowas.errors import InputError
from cytowas.io.output import write_csv
from cytowas.methods import Citation

MANIFEST = "panel.json"


def write_folder(panel: Panel, folder: Path) -> None:
    """Write the panel's files into an existing folder."""
    tables = {"panel.csv": panel.means, "noise.csv": panel.noise}
    if panel.subtypes is not None:
        numbers = range(1, panel.subtypes.shape[1] + 1)
        tables["subtypes.csv"] = panel.subtypes.set_axis([f"subtype{number}" for number in numbers], axis=1)
    for name, table in tables.items():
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
        "subtypes": None if panel.subtypes is None else list(panel.subtypes.columns),
        "unexplained_limit": panel.unexplained_limit,
        "factor_types": panel.factor_types,
    }
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def read_folder(folder: Path) -> Panel:
    """The panel that :func:`write_folder` wrote, named after its folder."""
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} has no {MANIFEST}. Give a folder from 'cytowas panel build', or a table of means.")
    try:
        manifest = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
        if manifest["format"] in (1, FORMAT):
            return _read(folder, manifest)
    except (ValueError, KeyError, TypeError, FileNotFoundError) as error:
        raise InputError(
            f"The panel in {folder} is damaged or was edited ({type(error).__name__}: {error}). Build it again, or "
            f"pass {folder / 'panel.csv'} to use its means alone."
        ) from error
    raise InputError(
        f"The panel in {folder} has format {manifest['format']}, and this version reads formats 1 and {FORMAT}. "
        f"Upgrade cytowas, or pass {folder / 'panel.csv'} to use its means alone."
    )


def _read(folder: Path, manifest: dict[str, Any]) -> Panel:
    means, types = _read_numbers(folder / "panel.csv"), manifest["cell_types"]
    # write_csv guards a name that a spreadsheet would run with an apostrophe.
    if [name.lstrip("'") for name in means] != [name.lstrip("'") for name in types]:
        raise ValueError(f"panel.csv and {MANIFEST} list different cell types")
    noise = _read_numbers(folder / "noise.csv").loc[means.index] if manifest["noise"] else None
    if noise is not None and not (noise["variance"] > 0).all():
        raise ValueError("noise.csv has a variance that is not positive")
    panel = Panel(
        folder.resolve().name,
        means.set_axis(types, axis=1),
        manifest["description"],
        tuple(Citation(*citation) for citation in manifest["citations"]),
        noise,
        manifest["calibration"] and pd.DataFrame(manifest["calibration"], types).T,
        calibration_format=manifest["format"],
    )
    if manifest["format"] == 1:
        return panel
    subtypes = None
    if (owners := manifest["subtypes"]) is not None:
        if set(owners) != set(types):
            raise ValueError(f"the subtypes in {MANIFEST} are not those of its cell types")
        subtypes = _read_numbers(folder / "subtypes.csv").loc[means.index].set_axis(owners, axis=1)
    if (positions := manifest.get("factor_types")) is not None:
        if noise is None or len(positions) != noise.shape[1] - 1 or not set(positions) <= set(range(len(types))):
            raise ValueError(f"the factors in {MANIFEST} are not those of noise.csv")
        panel = replace(panel, factor_types=tuple(positions))
    return replace(panel, subtypes=subtypes, unexplained_limit=float(manifest["unexplained_limit"]))


def _read_numbers(path: Path) -> pd.DataFrame:
    # The header is read as a row: pandas would rename a cell type called cpg, after the column of IDs.
    text = pd.read_csv(path, header=None, index_col=0, dtype=str, keep_default_na=False)
    table = text.iloc[1:].astype(float).set_axis(list(text.iloc[0]), axis=1).rename_axis(index="cpg")
    if table.index.has_duplicates or not np.isfinite(table).all(axis=None):
        raise ValueError(f"{path.name} has a repeated CpG or a missing number")
    return table
