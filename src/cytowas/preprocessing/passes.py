"""The passes over the samples of one kind of array. Each reads one sample at a time, and stages its result."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from cytowas.io.arrays.idat_folder import Pair
from cytowas.matrix.executor import map_in_order
from cytowas.numerics import Flags, Floats, Integers
from cytowas.preprocessing.density import DENSITY_BINS, histogram
from cytowas.preprocessing.filters import Filters
from cytowas.preprocessing.layout import Layout
from cytowas.preprocessing.normalisation.normalisers import AcrossArrays, WithinArray
from cytowas.preprocessing.quality.contamination import allele_fractions
from cytowas.preprocessing.quality.control_components import SUMMARIES, control_summaries
from cytowas.preprocessing.quality.controls import ControlIndex
from cytowas.preprocessing.quality.decisions import faults
from cytowas.preprocessing.quality.detection import undetected
from cytowas.preprocessing.quality.measures import MEASURES, measure
from cytowas.preprocessing.signals import Intensities, UnusableSampleError
from cytowas.preprocessing.staging import VALUE, Record, Staging, fingerprint, finish, read_record

_INTENSITY = np.dtype("<u2")


@dataclass(frozen=True, eq=False)
class FirstPass:
    """What reading every sample's IDATs found. Arrays have a row for each sample."""

    places: list[Path]
    """Each sample's beta values; or its raw intensities, if a step across arrays is to follow."""
    qc: pd.DataFrame
    """The measures, ``problem``, and the ``chip`` and ``position`` in the files."""
    summaries: Floats
    densities: Floats
    snp_betas: Floats
    alleles: Floats
    """The rs probes' allele fractions above background."""
    failures: Integers
    """For each probe, the kept samples in which it was not detected, and those in which it had too few beads."""
    n_resumed: int


def first_pass(pairs: list[Pair], layout: Layout, step: WithinArray, filters: Filters, staging: Staging) -> FirstPass:
    """Measure each sample, and normalise it as far as it can be on its own."""
    n_probes, index = len(layout.probes), ControlIndex(layout.controls)
    settings = layout.digest, MEASURES, step.settings, filters.detection, filters.detection_limit, filters.active
    places = [staging.place(*settings, fingerprint(pair)) for pair in pairs]

    def process(sample: int) -> tuple[Record, bool]:
        return finish(places[sample], n_probes, lambda: _read(pairs[sample], layout, index, step, filters))

    widths = {"measures": len(MEASURES), "summaries": len(SUMMARIES), "density": DENSITY_BINS}
    widths |= dict.fromkeys(("snp_betas", "alleles"), len(layout.snps))
    tables = {name: np.empty((len(pairs), width)) for name, width in widths.items()}
    texts, failures, n_resumed = [], np.zeros((2, n_probes), np.int32), 0
    done = map_in_order(process, range(len(pairs)), "Preprocessing", portable=True)
    for sample, (record, resumed) in enumerate(done):
        for name, table in tables.items():
            table[sample] = record[name]
        texts.append(record["texts"].tolist())
        n_resumed += resumed
        measures = dict(zip(MEASURES, record["measures"], strict=True))
        if not (filters.active and (texts[-1][0] or any(faults(measures, filters.sample_failures).values()))):
            failures += np.unpackbits(record["failed"], axis=1, count=n_probes)
    qc = pd.DataFrame(texts, columns=["problem", "chip", "position"])
    qc[MEASURES] = tables.pop("measures")
    return FirstPass(places, qc, *tables.values(), failures, n_resumed)  # type: ignore[call-arg, arg-type]


def second_pass(
    firsts: list[Path], layout: Layout, step: AcrossArrays, settings: str, masked: bool, staging: Staging
) -> tuple[list[Path], Floats]:
    """Finish a normalisation across the samples staged at ``firsts``. Gives their new places, and their densities."""
    study = staging.place(step.settings, settings, [place.name for place in firsts]).name
    places = [staging.place(study, sample) for sample in range(len(firsts))]

    def normalise(sample: int) -> tuple[Floats, Record]:
        record = read_record(firsts[sample], "carried", "failed")
        betas = step.apply(sample, staged_intensities(firsts[sample], layout), record["carried"])
        density = histogram(betas)
        if masked:
            betas[np.unpackbits(np.bitwise_or(*record["failed"]), count=len(betas)).view(bool)] = np.nan
        return betas.astype(VALUE, copy=False), {"density": density}

    def process(sample: int) -> Floats:
        return finish(places[sample], len(layout.probes), lambda: normalise(sample))[0]["density"]

    return places, np.array(list(map_in_order(process, range(len(firsts)), "Normalising", portable=True)))


def staged_intensities(place: Path, layout: Layout) -> Intensities:
    """What the first pass kept, so that the IDATs are unpacked only once."""
    return Intensities(layout, *np.fromfile(place, _INTENSITY).reshape(2, -1))


def _read(
    pair: Pair, layout: Layout, index: ControlIndex, step: WithinArray, filters: Filters
) -> tuple[np.ndarray, Record]:
    signals, problem = layout.read(pair), ""
    failed: Flags = undetected(signals, filters.detection, filters.detection_limit)
    low = np.zeros_like(failed) if signals.low_beads is None else signals.low_beads
    try:
        betas, carried = step.apply(signals)
    except UnusableSampleError as error:
        betas, carried, problem = np.full(len(failed), np.nan, VALUE), np.empty(0), str(error)
    alleles = allele_fractions(signals)
    record = {
        "measures": np.array(measure(signals, failed, alleles, index)),
        "summaries": control_summaries(signals, index),
        "density": histogram(betas),
        "snp_betas": signals.snp_betas,
        "alleles": alleles.fractions,
        "failed": np.array([np.packbits(failed & ~low), np.packbits(low)]),
        "carried": carried,
        "texts": np.array([problem, *signals.well]),
    }
    if not (step.is_final or problem):
        return np.array([signals.methylated, signals.unmethylated], _INTENSITY), record
    if filters.active:
        betas[np.flatnonzero(failed | low)] = np.nan
    return betas.astype(VALUE, copy=False), record
