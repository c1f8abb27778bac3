"""Where CpGs lie and which genes they belong to.

An annotation is a data frame indexed by CpG, with whichever of ``chr``, ``pos`` (the C, counted from 1),
``gene``, ``entrez``, ``island`` (Island, Shore or OpenSea) and ``flagged`` (by Illumina, as unreliable) are known.
Several genes are joined by semicolons. ``attrs["build"]`` names the build.
"""

import re
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cytowas import journal
from cytowas.errors import InputError, counted, listing
from cytowas.io import Source, as_path, describe
from cytowas.io.annotation.cpg_ids import base_names, positions_in
from cytowas.io.annotation.genome import as_chromosomes, build_named_in, build_that_fits, loci
from cytowas.io.annotation.probe_table import as_flags, read_probe_table
from cytowas.io.matrices.store import is_store, read_store
from cytowas.io.text.delimited import plain
from cytowas.numerics import Integers

COLUMNS = ["chr", "pos", "gene", "entrez"]
_GROUPED = r"[0-9]{1,3}(?:[,.' \xa0][0-9]{3})+"
_ROLE = "the annotation"


def read_annotation(source: Source) -> pd.DataFrame:
    """Read an Illumina manifest, a store, or a table with ``probe_id`` and any of ``chr``, ``pos`` and ``gene``."""
    name = describe(source, _ROLE)
    if is_store(source):
        annotation = read_store(source).annotation
    else:
        annotation = as_annotation(read_probe_table(source, _ROLE, annotation_columns)[0], name)
        if isinstance(source, pd.DataFrame) and annotation is not None and build_of(source):
            annotation.attrs["build"] = build_of(source)
    if annotation is None:
        raise InputError(f"{name} has neither positions (chr and pos) nor genes (gene), so it annotates nothing.")
    return annotation


def annotation_columns(cells: pd.DataFrame) -> pd.DataFrame:
    """The annotation in some rows of a probe table."""
    rows = pd.DataFrame({"cpg": cells["cpg"]})
    if "chr" in cells and ("pos" in cells or "start" in cells):
        written, chromosomes = cells["pos" if "pos" in cells else "start"], as_chromosomes(cells["chr"])
        pos = whole_numbers(written) + int("pos" not in cells)
        if len(unread := written[pos.isna() & written.notna() & chromosomes.notna()]):
            journal.warn(
                f"Took {counted(len(unread), 'position')} as unknown: not whole numbers ({listing(unread, 3)})."
            )
        mapped = chromosomes.notna() & (pos > 0).fillna(False)
        rows["chr"], rows["pos"] = chromosomes.where(mapped), pos.where(mapped)
    if "gene" in cells:
        rows["gene"] = cells["gene"]
    if "gencode" in cells:
        # EPICv2's manifest leaves RefSeq's name out for many probes in known genes.
        named = cells.get("gene", cells["gencode"]).str.contains(r"[^; ]")
        rows["gene"] = cells.get("gene", cells["gencode"]).where(named, cells["gencode"])
    if "flagged" in cells:
        rows["flagged"] = as_flags(cells["flagged"])
    if "entrez" in cells:
        rows["entrez"] = cells["entrez"].str.replace("GeneID:", "")
    if "island" in cells:
        rows["island"] = relabelled(cells["island"], _island_relation)
    if "build" in cells:
        # The 450K manifest marks its non-CpG probes as build 36, though their positions are in 37.
        rows["build"] = cells["build"].mask(rows["cpg"].str.startswith("ch."))
    return rows


def as_annotation(rows: pd.DataFrame, name: str) -> pd.DataFrame | None:
    """Gather the rows of :func:`annotation_columns`, of which a probe may have several, into an annotation."""
    if not any(column in rows for column in COLUMNS):
        return None
    rows = rows[rows["cpg"].notna()]
    codes, cpgs = pd.factorize(rows["cpg"])
    annotation = rows.drop_duplicates("cpg").filter([*COLUMNS, "island", "flagged"]).set_axis(cpgs.rename("cpg"))
    for column in annotation.columns.intersection(["gene", "entrez"]):
        annotation[column] = join_lists(rows[column], codes, len(cpgs))
    if (flagged := _flagged_beside(name)) is not None:
        annotation["flagged"] = annotation.get("flagged", False) | (flagged.get_indexer(annotation.index) >= 0)
    stated = rows["build"].mode() if "build" in rows else []
    annotation.attrs["build"] = (
        (build_named_in(stated[0]) if len(stated) else None)
        or (build_that_fits(loci(annotation["chr"], annotation["pos"])) if "chr" in annotation else None)
        or build_named_in(Path(name).name)
    )
    return annotation


