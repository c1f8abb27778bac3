"""Rebuild the embedded gene sets from two Debian 12 packages: ``python scripts/rebuild_go_sets.py``."""

import argparse
import hashlib
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

VERSION = "3.16.0-1"
PACKAGES = {
    "r-bioc-go.db": "6cf9c43b97212811ecb7ad0d7cde12e76f984ab7494a59c02455239a9dd3243d",
    "r-bioc-org.hs.eg.db": "0f61810d35b858915b1a9787d8dcab08b7e164c14c20a9e1d86eb9837308c2c2",
}
DATA = Path(__file__).parents[1] / "src/cytowas/summaries/enrichment/data"
SMALLEST, LARGEST = 5, 2000
GENES = """SELECT CAST(gene_id AS INTEGER) AS entrez, symbol, gene_type, _id
FROM genes JOIN gene_info USING (_id) LEFT JOIN genetype USING (_id) ORDER BY entrez"""


def unpack(folder: Path) -> None:
    for name, sha256 in PACKAGES.items():
        subprocess.run(["apt-get", "download", "--quiet", f"{name}={VERSION}"], cwd=folder, check=True)
        package = next(folder.glob(f"{name}_*.deb"))
        if hashlib.sha256(package.read_bytes()).hexdigest() != sha256:
            sys.exit(f"{package.name} is not {name} {VERSION}: its checksum differs.")
        subprocess.run(["dpkg-deb", "--extract", package, folder], check=True)


def query(folder: Path, database: str, sql: str) -> pd.DataFrame:
    with closing(sqlite3.connect(next(folder.rglob(f"{database}.sqlite")))) as connection:
        return pd.read_sql(sql, connection)


def rebuild(packages: Path, folder: Path) -> None:
    tables = " UNION ".join(f"SELECT go_id, _id FROM go_{part}_all" for part in ("bp", "mf", "cc"))
    members, genes = query(packages, "org.Hs.eg", tables), query(packages, "org.Hs.eg", GENES)
    named = ~genes["symbol"].str.match(r"LOC\d+$") & genes["gene_type"].str.contains("protein-coding|RNA")
    genes = genes[genes["_id"].isin(members["_id"]) | named].set_index("_id")

    # An alias is kept if it can mean only one gene, and is no gene's current symbol.
    aliases = query(packages, "org.Hs.eg", "SELECT DISTINCT _id, upper(alias_symbol) AS alias FROM alias ORDER BY 2")
    aliases = aliases[aliases["_id"].isin(genes.index) & ~aliases["alias"].isin(genes["symbol"].str.upper())]
    genes["aliases"] = aliases.drop_duplicates("alias", keep=False).groupby("_id")["alias"].agg(";".join)

    members["row"] = genes.index.get_indexer(members["_id"])
    rows = members.sort_values("row").groupby("go_id")["row"].agg(list)
    sets = query(packages, "GO", "SELECT go_id AS id, term AS name, lower(ontology) AS part FROM go_term ORDER BY id")
    sets = sets[sets["id"].map(rows.map(len)).between(SMALLEST, LARGEST)]
    # The gaps between a set's rows in the gene table are small numbers, which compress well.
    sets["gaps"] = [np.diff(rows[term], prepend=0).astype(np.int32) for term in sets["id"]]

    options = {"index": False, "compression": "brotli", "compression_level": 11, "use_dictionary": False}
    genes[["entrez", "symbol", "aliases"]].to_parquet(folder / "genes.parquet", **options)
    sets.to_parquet(folder / "go.parquet", data_page_size=2**24, **options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--into", type=Path, default=DATA, help="the folder to write to")
    folder = parser.parse_args().into
    with tempfile.TemporaryDirectory() as packages:
        unpack(Path(packages))
        rebuild(Path(packages), folder)


if __name__ == "__main__":
    main()
