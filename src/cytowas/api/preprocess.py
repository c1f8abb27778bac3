"""``cytowas.preprocess``."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from cytowas import defaults
from cytowas.api.result import Result, current_run, verb
from cytowas.errors import InputError
from cytowas.io import Source, as_path
from cytowas.io.annotation.cpg_list import CpgSource
from cytowas.io.arrays.idat_folder import Pair, find_samples
from cytowas.io.arrays.manifest import Manifest, read_manifest
from cytowas.io.arrays.platforms import official_manifest, platform_named, platform_of
from cytowas.io.matrices.store import STORE, write_store
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.resources import current, require_memory
from cytowas.options import Memory, Normalise, Scheduler, check_choice
from cytowas.preprocessing.combat.batch_check import BatchCheck, check_batches, technical_columns
from cytowas.preprocessing.filters import Filters, read_mask
from cytowas.preprocessing.layout import Layout
from cytowas.preprocessing.pipeline import Preprocessed, run_pipeline
from cytowas.preprocessing.quality import detection_p
from cytowas.preprocessing.staging import Staging

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from cytowas.report.page import Page

# Measured: the bytes that a thread needs for each bead address, and how many times that a manifest takes.
_PER_ADDRESS, _MANIFEST = 60, 4
TABLES = ("samples.csv", "qc.csv", "dropped_probes.csv")


@dataclass(frozen=True, eq=False, repr=False)
class PreprocessResult(Result):
    """Beta values from IDATs, and their quality control. The values stay on disk until they are asked for."""

    _study: Preprocessed

    @property
    def betas(self) -> pd.DataFrame:
        """The kept CpGs × samples, read into memory. For a large study, save the result and use the store."""
        return self._study.matrix.to_frame()

    @property
    def samples(self) -> pd.DataFrame:
        """The sheet's rows for the kept samples, with ``chip``, ``position`` and ``predicted_sex``."""
        return pd.DataFrame(self._study.matrix.sheet)

    @property
    def qc(self) -> pd.DataFrame:
        """A row for every sample, kept or not."""
        return self._study.qc

    @property
    def annotation(self) -> pd.DataFrame | None:
        """The manifest's positions and genes for the kept CpGs."""
        return self._study.matrix.annotation

    @property
    def dropped_probes(self) -> pd.Series:
        """Why each was dropped: ``mask``, ``snp`` or ``detection``."""
        return self._study.dropped

    @property
    def snp_betas(self) -> pd.DataFrame:
        """rs probes × samples: near 0, 0.5 or 1 by genotype."""
        return self._study.snp_betas

    @property
    def detection_p(self) -> pd.DataFrame:
        """Every probe × every sample, in memory. This reads the IDATs again."""
        layout, pairs = self._study.layout, dict(zip(self.qc.index, self._study.pairs, strict=True))
        return pd.DataFrame({name: detection_p(layout.read(pair)) for name, pair in pairs.items()}, layout.probes.index)

    @property
    def batch_check(self) -> pd.DataFrame | None:
        """The tests of the top principal components against plate and chip, if there are several of either."""
        return None if self._check is None else self._check.tests

    def plot_densities(self, ax: "Axes | None" = None) -> "Axes":
        """Each sample's distribution of beta values."""
        from cytowas.report import style
        from cytowas.report.preprocessing import arrays

        return arrays.plot_densities(style.axes(ax), self._study)

    def plot_intensities(self, ax: "Axes | None" = None) -> "Axes":
        """Each sample's median unmethylated against methylated signal."""
        from cytowas.report import style
        from cytowas.report.preprocessing import arrays

        return arrays.plot_intensities(style.axes(ax), self.qc)

    @property
    def _matrix(self) -> BlockMatrix:
        return self._study.matrix

    @cached_property
    def _check(self) -> BatchCheck | None:
        return check_batches(self._study.matrix, technical_columns(self.samples))

    def _write(self, folder: Path) -> None:
        super()._write(folder)
        write_store(self._study.matrix, folder / STORE)

    def _tables(self) -> dict[str, pd.DataFrame]:
        return dict(zip(TABLES, (self.samples, self.qc, self.dropped_probes.to_frame()), strict=True))

    def _summary(self) -> dict[str, Any]:
        study = self._study
        (n_cpgs, n_samples), build = study.matrix.shape, study.build
        return {
            "array": study.array,
            "samples": n_samples,
            "cpgs": n_cpgs,
            "normalise": study.normalise,
            "build": build,
        }

    def _page(self) -> "Page":
        from cytowas.report.preprocessing.arrays import preprocess_page

        return preprocess_page(self._study, self._check)


