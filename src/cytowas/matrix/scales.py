"""Beta values, percentages and M-values: telling them apart, and converting between them."""

from dataclasses import replace
from functools import partial

import numpy as np

from cytowas import journal
from cytowas.errors import InputError, counted
from cytowas.matrix.blocks import BlockMatrix
from cytowas.numerics import Floats
from cytowas.options import Scale, Values

# Batch correction and regression-based panels leave some values a little outside the nominal range.
ALLOWED = {"beta": (-0.25, 1.25), "percent": (-2.0, 125.0), "m": (-60.0, 60.0)}
_NAMES = {"beta": "beta values", "percent": "percentages", "m": "M-values"}
_CLIP = 1e-3
_GLANCE_VALUES = 2**16


def with_scale_check(matrix: BlockMatrix, name: str, has_option: bool = True) -> BlockMatrix:
    """Refuse values that are not on the matrix's stated scale: some rows now, the rest as they are read.

    ``has_option`` says whether ``--values`` applies to this input.
    """
    check = partial(_check, scale=matrix.scale, name=name, has_option=has_option)
    check(matrix.thinned(max(_GLANCE_VALUES // len(matrix.samples), 20)).read(), typical=True)
    return matrix.transform(check)


def on_scale(matrix: BlockMatrix, scale: Scale) -> BlockMatrix:
    """The matrix as beta values or as M-values."""
    if matrix.scale == "percent":
        matrix = replace(matrix.transform(lambda block: block / 100), scale="beta")
    if matrix.scale == scale:
        return matrix
    return replace(matrix.transform(beta_to_m if scale == "m" else m_to_beta), scale=scale)


def record_clipping(matrix: BlockMatrix, scale: Scale) -> None:
    """Note how many values are clipped when the matrix is put on this scale. That takes a pass over it."""
    if scale == "m" and matrix.scale != "m":
        clipped = on_scale(matrix, "beta").sum(lambda block: int(_without_m_value(block).sum()))
        journal.count("values_clipped", clipped)
        if clipped:
            journal.note(f"Clipped {counted(clipped, 'beta value')} at 0 or 1 to give them M-values.")


def m_to_beta(block: Floats) -> Floats:
    """The beta values of M-values."""
    return 1 / (1 + np.exp2(-block))


def _without_m_value(betas: Floats) -> np.ndarray:
    """Where :func:`beta_to_m` has to clip."""
    return (betas <= 0) | (betas >= 1)


def beta_to_m(block: Floats) -> Floats:
    """log2(β / (1 − β)).

    Values at or past 0 and 1 move to 0.001 and 0.999, or to their CpG's most extreme other value
    if that lies further out. Order is kept and no far outlier is made.
    """
    outside = _without_m_value(block)
    if outside.any():
        inside = np.where(outside, np.nan, block)
        low = np.fmin.reduce(inside, axis=1, keepdims=True, initial=_CLIP)
        high = np.fmax.reduce(inside, axis=1, keepdims=True, initial=1 - _CLIP)
        block = np.clip(block, low, high)
    return np.log2(block / (1 - block))


def _check(block: Floats, scale: Values, name: str, has_option: bool, typical: bool = False) -> Floats:
    """Pass the block through. A ``typical`` one must also fill its scale, which betas read as M do not."""
    low, high = (np.fmin.reduce(block, axis=None, initial=np.inf), np.fmax.reduce(block, axis=None, initial=-np.inf))
    allowed = ALLOWED[scale][0] <= low and high <= ALLOWED[scale][1]
    centred = -0.5 <= low < 0 and low < high <= 0.5
    if allowed and not (typical and scale != "beta" and (0 <= low < high <= 1 or centred)):
        return block

    seen = block[~np.isnan(block)]
    found = f"{name} has values from {low:.4g} to {high:.4g}"
    fitting = {key: np.mean((seen >= a) & (seen <= b)) for key, (a, b) in ALLOWED.items()}
    if np.isinf(seen).any():
        raise InputError(f"{found}. Infinite M-values come from betas of 0 or 1: give the betas, or write NA.")
    if low >= -1 and high <= 1 and np.mean(seen < 0) > 0.1:
        kind = "centred beta values: add 0.5 back" if centred else "differences or residuals: give the beta values"
        means = "" if has_option else " Regression coefficients cannot serve as means."
        raise InputError(f"{found}, whereas M-values span several units. They look like {kind}.{means}")
    if not allowed and fitting[scale] > 0.9:
        strays = seen[(seen < ALLOWED[scale][0]) | (seen > ALLOWED[scale][1])]
        if scale == "beta" or len(strays) < 0.01 * len(seen) or np.ptp(strays) == 0:
            raise InputError(
                f"{found}, though most are {_NAMES[scale]}. If {strays[0]:g} marks a missing value, write NA."
            )
    likely = "beta" if fitting["beta"] == 1 else "percent" if low >= 0 else "m"
    if fitting[likely] < 1:
        raise InputError(f"{found}: neither beta values, percentages nor M-values. Are they intensities?")
    remedy = f"Pass --values {likely}." if has_option else "Convert them to beta values between 0 and 1."
    if not has_option and likely == "m":
        remedy += " Regression coefficients cannot serve as means."
    raise InputError(f"{found}, which look like {_NAMES[likely]}, not {_NAMES[scale]}. {remedy}")
