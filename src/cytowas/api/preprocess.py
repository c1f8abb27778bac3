"""``cytowas.preprocess``."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from cytowas import defaults
from cytowas.api.result import Result, current_run, verb
from cytowas.errors import InputError
from cytowas.io import Source, as_path
from cytowas.io.annotation.cpg_list import CpgSource
from cytowas.io.arrays.idat_sheet import find_samples
from cytowas.io.arrays.platforms import platform_of
from cytowas.io.matrices.store import STORE, write_store
from cytowas.io.sheets.missing_values import without_codes
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.resources import current, require_memory
from cytowas.options import Detection, Memory, Missing, Normalise, Scheduler, check_choice, check_count
from cytowas.preprocessing.combat.batch_check import BatchCheck, check_batches, technical_columns
from cytowas.preprocessing.filters import Filters, read_mask
from cytowas.preprocessing.kinds import sort_into_kinds
from cytowas.preprocessing.pipeline import Normalisation, Preprocessed, run_pipeline
from cytowas.preprocessing.quality.detection import detection_p
from cytowas.preprocessing.staging import Staging

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from cytowas.report.page import Page

# Measured: the bytes that a thread needs for each bead address, and how many times that a manifest takes.
_PER_ADDRESS, _MANIFEST = 60, 4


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
        """The kept samples' rows of the sheet, with ``chip``, ``position``, ``predicted_sex``, ``control_pc1``, ..."""
        return pd.DataFrame(self._study.matrix.sheet)

    @property
    def qc(self) -> pd.DataFrame:
        """A row for every sample, kept or not: its ``status``, the ``reason``, and every flag and measure."""
        return self._study.qc

    @property
    def annotation(self) -> pd.DataFrame | None:
        """The manifest's positions and genes for the kept CpGs."""
        return self._study.matrix.annotation

    @property
    def dropped_probes(self) -> pd.Series:
        """Why each was dropped: ``mask``, ``snp``, ``detection``, ``beads`` or ``not_shared``."""
        return self._study.dropped

    @property
    def snp_betas(self) -> pd.DataFrame:
        """rs probes × samples: near 0, 0.5 or 1 by genotype."""
        return self._study.snp_betas

    @property
    def detection_p(self) -> pd.DataFrame:
        """Every probe × every sample, in memory. This reads the IDATs again."""
        study, frames = self._study, []
        for _, layout, samples in study.kinds:
            columns = {i: detection_p(layout.read(study.pairs[i]), study.filters.detection) for i in samples}
            frames.append(pd.DataFrame(columns, layout.probes.index))
        return pd.concat(frames, axis=1).sort_index(axis=1).set_axis(self.qc.index.rename(None), axis=1)

    @property
    def batch_check(self) -> pd.DataFrame | None:
        """The tests of the top principal components against plate and chip, if there are several of either."""
        return None if self._check is None else self._check.tests

    def plot_densities(self, ax: "Axes | None" = None) -> "Axes":
        """Each sample's distribution of beta values."""
        from cytowas.report import style
        from cytowas.report.preprocessing import array_plots

        return array_plots.plot_densities(style.axes(ax), self._study.densities, self.qc["status"])

    def plot_intensities(self, ax: "Axes | None" = None) -> "Axes":
        """Each sample's median unmethylated against methylated signal."""
        from cytowas.report import style
        from cytowas.report.preprocessing import array_plots

        return array_plots.plot_intensities(style.axes(ax), self.qc)

    def to_html(self) -> str:
        """The report, as one self-contained page. Its first table stands in for the warnings about single samples."""
        warnings = [text for text in self.run.journal.warnings if text not in self._study.sample_warnings]
        return self._page().render(replace(self.run.journal, warnings=warnings))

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
        return {"samples.csv": self.samples, "qc.csv": self.qc, "dropped_probes.csv": self.dropped_probes.to_frame()}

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
    idats: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    samples: Source | None = None,
    *,
    manifest: Source | Sequence[Source] | None = None,
    controls: Source | Sequence[Source] | None = None,
    normalise: Normalise = defaults.NORMALISE,
    components: int | None = None,
    filter: bool = True,
    detection: Detection = defaults.DETECTION,
    detection_p: float | None = None,
    probe_failures: float = defaults.PROBE_FAILURES,
    sample_failures: float | None = None,
    keep_snps: bool = False,
    mask: CpgSource | None = None,
    staging: str | os.PathLike[str] | None = None,
    seed: int = defaults.SEED,
    missing: Missing = None,
    threads: int | None = None,
    memory: Memory = None,
    scheduler: Scheduler = None,
) -> PreprocessResult:
    """Turn IDAT files into beta values, with quality control.

    Parameters
    ----------
    idats
        One or more folders, searched at any depth. Files may be gzipped, and from several kinds of array.
    samples
        A sample sheet, such as Illumina's. Only the samples that it lists are read. Paths in it are followed.
    manifest
        Illumina's CSV or zip, a plain probe table, or an array's name; one for each kind of array, in any order.
        By default the array is detected, and its manifest downloaded once.
    controls
        With a plain probe table, a table of the controls' ``address``, ``type`` and ``name``.
    normalise
        ``"noob"``, ``"funnorm"``, ``"noob-bmiq"``, ``"raw"``, ``"illumina"``, ``"swan"``, ``"illumina-swan"`` or
        ``"quantile"``.
    components
        How many principal components of the control probes ``"funnorm"`` removes; by default cross-validated.
    filter
        With ``False``, no sample or probe is dropped and no value masked.
    detection
        What a probe's signal is tested against: ``"negative"`` controls as in minfi, or ``"poobah"`` as in sesame.
    detection_p
        A value with a larger detection p-value has failed, and becomes missing. By default 1e-5, or 0.05 for pOOBAH.
    probe_failures
        A probe that fails in more than this share of samples is dropped.
    sample_failures
        A sample that fails at more than this share of probes is dropped. By default the rule is meffil's: over 20%
        with a p-value above 0.01 against the negative controls.
    keep_snps
        Keep the probes that the manifest says have a SNP within ten bases.
    mask
        More CpGs to drop: names, or a file of them.
    staging
        A folder for finished samples, from which a later call resumes. By default they go to a temporary one.
    seed
        For SWAN's choice of probes.
    missing
        Codes for missing values in the sample sheet, as ``[-9, 888]``, or for one column ``{"bmi": 888}``.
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
    check_count("components", components, 0)
    if components is not None and normalise != "funnorm":
        raise InputError("--components goes with --normalise funnorm.")
    if scheduler is not None and staging is None:
        raise InputError("On a cluster, give staging: a folder for finished samples that the workers can reach.")
    masked = None if mask is None else read_mask(mask)
    filters = Filters(filter, detection, detection_p, probe_failures, sample_failures, keep_snps, masked)
    sheet, pairs = find_samples([as_path(folder) for folder in _several(idats)], samples)
    current_run().refuse_unused("missing", samples is not None, "--samples, the sheet that has the codes")
    sheet = without_codes(sheet, missing)
    sizes = {platform_of(pair.n_addresses): pair.n_addresses for pair in pairs}.values()
    needed = _PER_ADDRESS * (_MANIFEST * sum(sizes) + current.get().threads * max(sizes))
    require_memory(needed, "Preprocessing these arrays")
    kinds = sort_into_kinds(pairs, _several(manifest), _several(controls))
    method, folder = Normalisation(normalise, components, seed), Staging(None if staging is None else as_path(staging))
    return PreprocessResult(current_run(), run_pipeline(sheet, pairs, kinds, method, filters, folder))


def _several(given: object) -> list[Any]:
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
