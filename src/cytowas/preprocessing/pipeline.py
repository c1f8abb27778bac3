"""Streams a study's IDATs through quality control and normalisation into a matrix of beta values."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.errors import InputError, counted, listing
from cytowas.io.annotation.positions import build_of
from cytowas.io.arrays.idat_folder import Pair
from cytowas.io.arrays.platforms import platform_of
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.executor import map_in_order
from cytowas.numerics import Floats, Integers
from cytowas.options import Normalise
from cytowas.preprocessing import identity, quality
from cytowas.preprocessing.filters import Filters
from cytowas.preprocessing.layout import Layout, UnusableSampleError
from cytowas.preprocessing.normalisers import Normaliser, across_samples, per_sample
from cytowas.preprocessing.staging import StagedRows, Staging, Summary


@dataclass(frozen=True, eq=False)
class Preprocessed:
    """A study's beta values, and what was found on the way."""

    matrix: BlockMatrix
    """The probes and samples that were kept, with their sheet and annotation."""
    qc: pd.DataFrame
    """A row for every sample, kept or not."""
    densities: pd.DataFrame
    """Samples × bins of beta."""
    snp_betas: pd.DataFrame
    """rs probes × samples."""
    dropped: pd.Series
    """The reason for each probe that was dropped."""
    layout: Layout
    pairs: list[Pair]
    normalise: Normalise
    filters: Filters

    @property
    def array(self) -> str | None:
        """The kind of array, if it is a known one."""
        platform = platform_of(self.pairs[0].n_addresses)
        return platform.name if platform else None

    @property
    def build(self) -> str | None:
        """The genome build of the annotation, if it is known."""
        return None if self.layout.annotation is None else build_of(self.layout.annotation)


class _Pass(NamedTuple):
    places: list[Path]
    qc: pd.DataFrame
    densities: Floats
    snp_betas: Floats
    failures: Integers
    """For each probe, the kept samples in which it was not detected."""
    resumed: int


def run_pipeline(
    sheet: pd.DataFrame,
    pairs: list[Pair],
    layout: Layout,
    normalise: Normalise,
    filters: Filters,
    staging: Staging,
    seed: int,
) -> Preprocessed:
    """Preprocess the samples of a sheet, whose files are ``pairs``."""
    # Workers, and a result that reads the files later, may have another working folder.
    pairs = [pair._replace(green=pair.green.absolute(), red=pair.red.absolute()) for pair in pairs]
    done = _run_pass(pairs, layout, per_sample(normalise, layout, pairs, seed), filters, staging)
    qc, densities, places = done.qc.set_axis(sheet.index), done.densities, done.places
    kept = np.flatnonzero(~qc["failed"] | (not filters.active))
    _record_samples(qc, filters)
    qc["predicted_sex"] = identity.predict_sex(qc)
    places, resumed = [places[i] for i in kept], done.resumed
    if normalise == "quantile":
        chosen = [pairs[i] for i in kept]
        normaliser = across_samples(layout, chosen, qc["predicted_sex"].iloc[kept].fillna("unknown").tolist())
        places, _, densities[kept], *_ = _run_pass(chosen, layout, normaliser, filters, staging)
    journal.count("samples_resumed", resumed)
    if resumed:
        journal.note(f"Resumed with {counted(resumed, 'sample')} already finished in {staging.folder}.")

    snp_betas = pd.DataFrame(done.snp_betas, sheet.index, layout.snps)
    sex = identity.check_sex(qc, sheet, len(layout.sex_probes[1]))
    qc = qc.join([sex, identity.check_genotypes(snp_betas[~qc["failed"]], sheet)])
    reasons = filters.reasons(layout, done.failures, len(kept))
    rows = np.flatnonzero(reasons.isna())
    journal.count("values_not_detected_set_missing", done.failures[rows].sum() * filters.active)

    sheet = sheet.join(qc[["predicted_sex"]].dropna(axis=1, how="all").drop(columns=sheet.columns, errors="ignore"))
    whole = BlockMatrix(reasons.index, sheet.index[kept], StagedRows(staging, places, len(reasons)))
    annotation = None if layout.annotation is None else layout.annotation.iloc[rows]
    matrix = replace(whole.select_rows(rows), sheet=sheet.iloc[kept], annotation=annotation)
    curves = pd.DataFrame(densities, sheet.index, (np.arange(quality.DENSITY_BINS) + 0.5) / quality.DENSITY_BINS)
    return Preprocessed(matrix, qc, curves, snp_betas.T, reasons.dropna(), layout, pairs, normalise, filters)


