"""Simulated arrays, written as real IDAT files and an Illumina manifest."""

import gzip
import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cytowas

CONTROLS = [
    *(("NEGATIVE", f"Negative {n}") for n in range(100)),
    *((f"NORM_{base}", f"Norm_{base}{n}") for base in "ATCG" for n in range(8)),
    *(("BISULFITE CONVERSION II", f"BS Conversion II-{n}") for n in range(1, 5)),
]
BACKGROUND, BRIGHTNESS, DYE_BIAS = 400, 9000, 1.6
N_SNPS, N_X, N_Y = 60, 60, 30


def _write_idat(path, addresses, means, well=("", ""), beads=10):
    n = len(addresses)
    fields = {
        1000: struct.pack("<i", n),
        102: np.asarray(addresses, "<i4").tobytes(),
        103: bytes(2 * n),
        104: np.asarray(means, "<u2").tobytes(),
        107: np.broadcast_to(beads, n).astype("u1").tobytes(),
        402: bytes([len(well[0])]) + well[0].encode(),
        404: bytes([len(well[1])]) + well[1].encode(),
        9999: b"\0\0\0\0",
    }
    starts = 16 + 10 * len(fields) + np.cumsum([0, *map(len, fields.values())])
    table = [struct.pack("<Hq", code, start) for code, start in zip(fields, starts, strict=False)]
    contents = b"".join([struct.pack("<4sqi", b"IDAT", 3, len(fields)), *reversed(table), *fields.values()])
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(contents, 1) if path.suffix == ".gz" else contents)


@pytest.fixture(scope="session")
def write_idat():
    """Write a version 3 IDAT from addresses and means."""
    return _write_idat


@dataclass
class Arrays:
    """A study on a small simulated array. Its ``betas`` are the truth, and include the rs probes."""

    folder: Path
    probes: pd.DataFrame
    controls: pd.DataFrame
    betas: pd.DataFrame
    sheet: pd.DataFrame

    @property
    def manifest(self):
        return self.folder / "manifest.csv"

    @property
    def idats(self):
        return self.folder / "idats"

    def path(self, sample, channel):
        return self.idats / f"{self.sheet.index[sample]}_{channel}.idat"

    def preprocess(self, samples=None, **options):
        return cytowas.preprocess(self.idats, samples, **{"manifest": self.manifest, "threads": 1, **options})

    def write_manifest(self):
        commas = "," * (self.probes.shape[1] - 1)
        controls = "".join(f"{row.address},{row.type},Red,{row.label}\n" for row in self.controls.itertuples())
        probes = self.probes.to_csv(index=False)
        self.manifest.write_text(f"Illumina, Inc.\n[Heading]{commas}\n[Assay]{commas}\n{probes}[Controls]\n{controls}")

    def scan(self, sample, dark=(), without=(), gain=1.0, unconverted=0.0, beads=10):
        """Write one sample's files. ``dark`` probes get only background; addresses ``without`` are not on the chip.

        ``beads`` is a count, or a mapping from some addresses to theirs.
        """
        rng, probes, controls = np.random.default_rng(sample), self.probes, self.controls
        lit = ~probes["IlmnID"].isin(dark) & ((probes["CHR"] != "Y") | (self.sheet["sex"].iloc[sample] == "M"))
        beta, total = self.betas.iloc[:, sample].to_numpy(), gain * BRIGHTNESS * lit.to_numpy()
        first, color = (probes["Infinium_Design_Type"] == "I").to_numpy(), probes["Color_Channel"].to_numpy()
        addresses = np.concatenate([probes["AddressA_ID"], probes["AddressB_ID"][first], controls["address"]]).astype(
            int
        )
        kept = np.flatnonzero(~np.isin(addresses, without))
        kept = kept[addresses[kept].argsort()]
        for channel, share, bases, dye in (("Grn", beta, "CG", 1), ("Red", 1 - beta, "AT", DYE_BIAS)):
            own = total * (color == channel)
            at_a, at_b = np.where(first, own * (1 - beta), total * share), (own * beta)[first]
            normalising = gain * 5000 * controls["type"].isin([f"NORM_{base}" for base in bases])
            converting = unconverted if channel == "Grn" else 1 - unconverted
            normalising += gain * BRIGHTNESS * converting * controls["type"].str.startswith("BISULFITE")
            signal = dye * (np.concatenate([at_a, at_b, normalising]) + rng.normal(BACKGROUND, 50, len(addresses)))
            well = self.sheet.index[sample].split("_")
            counts = pd.Series(beads, addresses).fillna(10).iloc[kept]
            _write_idat(self.path(sample, channel), addresses[kept], signal.clip(0, 65_535)[kept], well, counts)


