"""Sets up each normalisation for the samples of one kind of array, and describes it."""

import hashlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from cytowas import journal
from cytowas.errors import InputError, counted
from cytowas.io.arrays.idat_folder import Pair
from cytowas.methods import ARYEE_2014, Citation, Statement
from cytowas.numerics import Floats
from cytowas.options import Normalise
from cytowas.preprocessing.layout import Layout
from cytowas.preprocessing.normalisation.background import (
    BACKGROUND_RANK,
    control_level,
    fit_noob,
    illumina,
    noob_table,
)
from cytowas.preprocessing.normalisation.bmiq import bmiq
from cytowas.preprocessing.normalisation.funnorm import Distributions, Funnorm, Strata
from cytowas.preprocessing.normalisation.stratified import QuantileTargets
from cytowas.preprocessing.normalisation.swan import draw_subset, swan
from cytowas.preprocessing.signals import BETA_OFFSET, GREEN, RED, SECOND_TYPE, Intensities, Signals

_NOOB = Citation(
    "Triche et al. 2013",
    "Triche TJ et al. Low-level processing of Illumina Infinium DNA Methylation BeadArrays. Nucleic Acids Research "
    "2013;41:e90.",
)
_SWAN = Citation(
    "Maksimovic et al. 2012",
    "Maksimovic J, Gordon L, Oshlack A. SWAN: Subset-quantile within array normalization for Illumina Infinium "
    "HumanMethylation450 BeadChips. Genome Biology 2012;13:R44.",
)
_FUNNORM = Citation(
    "Fortin et al. 2014",
    "Fortin JP et al. Functional normalization of 450k methylation array data improves replication in large cancer "
    "studies. Genome Biology 2014;15:503.",
)
_BMIQ = Citation(
    "Teschendorff et al. 2013",
    "Teschendorff AE et al. A beta-mixture quantile normalization method for correcting probe design bias in Illumina "
    "Infinium 450 k DNA methylation data. Bioinformatics 2013;29:189–96.",
)
_ILLUMINA = "Intensities were scaled to the normalisation controls and had their background subtracted"
_BY_NOOB = "Background and dye bias were corrected by single-sample noob"
STATEMENTS: dict[Normalise, Statement] = {
    "raw": Statement("Intensities were not normalised"),
    "noob": Statement(_BY_NOOB, (_NOOB,)),
    "noob-bmiq": Statement(f"{_BY_NOOB}, and the two probe types were aligned by BMIQ", (_NOOB, _BMIQ)),
    "funnorm": Statement(f"{_BY_NOOB}, followed by functional normalisation", (_NOOB, _FUNNORM)),
    "illumina": Statement(_ILLUMINA, (ARYEE_2014,)),
    "swan": Statement("The two probe types were aligned by SWAN", (_SWAN,)),
    "illumina-swan": Statement(f"{_ILLUMINA}, and the two probe types were aligned by SWAN", (ARYEE_2014, _SWAN)),
    "quantile": Statement("Intensities were quantile normalised within strata of probes", (ARYEE_2014,)),
}
_NOTHING = np.empty(0)


class WithinArray(NamedTuple):
    """The part of a normalisation that needs only one sample at a time."""

    apply: Callable[[Signals], tuple[Floats, Floats]]
    """Gives beta values, and any numbers that a step across arrays will need."""
    settings: str
    """Everything beyond the sample and the layout that its result depends on."""
    is_final: bool = True


class AcrossArrays(NamedTuple):
    """The part that was fitted to a set of samples."""

    apply: Callable[[int, Intensities, Floats], Floats]
    """Gives beta values from a sample's number in that set, its signals, and its numbers from the first step."""
    settings: str
    funnorm: Funnorm | None = None