def _flagged_beside(name: str) -> pd.Index | None:
    """The probes that Illumina lists as unreliable in a file of their own, if the manifest is in a zip with one."""
    if not (name.lower().endswith(".zip") and zipfile.is_zipfile(as_path(name))):
        return None
    with zipfile.ZipFile(as_path(name)) as archive:
        for member in archive.namelist():
            if re.search(r"(?i)(^|/)\w[^/]*flaggedprobes\.csv$", member):
                ids = re.findall(rb'(?m)^"?([\w.-]+)', archive.read(member))
                return pd.Index([probe.decode() for probe in ids], dtype=str).unique()
    return None


def relabelled(cells: pd.Series, label: Callable[[str], str | None]) -> pd.Series:
    """A label for each cell in lower case, worked out once for each distinct cell."""
    codes, texts = pd.factorize(cells)
    return pd.Series(pd.array([*map(label, texts.str.lower()), label("")], str).take(codes), cells.index)


def _island_relation(text: str) -> str:
    """Later manifests list a probe's relation to every island near it. The closest counts."""
    return "Island" if re.search(r"(^|[;,|])\s*island", text) else "Shore" if "shore" in text else "OpenSea"


def whole_numbers(cells: pd.Series) -> pd.Series:
    """Text as integers; missing where it is not one."""
    if (cells.str.isdigit() & cells.str.isascii() & (cells.str.len() <= 18) | cells.isna()).all():
        return cells.astype("int64[pyarrow]").astype("Int64")
    digits = cells.str.strip().str.replace(r"[.,]0$", "", regex=True)
    simple = digits.str.fullmatch(r"[0-9]{1,18}")
    numbers = digits.where(simple).astype("int64[pyarrow]").astype("Int64")
    if (others := digits[~simple].dropna()).empty:
        return numbers
    # Spreadsheets separate thousands, and R writes 100000 as 1e+05.
    others = others.map(plain)
    others = others.mask(others.str.fullmatch(_GROUPED), others.str.replace(r"\D", "", regex=True))
    written = others[others.str.fullmatch(r"[0-9]{1,15}|[0-9](\.[0-9]+)?[eE]\+0?[0-9]")]
    return numbers.fillna(written.astype(float).round().astype("Int64"))


def split_lists(cells: pd.Series) -> pd.Series:
    """One row for each entry of semicolon-separated lists, under its cell's index."""
    lists = pc.split_pattern(_arrow(cells), ";")
    entries = pc.utf8_trim_whitespace(pc.list_flatten(lists)).to_pandas()
    return entries.set_axis(cells.index[pc.list_parent_indices(lists).to_numpy()])


def build_of(annotation: pd.DataFrame) -> str | None:
    """The genome build of an annotation, or of a table that :func:`annotate` returned, if it is known."""
    return annotation.attrs.get("build")


def rows_for(annotation: pd.DataFrame, cpgs: pd.Index) -> pd.DataFrame:
    """The annotation of each CpG, by its full ID or else without a design suffix; missing if it has none."""
    if annotation.index.equals(cpgs):
        return annotation
    positions = positions_in(annotation.index, cpgs)
    if (lost := positions < 0).any():
        positions[lost] = positions_in(base_names(annotation.index), base_names(cpgs[lost]))
    return annotation.reset_index(drop=True).reindex(positions).set_axis(cpgs)


def annotate(results: pd.DataFrame, annotation: pd.DataFrame | None) -> pd.DataFrame:
    """A table indexed by CpG with ``chr``, ``pos`` and ``gene`` added, as far as they are known.

    The build goes into the journal and into the table's ``attrs``.
    """
    if annotation is None:
        return results
    rows = rows_for(annotation, results.index).filter(["chr", "pos", "gene"])
    known = rows.notna().any(axis=1).sum()
    journal.count("cpgs_without_annotation", len(rows) - known)
    if not known:
        journal.warn(
            f"The annotation has none of the CpGs: its IDs look like {listing(annotation.index[:3])}, and the "
            f"data's like {listing(results.index[:3])}."
        )
        return results
    build = build_of(annotation)
    where = "" if "pos" not in rows else f"; positions are on {build or 'a build that the annotation does not name'}"
    journal.note(f"Annotated {known:,} of {len(rows):,} CpGs{where}.")
    annotated = results.assign(**{name: column.array for name, column in rows.items()})
    annotated.attrs["build"] = build
    return annotated


def join_lists(cells: pd.Series, owners: Integers, n_owners: int) -> pd.api.extensions.ExtensionArray:
    """Each owner's entries, once each and joined by semicolons."""
    entries = split_lists(cells.set_axis(owners))
    pairs = entries[entries != ""].rename("entry").rename_axis("owner").reset_index().drop_duplicates()
    pairs = pairs.sort_values("owner", kind="stable")
    starts = np.searchsorted(pairs["owner"], np.arange(n_owners + 1))
    joined = pc.binary_join(pa.ListArray.from_arrays(starts, _arrow(pairs["entry"])), ";").to_pandas()
    return joined.mask(joined == "").array


def _arrow(text: pd.Series) -> pa.Array:
    return pa.table({"text": text.astype(str)})["text"].cast(pa.string()).combine_chunks()
