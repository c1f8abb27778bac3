"""Reads tables with a row per probe, such as Illumina's manifests, under one set of column names."""

import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa
from pyarrow import csv
from xopen import xopen

from cytowas.errors import InputError, listing
from cytowas.io import Source, describe
from cytowas.io.annotation.cpg_ids import look_like_cpgs
from cytowas.io.sheets.tables import existing_file, is_text_table, read_table
from cytowas.io.text.delimited import MISSING, find_delimiter
from cytowas.io.text.lines import DAMAGE, check_unpacked

# Our name for a column, and in order of preference its names in Illumina's, minfi's and sesame's tables.
_ALIASES = {
    "cpg": ("ilmnid", "probe_id", "probeid", "cpg", "probe", "targetid", "id_ref", "name", "id"),
    "type": ("infinium_design_type", "type", "design"),
    "address_a": ("addressa_id", "address_a", "addressa", "u"),
    "address_b": ("addressb_id", "address_b", "addressb", "m"),
    "color": ("color_channel", "color", "colour", "col"),
    "n_cpg": ("n_cpg", "ncpg"),
    "sequence_a": ("allelea_probeseq", "probeseqa"),
    "sequence_b": ("alleleb_probeseq", "probeseqb"),
    "chr": ("chr", "chrom", "chromosome", "cpg_chrm"),
    "pos": ("mapinfo", "pos", "position"),
    "start": ("cpg_beg",),
    "build": ("genome_build", "genomebuild", "build"),
    "gene": ("ucsc_refgene_name", "gene", "genes", "symbol", "genesuniq"),
    "gencode": ("gencodev41_name",),
    "flagged": ("mfg_change_flagged", "flagged"),
    "entrez": ("entrez", "entrez_id", "gene_id"),
    "island": ("relation_to_ucsc_cpg_island", "island", "relation_to_island"),
    "snp": ("probe_snps_10", "snp"),
    "snp_distance": ("snp_distance",),
    "snp_frequency": ("snp_minorallelefrequency",),
    "mask": ("m_general", "mask_general", "mask.general", "general", "mask"),
}
_CONTROLS = re.compile(rb"\[Controls\].*\n?")
# The 27K's .bpm has about 150 lines' worth of binary before its text.
_PREAMBLE_LINES, _BATCH_BYTES = 1000, 2**23
_TITLE_LINES = 20

Digest = Callable[[pd.DataFrame], pd.DataFrame]


def read_probe_table(
    source: Source, role: str, digest: Digest = lambda cells: cells
) -> tuple[pd.DataFrame, list[list[str]]]:
    """The known columns, and the cells of any rows that follow a ``[Controls]`` line.

    ``digest`` gets the rows as text, a batch at a time, so that probe sequences never fill memory. Tidy comma- or
    tab-separated text, as programs write these long tables, is streamed; anything else is read as a sample sheet is.
    """
    if not isinstance(source, pd.DataFrame) and is_text_table(path := existing_file(source, role)):
        with _opened(path) as stream:
            streamed = _stream(stream, digest, path)
        if streamed:
            return streamed
        if path.suffix.lower() == ".zip":
            raise InputError(f"{path} holds no table with a column of probe IDs, such as IlmnID.")
    frame = read_table(source, role)
    chosen = _choose(list(frame.columns))
    by_content = (i for i, (_, cells) in enumerate(frame.head(200).items()) if look_like_cpgs(list(map(str, cells))))
    chosen["cpg"] = next(by_content, chosen.get("cpg", -1))
    if chosen["cpg"] < 0:
        raise InputError(
            f"{describe(source, role)} has no column of probe IDs, such as IlmnID, probe_id or cpg. It has "
            f"{listing(frame.columns)}."
        )
    if look_like_cpgs([frame.columns[chosen["cpg"]]]):
        raise InputError(f"{describe(source, role)} has no header. Add a first row that names each column.")
    cells = frame.iloc[:, list(chosen.values())].set_axis(list(chosen), axis=1).convert_dtypes().astype(str)
    return digest(_trimmed(cells)), []