def within_array(name: Normalise, layout: Layout, pairs: list[Pair], seed: int) -> WithinArray:
    """The whole of most normalisations, and the first step of ``quantile`` and ``funnorm``."""
    if name not in ("raw", "swan", "quantile") and not layout.has_normalisation_controls:
        raise InputError(f"{name} needs normalisation controls, and none came with {layout.name}.")
    if name in ("noob", "noob-bmiq", "funnorm"):
        return _from_noob(name, layout)
    level = _reference_level(layout, pairs) if name.startswith("illumina") else None
    subset = draw_subset(layout, seed) if name.endswith("swan") else None

    def apply(signals: Signals) -> tuple[Floats, Floats]:
        pair = illumina(signals, level) if level else (signals.methylated / 1, signals.unmethylated / 1)
        return _betas(pair if subset is None else swan(pair, signals, subset)), _NOTHING

    return WithinArray(apply, f"{name} {level} {subset is not None and _digest(subset.tobytes())}", name != "quantile")


def quantile_across(layout: Layout, read: Callable[[int], Intensities], sexes: Sequence[str]) -> AcrossArrays:
    """Stratified quantile normalisation towards these samples' mean distributions."""
    targets = QuantileTargets.fit(layout, read, sexes)
    strata = _digest(b"|".join(stratum.leading.tobytes() for stratum in targets.strata))
    return AcrossArrays(lambda sample, signals, _: _betas(targets.apply(signals, sexes[sample])), strata)


def funnorm_across(
    layout: Layout, carried: Callable[[int], Floats], summaries: Floats, sexes: Sequence[str], n_components: int | None
) -> AcrossArrays:
    """Functional normalisation on these samples' control ``summaries``."""
    fit = Funnorm.fit(Strata(layout), lambda i: Distributions.unpacked(carried(i)), summaries, sexes, n_components)
    how = "as given" if fit.errors is None else "the number with the least cross-validated error"
    journal.note(f"Functional normalisation used {counted(fit.n_components, 'component')} of the controls, {how}.")
    if not len(layout.sex_probes[0]):
        journal.warn(f"{layout.name} places no probes on X, so any on X and Y were normalised with the autosomes.")

    def apply(sample: int, signals: Intensities, own: Floats) -> Floats:
        return _betas(fit.apply(signals, Distributions.unpacked(own), sample, sexes[sample]), BETA_OFFSET)

    return AcrossArrays(apply, str(fit.n_components), fit)


def _from_noob(name: Normalise, layout: Layout) -> WithinArray:
    if not (len(layout.by_kind[GREEN]) and len(layout.by_kind[RED])):
        raise InputError(f"{name} needs type I probes of both colours, and {layout.name} lacks them.")
    if name == "noob-bmiq" and not len(layout.by_kind[SECOND_TYPE]):
        raise InputError(f"BMIQ aligns two probe types, but {layout.name} has only type I. Use --normalise noob.")
    strata = Strata(layout) if name == "funnorm" else None

    def apply(signals: Signals) -> tuple[Floats, Floats]:
        table = noob_table(fit := fit_noob(signals))
        betas = _betas(signals.corrected(table.astype(np.float32)))
        carried = strata.describe(signals, fit, table).packed() if strata else _NOTHING
        return bmiq(betas, layout) if name == "noob-bmiq" else betas, carried

    return WithinArray(apply, name, strata is None)


def _betas(pair: tuple[Floats, Floats], offset: float = 0) -> Floats:
    """As float32, in which they are stored. The unmethylated signal is overwritten."""
    methylated, total = pair
    total += methylated
    if offset:
        total += offset
    with np.errstate(invalid="ignore"):
        return np.divide(methylated, total, out=np.empty(len(total), np.float32), casting="same_kind")


def _reference_level(layout: Layout, pairs: list[Pair]) -> float:
    """That of the first sample, as in minfi; an empty well is passed over."""
    if len(layout.negative) < BACKGROUND_RANK:
        raise InputError(
            f"Illumina's method needs {BACKGROUND_RANK} negative controls, and {layout.name} came with "
            f"{len(layout.negative)}."
        )
    return next(filter(None, (control_level(layout.read(pair)) for pair in pairs)), 1.0)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