@verb("preprocess")
def preprocess(
    idats: str | os.PathLike[str],
    samples: Source | None = None,
    *,
    manifest: Source | None = None,
    controls: Source | None = None,
    normalise: Normalise = defaults.NORMALISE,
    filter: bool = True,
    detection_p: float = defaults.DETECTION_P,
    probe_failures: float = defaults.PROBE_FAILURES,
    sample_failures: float = defaults.SAMPLE_FAILURES,
    keep_snps: bool = False,
    mask: CpgSource | None = None,
    staging: str | os.PathLike[str] | None = None,
    seed: int = defaults.SEED,
    threads: int | None = None,
    memory: Memory = None,
    scheduler: Scheduler = None,
) -> PreprocessResult:
    """Turn a folder of IDAT files into beta values.

    Parameters
    ----------
    idats
        A folder, searched at any depth. Files may be gzipped.
    samples
        A sample sheet, such as Illumina's. Only the samples that it lists are read.
    manifest
        Illumina's CSV or zip, a plain probe table, or an array's name. By default the array is detected, and its
        manifest downloaded once.
    controls
        With a plain probe table, a table of the controls' ``address`` and ``type``.
    normalise
        ``"noob"``, ``"raw"``, ``"illumina"``, ``"swan"``, ``"illumina-swan"`` or ``"quantile"``. Each equals minfi.
    filter
        With ``False``, no sample or probe is dropped and no value masked.
    detection_p
        A value with a larger detection p-value has failed, and becomes missing.
    probe_failures
        A probe that fails in more than this share of samples is dropped.
    sample_failures
        A sample that fails at more than this share of probes is dropped.
    keep_snps
        Keep the probes that the manifest says have a SNP within ten bases.
    mask
        More CpGs to drop: names, or a file of them.
    staging
        A folder for finished samples, from which a later call resumes. By default they go to a temporary one.
    seed
        For SWAN's choice of probes.
    threads, memory
        The most that the process may use, such as 8 and ``"4G"``; by default all available.
    scheduler
        A Dask scheduler's address or a client, whose workers share this machine's files.

    Raises
    ------
    InputError
        If files are damaged or unpaired, or the manifest is not theirs.
    """
    check_choice("normalise", normalise, Normalise)
    if scheduler is not None and staging is None:
        raise InputError("On a cluster, give staging: a folder for finished samples that the workers can reach.")
    masked = None if mask is None else read_mask(mask)
    filters = Filters(filter, detection_p, probe_failures, sample_failures, keep_snps, masked)
    sheet, pairs = find_samples(idats, samples)
    require_memory(
        _PER_ADDRESS * pairs[0].n_addresses * (_MANIFEST + current.get().threads), "Preprocessing these arrays"
    )
    layout = Layout(_manifest(manifest, controls, pairs[0]), pairs)
    folder = Staging(None if staging is None else as_path(staging))
    return PreprocessResult(current_run(), run_pipeline(sheet, pairs, layout, normalise, filters, folder, seed))


def _manifest(source: Source | None, controls: Source | None, example: Pair) -> Manifest:
    if source is not None and not platform_named(source):
        return read_manifest(source, controls)
    if controls is not None:
        raise InputError("--controls goes with a plain probe table. Pass that as --manifest.")
    platform = platform_named(source) or platform_of(example.n_addresses)
    if platform is None:
        raise InputError(
            f"{example.green} has {example.n_addresses:,} bead addresses, which fits no known array. Pass its manifest "
            "with --manifest."
        )
    return official_manifest(platform)
