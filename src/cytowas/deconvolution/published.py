"""Published panels: where each is kept, and how its file becomes a table of means."""

from functools import cache
from importlib.resources import files
from pathlib import Path

import pandas as pd

from cytowas.deconvolution.cell_types import standard_name
from cytowas.deconvolution.panel import Panel
from cytowas.io.download import fetch
from cytowas.methods import Citation

# The brain file holds two lists of eight panels. These are positions in its IDOL list.
_BRAIN_PANELS = {"brain": 0, "brain-5": 7}


@cache
def published() -> pd.DataFrame:
    """By name: ``tissue``, ``array``, ``citation``, ``credit``, ``licence``, ``url`` and ``sha256``."""
    with files(__package__).joinpath("data", "published.csv").open("rb") as file:
        return pd.read_csv(file, index_col=0)


def load_published(name: str) -> Panel:
    """A published panel, from the cache or else from its pinned address."""
    entry = published().loc[name]
    path = fetch(entry["url"], entry["url"].rpartition("/")[2], entry["sha256"])
    means = _read_r_data(path, name) if path.suffix == ".rda" else pd.read_csv(path, sep=r"\s+", index_col=0)
    if name == "houseman-500":
        means = _means_of_coefficients(means)
    if name == "epidish-unilife-19":
        # Its adult types start with "a", and the rest are from cord blood.
        means.columns = [
            column if column == "nRBC" else column[1:] if column[0] == "a" else f"{standard_name(column)}_cord"
            for column in means.columns
        ]
    citation = Citation(entry["citation"], f"{entry['credit']}. Licence: {entry['licence']}. {entry['url']}")
    means = means.rename(columns=standard_name).rename_axis("cpg")
    return Panel(name, means, f"{entry['tissue']}, {entry['array']} array", (citation,))


def _read_r_data(path: Path, name: str) -> pd.DataFrame:
    import rdata

    (matrix,) = rdata.read_rda(path).values()
    if name in _BRAIN_PANELS:
        matrix = matrix["IDOL"][_BRAIN_PANELS[name]]
    return pd.DataFrame(matrix.to_numpy(), *(matrix[axis].to_numpy().tolist() for axis in matrix.dims))


def _means_of_coefficients(coefficients: pd.DataFrame) -> pd.DataFrame:
    """Houseman's regression has an intercept, and a term that both T-cell types share."""
    means = coefficients.drop(columns=["Intercept", "PanTcell"]).add(coefficients["Intercept"], axis=0)
    means[["CD8T", "CD4T"]] += coefficients[["PanTcell"]].to_numpy()
    return means