def _run_pass(pairs: list[Pair], layout: Layout, normaliser: Normaliser, filters: Filters, staging: Staging) -> _Pass:
    n_probes = len(layout.probes)
    settings = f"{layout.digest} {normaliser.settings} {filters.detection_p} {filters.active}"
    places = [staging.place(pair, settings) for pair in pairs]

    def finish(sample: int) -> tuple[Summary, bool]:
        if (summary := staging.load(places[sample], n_probes)) is not None:
            return summary, True
        betas, summary = _process(pairs[sample], layout, normaliser, filters)
        staging.save(places[sample], betas, summary)
        return summary, False

    rows, densities, snp_betas, failures, resumed = [], [], [], np.zeros(n_probes, np.int32), 0
    for summary, was_there in map_in_order(finish, range(len(pairs)), "Preprocessing", portable=True):
        measures, problem = quality.Measures(*summary.measures), str(summary.problem)
        failed = bool(problem or measures.failed_share > filters.sample_failures)
        dim = (measures.m_median + measures.u_median) / 2 < quality.DIM
        rows.append({"failed": failed, "problem": problem, **measures._asdict(), "dim": dim})
        densities.append(summary.density)
        snp_betas.append(summary.snp_betas)
        resumed += was_there
        if not (failed and filters.active):
            failures += np.unpackbits(summary.failed, count=n_probes)
    return _Pass(places, pd.DataFrame(rows), np.array(densities), np.array(snp_betas), failures, resumed)


def _process(pair: Pair, layout: Layout, normaliser: Normaliser, filters: Filters) -> tuple[Floats, Summary]:
    signals = layout.read(pair)
    failed, betas, problem = quality.undetected(signals, filters.detection_p), np.empty(len(layout.probes), "f4"), ""
    try:
        methylated, total = normaliser.apply(signals, pair)
        total += methylated
        with np.errstate(invalid="ignore"):
            np.divide(methylated, total, out=betas, casting="same_kind")
    except UnusableSampleError as error:
        betas[:], problem = np.nan, str(error)
    measures = np.array(quality.measure(signals, failed))
    summary = Summary(measures, quality.density(betas), signals.snp_betas, np.packbits(failed), np.array(problem))
    if filters.active:
        betas[failed] = np.nan
    return betas, summary


def _record_samples(qc: pd.DataFrame, filters: Filters) -> None:
    failed, dim = qc.index[qc["failed"]], qc.index[qc["dim"] & ~qc["failed"]]
    rule = f"over {filters.sample_failures:.0%} of probes undetected at p = {filters.detection_p:g}"
    if filters.active and len(failed) == len(qc):
        raise InputError(
            f"Every sample fails, with {rule} (the best has {qc['failed_share'].min():.0%}) or no usable signal. "
            "Check the manifest, raise --sample-failures, or pass --no-filter to see the report."
        )
    journal.count("samples_failed", len(failed))
    journal.count("samples_dropped", len(failed) * filters.active)
    if len(failed):
        action = "Dropped" if filters.active else "Kept"
        journal.warn(f"{action} {counted(len(failed), 'failed sample')}, with {rule}: {listing(failed)}.")
    for problem, names in qc.index.groupby(qc["problem"]).items():
        if problem:
            journal.warn(f"Could not normalise {listing(names)}: {problem}.")
    if len(dim):
        journal.warn(
            f"Kept {counted(len(dim), 'dim sample')}, with log2 median signals under {quality.DIM}: {listing(dim)}."
        )
