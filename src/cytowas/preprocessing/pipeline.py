"""Streams a study's IDATs through quality control and normalisation into a matrix of beta values."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.errors import InputError, counted, listing
from cytowas.io.annotation.cpg_ids import base_names
from cytowas.io.annotation.cpg_list import among
from cytowas.io.annotation.positions import build_of, rows_for
from cytowas.io.arrays.idat_folder import WELL, Pair
from cytowas.matrix.blocks import BlockMatrix
from cytowas.numerics import Flags, Floats
from cytowas.options import Normalise
from cytowas.preprocessing.density import DENSITY_BINS
from cytowas.preprocessing.filters import Filters, record_dropped
from cytowas.preprocessing.joining import restage, shared_cpgs
from cytowas.preprocessing.kinds import Kind
from cytowas.preprocessing.normalisation.funnorm import Funnorm, check_components
from cytowas.preprocessing.normalisation.normalisers import funnorm_across, quantile_across, within_array
from cytowas.preprocessing.passes import FirstPass, first_pass, second_pass, staged_intensities
from cytowas.preprocessing.quality.control_components import SUMMARIES, principal_components, scaled_summaries
from cytowas.preprocessing.quality.decisions import decide, flag_samples
from cytowas.preprocessing.quality.genotypes import check_genotypes
from cytowas.preprocessing.quality.outliers import find_outliers
from cytowas.preprocessing.quality.sex import call_sex, check_sex
from cytowas.preprocessing.staging import StagedRows, Staging, read_record

_CONTROL_COMPONENTS = 10


class Normalisation(NamedTuple):
    """The method, and its settings."""

    name: Normalise
    n_components: int | None
    """For ``funnorm``; by default chosen by cross-validation."""
    seed: int


@dataclass(frozen=True, eq=False)
class Preprocessed:
    """A study's beta values, and what was found on the way."""

    matrix: BlockMatrix
    """The probes and samples that were kept, with their sheet and annotation."""
    qc: pd.DataFrame
    """A row for every sample, kept or not."""
    sample_warnings: list[str]
    """The run's warnings that only repeat the reasons in that table."""
    densities: pd.DataFrame
    """Samples × bins of beta."""
    snp_betas: pd.DataFrame
    """rs probes × samples."""
    dropped: pd.Series
    """The reason for each probe that was dropped."""
    kinds: list[Kind]
    pairs: list[Pair]
    normalise: Normalise
    funnorm: dict[str, Funnorm]
    """Each kind's fit, if that was the method."""
    filters: Filters

    @property
    def array(self) -> str | None:
        """The kinds of array, unless there is one and it is not a known one."""
        return self.kinds[0].array if len(self.kinds) == 1 else " and ".join(kind.label for kind in self.kinds)

    @property
    def build(self) -> str | None:
        """The genome build of the annotation, if it is known."""
        return None if self.matrix.annotation is None else build_of(self.matrix.annotation)


class _Part(NamedTuple):
    """The samples of one kind, after the first pass."""

    kind: Kind
    first: FirstPass
    qc: pd.DataFrame
    kept: Flags


