"""Sets up each normalisation for a study, and describes it."""

import hashlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from cytowas.errors import InputError
from cytowas.io.arrays.idat_folder import Pair
from cytowas.methods import ARYEE_2014, Citation, Statement
from cytowas.numerics import Floats
from cytowas.options import Normalise
from cytowas.preprocessing.background import BACKGROUND_RANK, control_level, illumina, noob
from cytowas.preprocessing.layout import SECOND_TYPE, Layout, Signals
from cytowas.preprocessing.staging import fingerprint
from cytowas.preprocessing.stratified import QuantileTargets
from cytowas.preprocessing.swan import draw_subset, swan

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
_ILLUMINA = "Intensities were scaled to the normalisation controls and had their background subtracted"
STATEMENTS: dict[Normalise, Statement] = {
    "raw": Statement("Intensities were not normalised"),
    "noob": Statement("Background and dye bias were corrected by single-sample noob", (_NOOB,)),
    "illumina": Statement(_ILLUMINA, (ARYEE_2014,)),
    "swan": Statement("The two probe types were aligned by SWAN", (_SWAN,)),
    "illumina-swan": Statement(f"{_ILLUMINA}, and the two probe types were aligned by SWAN", (ARYEE_2014, _SWAN)),
    "quantile": Statement("Intensities were quantile normalised within strata of probes", (ARYEE_2014,)),
}


class Normaliser(NamedTuple):
    """A normalisation that needs only one sample at a time."""

    apply: Callable[[Signals, Pair], tuple[Floats, Floats]]
    """Gives the methylated and unmethylated signals."""
    settings: str
    """Everything beyond the sample and the layout that its result depends on."""


def per_sample(name: Normalise, layout: Layout, pairs: list[Pair], seed: int) -> Normaliser:
    """Any normalisation but ``quantile``, for which this gives the raw signals of its first pass."""
    if name in ("noob", "illumina", "illumina-swan") and not layout.has_normalisation_controls:
        raise InputError(f"{name} needs normalisation controls, and none came with {layout.manifest.name}.")
    if name == "noob":
        if len(set(np.unique(layout.kinds)) - {SECOND_TYPE}) < 2:
            raise InputError(f"noob needs type I probes of both colours, and {layout.manifest.name} lacks them.")
        return Normaliser(lambda signals, _: noob(signals), name)

    level = _reference_level(layout, pairs) if name.startswith("illumina") else None
    subset = draw_subset(layout, seed) if name.endswith("swan") else None

    def apply(signals: Signals, _: Pair) -> tuple[Floats, Floats]:
        pair = illumina(signals, level) if level else (signals.methylated / 1, signals.unmethylated / 1)
        return pair if subset is None else swan(pair, signals, subset)

    return Normaliser(apply, f"{level} {subset is not None and _digest(subset.tobytes())}")


def across_samples(layout: Layout, pairs: list[Pair], sexes: Sequence[str]) -> Normaliser:
    """Stratified quantile normalisation towards these samples' mean distributions."""
    targets = QuantileTargets.fit(layout, lambda sample: layout.read(pairs[sample]), sexes)
    sex_of = dict(zip(pairs, sexes, strict=True))
    strata = b"|".join(stratum.leading.tobytes() for stratum in targets.strata)
    settings = _digest(strata + "".join(map(fingerprint, pairs)).encode())
    return Normaliser(lambda signals, pair: targets.apply(signals, sex_of[pair]), f"quantile {settings}")


def _reference_level(layout: Layout, pairs: list[Pair]) -> float:
    """That of the first sample, as in minfi; an empty well is passed over."""
    if layout.n_negatives < BACKGROUND_RANK:
        raise InputError(
            f"Illumina's method needs {BACKGROUND_RANK} negative controls, and {layout.manifest.name} came with "
            f"{layout.n_negatives}."
        )
    return next(filter(None, (control_level(layout.read(pair)) for pair in pairs)), 1.0)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
