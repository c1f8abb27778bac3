"""Gene sets, embedded or from GMT files, and one name for each gene."""

import os
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np
import pandas as pd
from pyarrow import parquet

from cytowas.errors import InputError, listing
from cytowas.io import as_path
from cytowas.io.annotation.positions import split_lists
from cytowas.io.text.lines import open_lines
from cytowas.methods import Citation

_GO = Citation(
    "Ashburner et al. 2000",
    "Ashburner M et al. Gene Ontology: tool for the unification of biology. Nature Genetics 2000;25:25–29. "
    "Release 2022-07-01, CC BY 4.0.",
)
EMBEDDED = {
    "go-bp": "biological process",
    "go-mf": "molecular function",
    "go-cc": "cellular component",
    "go": "all three ontologies",
}


@dataclass(frozen=True, eq=False)
class GeneSets:
    """A collection of sets."""

    description: str
    names: pd.Series
    """What each set is, indexed by its ID."""
    members: pd.DataFrame
    """``set``, a position in ``names``, and ``gene``, as :func:`gene_keys` spells it."""
    citations: tuple[Citation, ...] = ()


def load_sets(source: str | os.PathLike[str]) -> GeneSets:
    """An embedded collection by name, or a GMT file of gene symbols or Entrez IDs."""
    if isinstance(source, str) and source.lower() in EMBEDDED:
        return _embedded(source.lower())
    path = as_path(source)
    if not path.is_file():
        raise InputError(f"The gene sets {source} are neither a GMT file nor one of {', '.join(EMBEDDED)}.")
    with open_lines(path) as lines:
        rows = [_cells(line) for line in lines if line.strip() and not line.startswith("#")]
    if not any(len(row) > 2 for row in rows):
        raise InputError(
            f"{path} is not a GMT file. Each line has a set's ID, its description and its genes, with tabs."
        )
    names = pd.Series([row[1] if len(row) > 1 else "" for row in rows], [row[0] for row in rows], str)
    if names.index.has_duplicates:
        repeated = names.index[names.index.duplicated()].unique()
        raise InputError(f"{path} has more than one set named {listing(repeated)}. Give each its own ID.")
    # Enrichr writes a weight after each gene.
    genes = pd.Series([gene for row in rows for gene in row[2:]], dtype=str).str.replace(r",[\d.]+$", "", regex=True)
    members = pd.DataFrame(
        {"set": np.repeat(range(len(rows)), [len(row[2:]) for row in rows]), "gene": gene_keys(genes)}
    )
    return GeneSets(path.name, names, members[genes != ""].drop_duplicates())


def _cells(line: str) -> list[str]:
    """Spreadsheets and R quote cells, and pad short rows with empty ones."""
    return [cell.strip().strip('"') for cell in line.rstrip().split("\t")]


def gene_keys(genes: pd.Series) -> pd.Series:
    """The Entrez ID, as text, of each symbol, old symbol or ID. A symbol that is not known stays, in upper case."""
    upper = genes.str.upper().str.replace(r"^LOC(\d+)$", r"\1", regex=True)
    return upper.map(_entrez_by_name()).fillna(upper).astype(str)


def symbols(keys: pd.Index) -> pd.Index:
    """The current symbol for each of :func:`gene_keys`, or the key itself."""
    known = _genes().set_index("entrez")["symbol"].reindex(keys)
    return pd.Index(known.fillna(keys.to_series()))


def _table(name: str) -> parquet.ParquetFile:
    return parquet.ParquetFile(str(files(__package__).joinpath("data", f"{name}.parquet")))


@cache
def _genes() -> pd.DataFrame:
    with _table("genes") as file:
        return file.read().to_pandas().astype({"entrez": str})


@cache
def _entrez_by_name() -> pd.Series:
    genes = _genes().set_index("entrez")
    names = pd.concat([genes["symbol"].str.upper(), split_lists(genes["aliases"])]).drop_duplicates()
    # A few aliases are bare numbers, which must stay Entrez IDs.
    names = names[~names.str.isdigit()]
    return pd.Series(names.index, names.array)


def _embedded(name: str) -> GeneSets:
    with _table("go") as file:
        table = file.read()
    if name != "go":
        table = table.filter(table["part"].to_numpy() == name.removeprefix("go-"))
    gaps = table["gaps"].combine_chunks()
    sizes, reached = gaps.value_lengths().to_numpy(), np.cumsum(gaps.flatten().to_numpy(), dtype=np.int64)
    rows = reached - np.repeat(np.append(0, reached[np.cumsum(sizes)[:-1] - 1]), sizes)
    members = pd.DataFrame(
        {"set": np.repeat(np.arange(len(sizes)), sizes), "gene": _genes()["entrez"].array.take(rows)}
    )
    names = table.select(["id", "name"]).to_pandas().set_index("id")["name"]
    return GeneSets(f"the Gene Ontology of 2022-07-01 ({EMBEDDED[name]})", names, members, (_GO,))
