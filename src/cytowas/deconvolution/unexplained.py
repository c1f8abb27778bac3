"""The share of a sample's cells that are of no type in the panel.

An unknown type with a share s agrees with the known cells at most markers. At the rest it is methylated where they
are not, or the reverse, which moves the sample by s times the distance to that end of the beta scale. So the
residuals are a mixture of three parts: technical noise, with Student's t distribution; shifted markers, whose common
shift measures s; and failed probes, which are uniform. The mixture is fitted by EM, with the known cells refitted
in each round.

That holds for cells of another tissue. A relative of the known types moves few markers, and most of those only part
of the way, so their mean shift understates s. No marker can move further than s allows, and the largest shift is
then the better measure. The estimate passes from the one to the other with the share of markers that are shifted.

Noise alone also yields a shift, of a few times its SD, and the estimate is shrunk to 0 as the shift falls to that. A
close relative of a known type shifts too few markers by too little to stand out, and is counted as that type.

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
# Cells of another tissue shift about this share, most of them all the way.
_STRANGER_SHIFTED = 1 / 3
# The largest shift is read this far from the top: about the third marker of a panel of 600, so that one SNP is not it.
_LARGEST = 0.01
# The shift that noise alone yields, in its SDs. Beyond an array's repeatability, noise is mismatch with the panel's
# laboratory and donors, or few reads, which has longer tails and counts again.
_NOISE_SHIFT, _MISMATCH_SHIFT, _REPEATABILITY = 2.9, 4.5, 0.02
# The estimate counts in full once this share of the squared shifts is beyond noise. With less, what a missing type
# gained in development mixtures was lost in those that lacked none.
_CLEAR_EXCESS = 1 / 3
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
    known = model.fit(betas, added, rough=True).profile_shares
    pattern = model.variance(known) + (0.0 if added is None else added)
    pattern /= _mean(pattern, observed)
    least = 1e-6 if added is None else _mean(added, observed)
    residuals: Floats = values - known @ model.profiles.T
    noise = np.maximum(0.7 * np.square(robust_scale(residuals / np.sqrt(pattern), observed)), least)
    # EM starts from the largest shift in sight, so that it finds a small cluster far from the rest.
    shift, shifted = _upper_quantile(np.abs(residuals), observed, 0.05) / 0.7, np.full(noise.shape, 0.15)

    weights, n = known, observed.sum(axis=1, keepdims=True)
    for round_ in range(1, _ROUNDS + 1):
        variance, room = noise * pattern, _room(values - residuals, residuals > 0)
        expected = shift * room
        spread, squares = variance + np.square(_SHIFT_SPREAD * expected), np.square(residuals)
        # Student's t with 3 degrees of freedom. A marker moves to either end in proportion to its room.
        tail = 1 / (3 * variance + squares)
        as_noise = (1 - shifted) * 6 * np.sqrt(3) / np.pi * np.square(tail) * variance * np.sqrt(variance)
        as_shifted = np.exp(-0.5 * np.square(residuals - expected) / spread) / np.sqrt(spread) * np.abs(room)
        as_shifted *= shifted / (_HIGH - _LOW) / np.sqrt(2 * np.pi)
        scale = observed / (as_noise + as_shifted + _FAILED)
        is_noise, is_shifted = as_noise * scale, as_shifted * scale

        noise_weights, shift_weights = 4 * noise * tail * is_noise, is_shifted / spread
        pull, n_shifted = shift_weights * room, is_shifted.sum(axis=1, keepdims=True)
        shift = _dot(pull, residuals) / (_dot(pull, room) + 1e-9)
        shifted = np.clip(n_shifted / n, *_SHIFTED)
        noise = np.maximum(_dot(noise_weights, squares) / (is_noise.sum(axis=1, keepdims=True) + 1e-9), least)
        if round_ < _ROUNDS:
            precision = noise_weights / noise + shift_weights
            expected = shift * pull / np.maximum(precision, 1e-300)
            equations = model.equations(precision, np.full(noise.shape, _LOOSENESS))
            weights, residuals = model.regress(values - expected, equations, weights)
            residuals += expected

    sound = observed & (_FAILED * scale < 0.5)
    largest = _upper_quantile(residuals / room, sound & (np.abs(room) > (_HIGH - _LOW) / 2), _LARGEST)
    from_noise = _NOISE_SHIFT**2 * noise + _MISMATCH_SHIFT**2 * np.maximum(noise - _REPEATABILITY**2, 0.0)
    largest = np.sqrt(np.maximum(np.square(largest) - from_noise, 0.0))
    size = shift + (largest - shift) * np.interp(shifted, (_SHIFTED[0], _STRANGER_SHIFTED), (1, 0))
    # What noise can imitate is a sum of squared shifts, so the more markers share it, the smaller each is.
    imitated = from_noise * _SHIFTED[0] / shifted / np.maximum(np.square(shift), 1e-12)
    evidence = np.clip((1 - imitated) / _CLEAR_EXCESS, 0, 1)
    evidence *= 1 - _CHANCE_MARKERS / np.maximum(n_shifted, _CHANCE_MARKERS)
    return Unexplained(np.minimum(size * evidence, 1.0)[:, 0], shifted[:, 0])


def _room(fitted: Floats, upwards: Flags) -> Floats:
    """The signed distance to the end of the beta scale that each value has moved towards."""
    # Arithmetic on the signs is several times as quick as choosing by them, since they are random.
    sign = 2.0 * upwards - 1.0
    return sign * np.maximum((_HIGH - _LOW) / 2 + sign * ((_HIGH + _LOW) / 2 - fitted), 0.02)


def _upper_quantile(values: Floats, counted: Flags, share: float) -> Floats:
    """(samples, 1): the value that this share of the counted ones exceed. None is negative."""
    ordered, rank = np.sort(values * counted, axis=1), share * np.maximum(counted.sum(axis=1, keepdims=True) - 1, 0)
    above, below = (np.take_along_axis(ordered, -1 - whole(rank).astype(int), axis=1) for whole in (np.floor, np.ceil))
    return above + rank % 1 * (below - above)


def _dot(left: Floats, right: Floats | Flags) -> Floats:
    return np.vecdot(left, right)[:, None]


def _mean(values: Floats, observed: Flags) -> Floats:
    return _dot(values, observed) / observed.sum(axis=1, keepdims=True)
