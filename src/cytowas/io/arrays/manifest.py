"""An array's design: which bead addresses make each probe, and which are controls."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.errors import InputError, counted, listing
from cytowas.io import Source, describe
from cytowas.io.annotation.positions import annotation_columns, as_annotation, relabelled, split_lists, whole_numbers
from cytowas.io.annotation.probe_table import as_flags, read_probe_table
from cytowas.io.sheets.tables import read_table

_DESIGN = ["address_a", "address_b", "color", "n_cpg", "island", "snp"]
_ORDERING_CONTROL = r"^ctl_\d+_(.+)"
_COLOURS = {"g": "Grn", "r": "Red"}
_MOST_INCOMPLETE = 0.01
_SNP_BASES = 10
_SNP_FREQUENCY = 0.01


@dataclass(frozen=True, eq=False)
class Manifest:
    """The probes and controls of one array."""

    name: str
    probes: pd.DataFrame
    """Indexed by ID: ``address_a``, ``address_b`` and ``color`` (Grn or Red; both missing for type II), and if
    known ``n_cpg`` (CpGs in the probe's body), ``island`` (Island, Shore or OpenSea) and the flag ``snp``."""
    controls: pd.DataFrame
    """``address``, and ``type`` and ``name`` in upper case. Names may be empty."""
    annotation: pd.DataFrame | None


def read_manifest(source: Source) -> Manifest:
    """Read Illumina's CSV (compressed or zipped too), or a plain probe table, which has no controls."""
    name = describe(source, "the manifest")
    rows, control_rows = read_probe_table(source, "the manifest", lambda cells: _design(cells, name))
    listed = rows["cpg"].str.startswith("ctl_")
    if listed.any():
        kinds = rows["cpg"][listed].str.extract(_ORDERING_CONTROL)[0].str.replace(r"(?<!NORM)_", " ", regex=True)
        table = pd.DataFrame({"address": rows["address_a"][listed], "type": kinds})
    else:
        padded = [[*row, "", ""][:4] for row in control_rows if len(row) > 1]
        table = pd.DataFrame(padded, columns=["address", "type", "color", "name"])
    rows = _usable(rows[~listed & rows["cpg"].notna()], name)
    probes = rows.filter(_DESIGN).set_axis(pd.Index(rows["cpg"], name="cpg"))
    return Manifest(name, probes, _tidy_controls(table), as_annotation(rows, name))


def read_controls(source: Source) -> pd.DataFrame:
    """A table of the controls' ``address`` and ``type``, and for the control metrics their ``name``."""
    table = read_table(source, "the table of controls").rename(columns=str.lower)
    name = describe(source, "The table of controls")
    if not {"address", "type"} <= set(table.columns):
        raise InputError(f"{name} needs the columns address and type; it has {listing(table.columns)}.")
    # minfi calls the name ExtendedType.
    controls = _tidy_controls(table if "name" in table else table.rename(columns={"extendedtype": "name"}))
    if not (controls["type"] == "NEGATIVE").any():
        raise InputError(f"{name} lists no negative controls. Give the array's whole table of controls.")
    return controls


def _tidy_controls(table: pd.DataFrame) -> pd.DataFrame:
    text = table.reindex(columns=["address", "type", "name"]).astype(str).fillna("")
    labels = {column: text[column].str.strip().str.upper() for column in ("type", "name")}
    return pd.DataFrame({"address": whole_numbers(text["address"]), **labels}).dropna(ignore_index=True)


def _design(cells: pd.DataFrame, name: str) -> pd.DataFrame:
    if absent := [column for column in ("address_a", "address_b", "color") if column not in cells]:
        raise InputError(
            f"{name} is not a manifest: it has no column for {listing(absent)}. Give Illumina's CSV, or a table with "
            "probe_id, type, address_a, address_b and color."
        )
    rows = annotation_columns(cells)
    rows["address_a"], second = whole_numbers(cells["address_a"]), whole_numbers(cells["address_b"])
    first_type = cells["type"].str.strip().isin(["I", "1"]) if "type" in cells else second.notna()
    rows["address_b"] = second.fillna(-1).where(first_type)
    rows["color"] = relabelled(cells["color"], lambda text: _COLOURS.get(text[:1])).where(first_type)
    if "n_cpg" in cells:
        rows["n_cpg"] = whole_numbers(cells["n_cpg"])
    elif "sequence_a" in cells and "sequence_b" in cells:
        in_first_type = (cells["sequence_b"].str.count("CG") - 1).clip(lower=0)
        rows["n_cpg"] = in_first_type.where(first_type, cells["sequence_a"].str.count("R")).astype("Int64")
    if "snp" in cells:
        rows["snp"] = as_flags(cells["snp"])
    elif "snp_distance" in cells and "snp_frequency" in cells:
        rows["snp"] = _near_common_snp(cells["snp_distance"], cells["snp_frequency"])
    return rows


def _near_common_snp(distances: pd.Series, frequencies: pd.Series) -> np.ndarray:
    """From the parallel lists of the EPIC manifests."""
    paired = distances.str.count(";") == frequencies.str.count(";")
    distance, frequency = (pd.to_numeric(split_lists(c[paired]), errors="coerce") for c in (distances, frequencies))
    return distances.index.isin(distance.index[(distance <= _SNP_BASES) & (frequency > _SNP_FREQUENCY)])


def _usable(rows: pd.DataFrame, name: str) -> pd.DataFrame:
    if rows["cpg"].duplicated().any():
        raise InputError(f"{name} lists {listing(rows['cpg'][rows['cpg'].duplicated()].unique())} more than once.")
    first_type = rows["address_b"].notna()
    broken = rows["address_a"].isna() | (first_type & (rows["color"].isna() | (rows["address_b"] < 0)))
    if not broken.any():
        return rows
    found = f"{name} lacks an address or a colour for {counted(broken.sum(), 'probe')} ({listing(rows['cpg'][broken])})"
    if broken.mean() > _MOST_INCOMPLETE:
        raise InputError(f"{found}. Every probe has an address A; one of type I also has B, and the colour Grn or Red.")
    journal.note(f"{found}, which cannot be read.")
    return rows[~broken]
