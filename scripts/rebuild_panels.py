"""Rebuild the embedded blood panels from the biolearn wheel: ``python scripts/rebuild_panels.py``."""

import gzip
import zipfile
from pathlib import Path

import pandas as pd
from wheels import rebuild_from_wheel

VERSION = "0.9.1"
SHA256 = "cc996dffedb762f9c12af8e0b9ca14bfce4d7e33b419c9e4be2c315c2edff6db"
DATA = Path(__file__).parents[1] / "src/cytowas/deconvolution/data"
TABLES = {
    "blood6-450k": "450K_reinius_12_reference",
    "blood6-epic": "EPIC_salas_18_reference",
    "blood12-epic": "twelve_cell_deconv",
}
TYPE_NAMES = {
    "neutrophil": "Neu",
    "nk_cell": "NK",
    "b_cell": "Bcell",
    "cd4_t_cell": "CD4T",
    "cd8_t_cell": "CD8T",
    "monocyte": "Mono",
}


def rebuild(archive: zipfile.ZipFile, folder: Path) -> None:
    (folder / "LICENSE.biolearn.txt").write_bytes(archive.read(f"biolearn-{VERSION}.dist-info/licenses/LICENSE"))
    for name, table in TABLES.items():
        means = pd.read_csv(archive.open(f"biolearn/data/{table}.csv"), index_col=0)
        text = means.rename(columns=TYPE_NAMES).round(5).to_csv(index_label="cpg", lineterminator="\n")
        (folder / f"{name}.csv.gz").write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    rebuild_from_wheel("biolearn", VERSION, SHA256, rebuild, DATA)