def as_flags(cells: pd.Series) -> pd.Series:
    """Which cells say anything but no."""
    return cells.notna() & ~cells.str.lower().isin(["", "0", "0.0", "false", "f", "no", "n"])


def _trimmed(cells: pd.DataFrame) -> pd.DataFrame:
    cells = cells.assign(**{str(name): column.str.strip() for name, column in cells.items()})
    return cells.mask(cells.isin(MISSING))


def _choose(names: list[str]) -> dict[str, int]:
    lower = [name.strip().lower() for name in names]
    found = {ours: next((name for name in theirs if name in lower), None) for ours, theirs in _ALIASES.items()}
    return {ours: lower.index(name) for ours, name in found.items() if name is not None}


def _stream(stream: IO[bytes], digest: Digest, path: Path) -> tuple[pd.DataFrame, list[list[str]]] | None:
    """``None`` if no header is found, or the first rows do not fit it."""
    for number in range(_PREAMBLE_LINES):
        line = stream.readline(2**16).decode("utf-8-sig", "replace")
        delimiter = find_delimiter([line])
        names = [name.strip('"\r\n') for name in line.split(delimiter)]
        if "cpg" in (chosen := _choose(names)) and (number < _TITLE_LINES or "address_a" in chosen):
            break
    else:
        return None
    used = [str(position) for position in chosen.values()]
    options = (
        csv.ReadOptions(
            column_names=[str(i) for i in range(len(names))], use_threads=False, block_size=2 * _BATCH_BYTES
        ),
        csv.ParseOptions(delimiter=delimiter),
        csv.ConvertOptions(
            include_columns=used,
            column_types=dict.fromkeys(used, pa.string()),
            null_values=MISSING,
            strings_can_be_null=True,
        ),
    )
    parts: list[pd.DataFrame] = []
    controls: list[bytes] = []
    while not controls and (data := stream.read(_BATCH_BYTES) + stream.readline(_BATCH_BYTES)):
        check_unpacked(path, len(parts) * _BATCH_BYTES)
        data, *controls = _CONTROLS.split(data, maxsplit=1)
        try:
            cells = csv.read_csv(pa.py_buffer(data + b"\n"), *options).rename_columns(list(chosen)).to_pandas()
        except pa.ArrowInvalid:
            if parts or "address_a" in chosen:
                raise
            return None
        # A column called name or id may hold genes or row numbers, with the CpGs in another.
        vague = not parts and "address_a" not in chosen and names[chosen["cpg"]].strip().lower() in ("name", "id")
        if vague and not look_like_cpgs(cells["cpg"].dropna().tolist()):
            return None
        parts.append(digest(_trimmed(cells) if b" " in data else cells))
    lines = b"".join([*controls, stream.read(_BATCH_BYTES)]).decode(errors="replace").replace('"', "").splitlines()
    return (pd.concat(parts, ignore_index=True), [line.split(delimiter) for line in lines]) if parts else None


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    """The file itself or, of a zip archive, its largest CSV: Illumina packs change lists beside a manifest."""
    try:
        if path.suffix.lower() != ".zip":
            with xopen(path, "rb", threads=0) as stream:
                yield stream
            return
        with zipfile.ZipFile(path) as archive:
            tables = [member for member in archive.infolist() if member.filename.lower().endswith(".csv")]
            if not tables:
                raise InputError(f"{path} holds no CSV that could be a manifest: {listing(archive.namelist())}.")
            with archive.open(max(tables, key=lambda member: member.file_size)) as member:
                yield member
    except (pa.ArrowInvalid, zipfile.BadZipFile, *DAMAGE) as error:
        raise InputError(f"{path} is cut short or damaged ({error!s:.200}). Download or save it again.") from error