def _simulate(folder, betas=None, n_cpgs=600, n_samples=6, seed=0):
    rng = np.random.default_rng(seed)
    folder.mkdir(exist_ok=True)
    if betas is None:
        names = [f"cg{i:08}" for i in range(n_cpgs)]
        betas = pd.DataFrame(rng.beta(0.6, 0.6, (n_cpgs, 1)) * 0.9 + rng.uniform(0, 0.1, (n_cpgs, n_samples)), names)
    n_cpgs, n_samples = betas.shape
    wells = pd.Index(
        [f"{200000000001 + 100 * seed + i // 12}_R{i % 12 + 1:02}C01" for i in range(n_samples)], name="well"
    )
    genotypes = pd.DataFrame(rng.binomial(2, 0.5, (N_SNPS, n_samples)) / 2, [f"rs{i + 1}" for i in range(N_SNPS)])
    betas = pd.concat([part.set_axis(wells, axis=1) for part in (betas, genotypes)])
    n, first = len(betas), rng.random(len(betas)) < 0.4
    addresses = rng.choice(np.arange(10_000_000, 10_900_000), 2 * n + len(CONTROLS), replace=False)
    body = rng.integers(1, 4, n)
    chromosomes = [*(str(1 + i % 22) for i in range(n_cpgs - N_X - N_Y)), *"X" * N_X, *"Y" * N_Y, *[""] * N_SNPS]
    probes = pd.DataFrame(
        {
            "IlmnID": betas.index,
            "AddressA_ID": addresses[:n],
            "AlleleA_ProbeSeq": ["AT" + "R" * k for k in body * ~first],
            "AddressB_ID": pd.Series(addresses[n : 2 * n], dtype="Int64").where(first),
            "AlleleB_ProbeSeq": ["ACG" * k for k in (body + 1) * first],
            "Infinium_Design_Type": np.where(first, "I", "II"),
            "Color_Channel": np.where(first, rng.choice(["Grn", "Red"], n), ""),
            "Genome_Build": 37,
            "CHR": chromosomes,
            "MAPINFO": rng.integers(1, 40_000_000, n),
            "Probe_SNPs_10": ["rs77" if i in (300, 301) else "" for i in range(n)],
            "UCSC_RefGene_Name": [f"GENE{i // 3};GENE{i // 3}" if i % 5 else "" for i in range(n)],
            "Relation_to_UCSC_CpG_Island": rng.choice(["Island", "N_Shore", "S_Shelf", ""], n),
        }
    )
    controls = pd.DataFrame(CONTROLS, columns=["type", "label"]).assign(address=addresses[2 * n :])
    arrays = Arrays(folder, probes, controls, betas, pd.DataFrame({"sex": np.resize(["M", "F"], n_samples)}, wells))
    arrays.write_manifest()
    for sample in range(n_samples):
        arrays.scan(sample)
    return arrays


@pytest.fixture(scope="session")
def simulate_arrays():
    """Scan a matrix of beta values, or random ones, into a folder."""
    return _simulate


@pytest.fixture
def arrays(tmp_path):
    """Six simulated samples, alternately male and female, whose files a test may change."""
    return _simulate(tmp_path)


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CYTOWAS_CACHE", str(tmp_path / "cache"))