def run_pipeline(
    sheet: pd.DataFrame, pairs: list[Pair], kinds: list[Kind], method: Normalisation, filters: Filters, staging: Staging
) -> Preprocessed:
    """Preprocess the samples of a sheet, whose files are ``pairs``. Each kind of array is normalised on its own."""
    files = [[pairs[sample] for sample in kind.samples] for kind in kinds]
    # Whatever can be refused is, for every kind, before the work on any.
    check_components(method.n_components, min(map(len, files)), len(SUMMARIES))
    steps = [within_array(method.name, kind.layout, own, method.seed) for kind, own in zip(kinds, files, strict=True)]
    if len(kinds) > 1:
        _check_shared(shared_cpgs([kind.layout.probes.index for kind in kinds]), kinds)
    parts = [
        _assess(kind, first_pass(own, kind.layout, step, filters, staging), sheet.index[kind.samples], filters)
        for kind, own, step in zip(kinds, files, steps, strict=True)
    ]
    journal.count("samples_resumed", n_resumed := sum(part.first.n_resumed for part in parts))
    if n_resumed:
        journal.note(f"Resumed with {counted(n_resumed, 'sample')} already finished in {staging.folder}.")

    def by_sample(field: str) -> pd.DataFrame:
        """A value for each rs probe, which goes by its base name if there are several kinds."""
        frames = [pd.DataFrame(getattr(part.first, field), part.qc.index, part.kind.layout.snps) for part in parts]
        if len(parts) > 1:
            frames = [frame.T.groupby(base_names(frame.columns), sort=False).mean().T for frame in frames]
        return pd.concat(frames).loc[sheet.index]

    qc = pd.concat([part.qc for part in parts]).loc[sheet.index]
    sheet = _with_wells(sheet, qc.pop("chip"), qc.pop("position"))
    qc = qc.join([check_sex(qc, sheet), check_genotypes(by_sample("alleles")[~qc["failed"]], sheet)])
    decided, warnings = decide(qc, filters.sample_failures, filters.active)
    qc = decided.join(qc)
    if not (usable := [part for part in parts if part.kept.any()]):
        raise InputError(
            f"Every sample fails. {qc.index[0]}: {qc['reason'].iloc[0]} Check the manifest, pass --sample-failures "
            "with a larger share, or pass --no-filter to see the report."
        )

    normalised = [_across_arrays(part, method, filters, staging) for part in usable]
    matrix, dropped = _gather(usable, [places for places, _ in normalised], sheet.index, filters, staging)
    sheet = sheet.join(qc[["predicted_sex"]].dropna(axis=1, how="all").drop(columns=sheet.columns, errors="ignore"))
    if len(kinds) > 1:
        qc.insert(2, "array", pd.concat([pd.Series(part.kind.label, part.qc.index) for part in parts]))
        sheet = _with_array(sheet, qc["array"])
    sheet = sheet.loc[matrix.samples, ~sheet.columns.str.fullmatch(r"control_pc\d+")].join(_control_components(usable))
    bins = (np.arange(DENSITY_BINS) + 0.5) / DENSITY_BINS
    curves = pd.concat([pd.DataFrame(part.first.densities, part.qc.index, bins) for part in parts]).loc[qc.index]
    fits = {part.kind.label: fit for part, (_, fit) in zip(usable, normalised, strict=True) if fit}
    matrix, snp_betas = replace(matrix, sheet=sheet), by_sample("snp_betas").T
    return Preprocessed(matrix, qc, warnings, curves, snp_betas, dropped, kinds, pairs, method.name, fits, filters)


def _assess(kind: Kind, first: FirstPass, names: pd.Index, filters: Filters) -> _Part:
    """The checks that compare a sample with the others of its kind."""
    qc = first.qc.set_axis(names)
    flags = flag_samples(qc, filters.sample_failures)
    # The signals on X and Y are medians, which are background if half the probes are.
    has_signal = qc["undetected_share"] < 0.5
    qc = flags.join([call_sex(qc["y_signal"].where(has_signal)), qc])
    usable = ~qc["failed"].to_numpy()
    qc.insert(len(flags.columns), "outlier", find_outliers(qc[usable], first.summaries[usable]))
    return _Part(kind, first, qc, usable | (not filters.active))


def _across_arrays(
    part: _Part, method: Normalisation, filters: Filters, staging: Staging
) -> tuple[list[Path], Funnorm | None]:
    """Where the kept samples' final values are. Their densities are replaced by the final ones."""
    layout, places = part.kind.layout, np.array(part.first.places)
    rows = np.flatnonzero(part.kept & (part.qc["problem"] == ""))
    if method.name not in ("quantile", "funnorm") or not len(rows):
        return list(places[part.kept]), None
    firsts, sexes = list(places[rows]), part.qc["predicted_sex"].iloc[rows].fillna("unknown").tolist()

    def carried(sample: int) -> Floats:
        return read_record(firsts[sample], "carried")["carried"]

    if method.name == "funnorm":
        step = funnorm_across(layout, carried, part.first.summaries[rows], sexes, method.n_components)
    else:
        step = quantile_across(layout, lambda sample: staged_intensities(firsts[sample], layout), sexes)
    places[rows], part.first.densities[rows] = second_pass(firsts, layout, step, str(sexes), filters.active, staging)
    return list(places[part.kept]), step.funnorm


