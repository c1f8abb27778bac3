"""Excel workbooks, which are read as the text table that their first filled sheet would save as."""

import csv
import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cytowas import journal
from cytowas.errors import InputError, listing
from cytowas.io.text.lines import check_unpacked
from cytowas.matrix.resources import require_memory

EXCEL_ENDINGS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# A cell takes about 100 bytes while it is read, and in the unpacked file at least 20 as XML or 8 in binary.
_COPIES_OF_XML, _COPIES_OF_BINARY = 5, 12


@contextmanager
def excel_as_text(path: Path) -> Iterator[Path]:
    """A temporary text copy. Messages about it name the workbook."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        size = path.stat().st_size
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                check_unpacked(path, size := sum(member.file_size for member in archive.infolist()))
        copies = _COPIES_OF_BINARY if path.suffix.lower() in (".xls", ".xlsb") else _COPIES_OF_XML
        require_memory(copies * size, f"Reading {path}, a format that is read whole,")
        with CalamineWorkbook.from_path(path) as workbook, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The default load_merged_cells", DeprecationWarning)
            names = workbook.sheet_names
            sheets = ((name, workbook.get_sheet_by_name(name).to_python()) for name in names)
            name, rows = next((sheet for sheet in sheets if sheet[1]), (None, []))
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} cannot be read as a workbook ({error}). Save it again, or as CSV.") from error
    if len(names) > 1:
        journal.note(f"Read the sheet {name} of {path}, which has {listing(names)}.")
    with tempfile.TemporaryDirectory(prefix="cytowas-") as folder:
        copy = Path(folder, f"{path.stem}.tsv")
        with copy.open("w", encoding="utf-8", newline="") as stream:
            csv.writer(stream, delimiter="\t").writerows(map(_as_text, row) for row in rows)
        try:
            yield copy
        except InputError as error:
            raise InputError(str(error).replace(str(copy), str(path))) from error


def _as_text(cell: object) -> str:
    # Excel keeps every number as a float, chip barcodes included.
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else " ".join(str(cell).splitlines())
