"""Reads tables with a row per probe, such as Illumina's manifests, under one set of column names."""

import csv
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice, takewhile
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from cytowas.errors import InputError, listing
from cytowas.io import Source, describe
from cytowas.io.tables import existing_file, is_text_table, read_table
from cytowas.io.text import MISSING, TextTable, open_table

# Our name for a column, and in order of preference its names in Illumina's, minfi's and sesame's tables.
_ALIASES = {
    "cpg": ("ilmnid", "probe_id", "probeid", "cpg", "targetid", "id_ref", "name", "id", "index", "column 1", ""),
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
    "entrez": ("entrez", "entrez_id", "gene_id"),
    "island": ("relation_to_ucsc_cpg_island", "island", "relation_to_island"),
    "snp": ("probe_snps_10", "snp"),
    "snp_distance": ("snp_distance",),
    "snp_frequency": ("snp_minorallelefrequency",),
}
_LINES_PER_BATCH = 20_000
_LARGEST_MEMBER = 4 * 2**30


def read_probe_table(
    source: Source, role: str, digest: Callable[[pd.DataFrame], pd.DataFrame]
) -> tuple[pd.DataFrame, list[list[str]]]:
    """The known columns, and the cells of any rows that follow a ``[Controls]`` line.

    ``digest`` gets the rows as text, a batch at a time, so that probe sequences never fill memory.
    """
    if isinstance(source, pd.DataFrame) or not is_text_table(path := existing_file(source, role)):
        frame = read_table(source, role)
        chosen = _choose(list(frame.columns), describe(source, role))
        cells = frame.iloc[:, list(chosen.values())].set_axis(list(chosen), axis=1).convert_dtypes().astype(str)
        return digest(cells.mask(cells.isin(MISSING))), []
    with _unzipped(path) as plain, open_table(plain) as table:
        chosen = _choose(table.names, str(path))
        probes = takewhile(lambda line: line[:10].lower() != "[controls]", table.lines)
        batches = iter(lambda: list(islice(probes, _LINES_PER_BATCH)), [])
        parts = [digest(_parse(lines, table, chosen, path)) for lines in batches]
        if not parts:
            raise InputError(f"{path} has no probes.")
        return pd.concat(parts, ignore_index=True), list(csv.reader(table.lines, delimiter=table.delimiter))


def _choose(names: list[str], source: str) -> dict[str, int]:
    lower = [name.lower() for name in names]
    found = {ours: next((name for name in theirs if name in lower), None) for ours, theirs in _ALIASES.items()}
    if found["cpg"] is None:
        raise InputError(f"{source} has no column of probe IDs, such as IlmnID or probe_id. It has {listing(names)}.")
    return {ours: lower.index(name) for ours, name in found.items() if name is not None}


def _parse(lines: list[str], table: TextTable, chosen: dict[str, int], path: Path) -> pd.DataFrame:
    used = [str(position) for position in chosen.values()]
    try:
        parsed = arrow_csv.read_csv(
            pa.py_buffer("".join(lines).encode()),
            arrow_csv.ReadOptions(column_names=[str(i) for i in range(len(table.names))], use_threads=False),
            arrow_csv.ParseOptions(delimiter=table.delimiter),
            arrow_csv.ConvertOptions(
                include_columns=used,
                column_types=dict.fromkeys(used, pa.string()),
                null_values=MISSING,
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid as error:
        raise InputError(f"{path} has a row that does not fit its header. Is it cut short? ({error})") from error
    return parsed.rename_columns(list(chosen)).to_pandas()


@contextmanager
def _unzipped(path: Path) -> Iterator[Path]:
    """The file itself or, of a zip archive, its largest CSV: Illumina packs change lists beside a manifest."""
    if path.suffix.lower() != ".zip":
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="cytowas-") as folder:
        try:
            with zipfile.ZipFile(path) as archive:
                tables = [member for member in archive.infolist() if member.filename.lower().endswith(".csv")]
                member = max(tables, key=lambda member: member.file_size, default=None)
                if member is None or member.file_size > _LARGEST_MEMBER:
                    raise InputError(f"{path} holds no CSV that could be a manifest: {listing(archive.namelist())}.")
                with archive.open(member) as packed, Path(folder, path.stem).open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise InputError(f"{path} is not a whole zip archive ({error}). Download it again.") from error
        yield Path(folder, path.stem)
