"""The share of a sample's cells that are of no type in the panel.

An unknown type with a share s agrees with the known cells at most markers. At the rest it is methylated where they
are not, or the reverse, which moves the sample by s times the distance to that end of the beta scale. So the
residuals are a mixture of three parts: technical noise, with Student's t distribution; shifted markers, whose common
shift measures s; and failed probes, which are uniform. The mixture is fitted by EM, with the known cells refitted
in each round.

Noise alone also yields a shift, of a few times its SD, and that much is taken off. A close relative of a known type
shifts too few markers by too little to stand out, and is counted as that type.

The constants were set on mixtures with a type left out, and on real whole blood: see ``docs/deconvolution.md``.
"""

from typing import NamedTuple

import numpy as np

from cytowas.deconvolution.error_model import ErrorModel
from cytowas.numerics import Flags, Floats
from cytowas.numerics.weighted import robust_scale, split_missing

# The usual beta values of an unmethylated and a methylated CpG.
_LOW, _HIGH = 0.1, 0.9
# The SD of a marker's shift, as a share of the common one.
_SHIFT_SPREAD = 0.3
_FAILED = 0.02
# The share of markers that an unknown type shifts. Below the least, they are taken for the tail of the noise.
_SHIFTED = (0.1, 0.5)
# How far towards the other end those markers go: a relative of the known cells half way, and a stranger all the way.
_REACH = (0.55, 1.0)
# The shift that noise alone yields, in its SDs. Beyond an array's repeatability, noise is mismatch with the panel's
# laboratory and donors, or few reads, which has longer tails and counts again.
_NOISE_SHIFT, _MISMATCH_SHIFT, _REPEATABILITY = 2.9, 4.5, 0.02
# So few shifted markers may all be SNPs or failed probes, and show nothing.
_CHANCE_MARKERS = 3
# Unknown cells move the ends of the beta scale too, so their priors are twice as wide as in the estimator.
_LOOSENESS = 2.0
_ROUNDS = 4


class Unexplained(NamedTuple):
    """For each sample, what the panel's types do not account for."""

    share: Floats
    """The estimated share of unknown cells."""
    shifted: Floats
    """The share of markers that they shift, which is the larger the less they resemble the known types."""


def estimate_unexplained(model: ErrorModel, betas: Floats, added: Floats | None = None) -> Unexplained:
    """``betas`` and ``added``, the binomial variance of sequenced values, are (samples, markers)."""
    values, observed = split_missing(betas)
    known = model.fit(betas, added, rounds=1).profile_shares
    pattern = model.variance(known) + (0.0 if added is None else added)
    pattern /= _mean(pattern, observed)
    least = 1e-6 if added is None else _mean(added, observed)
    residuals: Floats = values - known @ model.profiles.T
    noise = np.maximum(0.7 * np.square(robust_scale(residuals / np.sqrt(pattern), observed)), least)
    # EM starts from the largest shift in sight, so that it finds a small cluster far from the rest.
    ordered, n = np.sort(np.abs(residuals) * observed, axis=1), observed.sum(axis=1, keepdims=True)
    shift, shifted = np.take_along_axis(ordered, -1 - n // 20, axis=1) / 0.7, np.full(noise.shape, 0.15)

    weights = known
    for round_ in range(1, _ROUNDS + 1):
        fitted, variance = values - residuals, noise * pattern
        room = np.where(residuals > 0, np.maximum(_HIGH - fitted, 0.02), np.minimum(_LOW - fitted, -0.02))
        spread = variance + np.square(_SHIFT_SPREAD * shift * room)
        # Student's t with 3 degrees of freedom. A marker moves to either end in proportion to its room.
        tail = 1 / (3 + np.square(residuals) / variance)
        as_noise = (1 - shifted) * 6 * np.sqrt(3) / np.pi * np.square(tail) / np.sqrt(variance)
        as_shifted = np.exp(-0.5 * np.square(residuals - shift * room) / spread) / np.sqrt(2 * np.pi * spread)
        as_shifted *= shifted / (_HIGH - _LOW) * np.abs(room)
        scale = observed / (as_noise + as_shifted + _FAILED)
        is_noise, is_shifted = as_noise * scale, as_shifted * scale

        noise_weights, shift_weights = 4 * tail * is_noise, is_shifted / spread
        shift = _dot(shift_weights * room, residuals) / (_dot(shift_weights * room, room) + 1e-9)
        shifted = np.clip(_mean(is_shifted, observed), *_SHIFTED)
        noise = _dot(noise_weights / pattern, np.square(residuals)) / (is_noise.sum(axis=1, keepdims=True) + 1e-9)
        noise = np.maximum(noise, least)
        if round_ < _ROUNDS:
            precision = noise_weights / (noise * pattern) + shift_weights
            expected = shift_weights * shift * room / np.maximum(precision, 1e-300)
            weights, residuals = model.regress(values - expected, precision, np.full(noise.shape, _LOOSENESS), weights)
            residuals += expected

    mismatch = np.maximum(noise - _REPEATABILITY**2, 0.0)
    from_noise = _NOISE_SHIFT**2 * noise + _MISMATCH_SHIFT**2 * mismatch
    # What noise can imitate is a sum of squared shifts, so the more markers share it, the smaller each is.
    excess = np.square(shift) - from_noise * _SHIFTED[0] / shifted
    share = np.sqrt(np.maximum(excess, 0.0)) / np.interp(shifted, _SHIFTED, _REACH)
    share *= 1 - _CHANCE_MARKERS / np.maximum(is_shifted.sum(axis=1, keepdims=True), _CHANCE_MARKERS)
    return Unexplained(np.minimum(share[:, 0], 1.0), shifted[:, 0])


def _dot(left: Floats, right: Floats) -> Floats:
    return np.vecdot(left, right)[:, None]


def _mean(values: Floats, observed: Flags) -> Floats:
    return np.mean(values, axis=1, keepdims=True, where=observed)