def _gather(
    parts: list[_Part], places: list[list[Path]], order: pd.Index, filters: Filters, staging: Staging
) -> tuple[BlockMatrix, pd.Series]:
    """The matrix of the kept probes and samples, in the sheet's order, and why each other probe was dropped."""
    reasons = [filters.reasons(part.kind.layout, part.first.failures, part.kept.sum()) for part in parts]
    cpgs, rows = reasons[0].index, np.flatnonzero(reasons[0].isna().to_numpy())
    if len(parts) > 1:
        cpgs = shared_cpgs([own.index[own.isna()] for own in reasons])
        _check_shared(cpgs, [part.kind for part in parts])
        places = [restage(*own, cpgs, staging) for own in zip(places, reasons, strict=True)]
        reasons = [own.mask(own.isna() & ~among(base_names(own.index), cpgs), "not_shared") for own in reasons]
        rows = np.arange(len(cpgs))
    missing = sum(part.first.failures @ own.isna().to_numpy() for part, own in zip(parts, reasons, strict=True))
    undetected, few_beads = np.multiply(missing, filters.active)
    journal.count("values_not_detected_set_missing", undetected)
    journal.count("values_with_few_beads_set_missing", few_beads)
    # A probe that one kind's filter drops is unshared for the others; the filter is the reason to give.
    dropped = pd.concat([own.iloc[np.flatnonzero(own.notna().to_numpy())] for own in reasons])
    dropped = dropped.iloc[np.argsort(dropped.to_numpy() == "not_shared", kind="stable")]
    dropped = dropped[~dropped.index.duplicated()]
    record_dropped(dropped, len(rows))

    located = pd.concat([pd.Series(own, part.qc.index[part.kept]) for part, own in zip(parts, places, strict=True)])
    samples = order[order.isin(located.index)]
    matrix = BlockMatrix(cpgs, samples, StagedRows(staging, list(located[samples]), len(cpgs))).select_rows(rows)
    annotation = next((own for part in parts if (own := part.kind.layout.annotation) is not None), None)
    if annotation is not None:
        annotation = rows_for(annotation, cpgs).iloc[rows]
    return replace(matrix, annotation=annotation), dropped


def _check_shared(cpgs: pd.Index, kinds: list[Kind]) -> None:
    if cpgs.empty:
        raise InputError(
            f"The {listing(kind.label for kind in kinds)} arrays share no usable CpG. Preprocess each kind on its own."
        )


def _with_wells(sheet: pd.DataFrame, chips: pd.Series, positions: pd.Series) -> pd.DataFrame:
    """Complete ``chip`` and ``position`` from what the scanner wrote inside the files."""
    scanned = pd.DataFrame({"chip": chips, "position": positions}).replace("", np.nan).dropna(axis=1, how="all")
    given = sheet.reindex(columns=["chip", "position"]).replace("", np.nan)
    named = (given["chip"].astype(str) + "_" + given["position"].astype(str)).str.upper()
    comparable = named.map(WELL.fullmatch, na_action="ignore").notna() & (chips != "") & (positions != "")
    if len(moved := sheet.index[comparable & (named != chips + "_" + positions)]):
        journal.warn(
            f"The IDATs of {counted(len(moved), 'sample')} were scanned at another chip or position than their names "
            f"say, so may have been renamed: {listing(moved)}. The sheet follows the names."
        )
    gaps = [name for name in scanned if given[name].isna().any()]
    return sheet.assign(**{name: given[name].astype(str).fillna(scanned[name]) for name in gaps})


def _with_array(sheet: pd.DataFrame, labels: pd.Series) -> pd.DataFrame:
    # In minfi's sheets, Array is the position on the chip.
    others = sheet.columns[[not sheet[column].equals(labels) for column in sheet]]
    column = "array_type" if "array" in others.str.casefold() else "array"
    sizes = ", ".join(f"{n:,} {label}" for label, n in Counter(labels).items())
    journal.warn(
        f"The study mixes arrays ({sizes}). Each kind was normalised on its own, and they differ at many CpGs: put "
        f"the sheet's column {column} in the model."
    )
    return sheet.assign(**{column: labels})


def _control_components(parts: list[_Part]) -> pd.DataFrame:
    """``control_pc1``, ... for the kept samples. Summaries are scaled within each kind of array."""
    scaled = np.vstack([scaled_summaries(part.first.summaries[part.kept]) for part in parts])
    scores = principal_components(scaled).scores[:, :_CONTROL_COMPONENTS]
    names = np.concatenate([part.qc.index[part.kept] for part in parts])
    return pd.DataFrame(scores, names, [f"control_pc{number + 1}" for number in range(scores.shape[1])])
