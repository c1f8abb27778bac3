"""Tells from a column's numbers whether some are codes for a missing value, or all are labels.

Both are only suspicions, so each leads to a refusal that names the ways on, and never to a change of the data.
"""

import re

import numpy as np
from scipy.special import chdtr, entr

from cytowas.numerics import Floats

# Surveys code missing values as 99, 888 or 999.9, count down from them (98, 997), or use a negative number.
_CODE = re.compile(r"(?!55$|66$)([5-9])\1+(\.\1+)?|9+[5-8]|9\.99+|1111+")
_ROUND_CODES = (9, 9.9, 100, 1000, 10000)
"""Ordinary among whole numbers, but suspect at the end of a column of decimals."""
_CHANCE = 1e-3
"""How seldom an ordinary quantity may show a pattern that is taken for a code or for labels."""
_TAIL = 10
"""The number of extreme values that show how far apart a column's extreme values lie."""
_LARGEST_GROUP = 12
"""Samples on a chip. Larger groups cannot be told from the levels of a score."""
_LONGEST_SCALE = 10
"""Rating scales and stages end by here."""
_SERIAL_NUMBER = 1e9
"""Chip numbers have ten digits or more."""


def missing_codes(numbers: Floats, of_labels: bool = False, signed: bool = False) -> list[float]:
    """The values at either end that look like codes.

    Among labels, which may jump, a code must be spelt as one. In a ``signed`` column, being negative is no sign of one.
    """
    high = _far_codes(numbers) or ([] if of_labels else _recurring_outlier(numbers))
    numbers = numbers[~np.isin(numbers, high)]
    low = ([] if signed else _negative_codes(numbers)) or [-code for code in _far_codes(-numbers)]
    numbers = numbers[~np.isin(numbers, low)]
    return [*low, *([] if of_labels else _digit_codes(numbers)), *high]


def _far_codes(numbers: Floats) -> list[float]:
    """The largest values, if they are spelt as codes and lie further from the rest than its own tail would put them.

    In an exponential tail with mean excess s, the gap under the k largest values exceeds g with probability
    exp(-k g / s) (Rényi's representation). Skewed measures, such as pack-years, have a large s, and so pass.
    """
    values = np.unique(numbers)
    rounded = _ROUND_CODES if 2 * np.count_nonzero(numbers % 1) > len(numbers) else ()
    spelt = [value in rounded or bool(_CODE.fullmatch(f"{value:.12g}")) for value in values[:-5:-1]]
    for n_codes in range(min([*spelt, False].index(False), len(values) - 1), 0, -1):
        code, rest = values[-n_codes], np.sort(numbers[numbers < values[-n_codes]])
        tail = rest[-min(_TAIL, len(rest) // 2) - 1 :]
        excess = (tail[1:] - tail[0]).mean() if len(tail) > 1 else abs(tail[0])
        # Ages of 97 and 99, or purities near 100%, are close together however many samples share them.
        if code > 1.2 * rest[-1] and (len(numbers) - len(rest)) * (code - rest[-1]) > -np.log(_CHANCE) * excess:
            return [*_far_codes(rest), *values[-n_codes:]]
    return []


def _recurring_outlier(numbers: Floats) -> list[float]:
    """Any whole number that recurs ten ranges beyond a measured quantity. Doses have few levels."""
    values, counts = np.unique(numbers, return_counts=True)
    if len(values) <= _LONGEST_SCALE or values[-1] % 1 or counts[-1] < 2 or not 0 < values[-1] < _SERIAL_NUMBER:
        return []
    return [values[-1]] if values[-1] - values[-2] > 10 * (values[-2] - values[0]) else []


def _negative_codes(numbers: Floats) -> list[float]:
    """A few negative whole numbers in a column that otherwise has none, unless they continue its scale."""
    values = np.unique(numbers)
    negative, rest = values[values < 0], values[values >= 0]
    if not (0 < len(negative) <= 4 and len(rest)) or (negative % 1).any():
        return []
    if (rest % 1).any() or values[-1] - values[0] > _SERIAL_NUMBER:
        return negative.tolist()
    if len(negative) == 1:
        # One value can only be a coding such as -1/1. In -1/0/1, a rare -1 is more likely a code in a 0/1 column.
        is_coding = negative[0] == -rest[-1] and len(rest) <= 2
        return [] if is_coding and (values.tolist() != [-1, 0, 1] or np.mean(numbers < 0) >= 0.2) else negative.tolist()
    step = np.gcd.reduce(np.diff(values).astype(int))
    skips_levels = (np.diff(values[: len(negative) + 1]) > step).any()
    is_coded = skips_levels and not _is_uneven_scale(numbers / step) and _likelier_as_codes(numbers / step)
    return negative.tolist() if is_coded else []


def _is_uneven_scale(numbers: Floats) -> bool:
    """Whether a few recurring levels skip values on both sides of 0, as visits on days -7, -1, 0, 1 and 7 do."""
    values, counts = np.unique(numbers, return_counts=True)
    below, above = np.split(np.diff(values), [np.count_nonzero(values < 0)])
    if len(values) > _LONGEST_SCALE + 1 or counts.min() < 2 or above.max(initial=1) == 1:
        return False
    return bool(values[0] == -values[-1] or above.min() <= below.min() <= below.max() <= above.max())


def _likelier_as_codes(numbers: Floats) -> bool:
    """Whether whole numbers are likelier as a non-negative quantity with codes than as a normally distributed change.

    A small sample of change scores skips levels by chance, so gaps alone cannot decide. The two readings are compared
    by Akaike's criterion. In the first, each sample has one of the codes or else a value of the quantity, and a code
    of -k has the scale-free probability 1 / (k (k + 1)). Its further parameters are the codes' shares and a mean.
    """
    n, rest = len(numbers), numbers[numbers >= 0]
    codes, counts = np.unique(-numbers[numbers < 0], return_counts=True)
    which_code = n * entr(np.append(counts, len(rest)) / n).sum() + np.log(codes * (codes + 1)).sum()
    # The quantity is rounded normal, geometric like a count, or uniform like a rating.
    quantity = min(_normal_entropy(rest.var()), entr(rest.mean()) - entr(rest.mean() + 1), np.log(np.ptp(rest) + 1))
    # The change is centred on 0, or on a mean that costs log(n). Over a short range, that would also fit coded counts.
    change = n * _normal_entropy(np.mean(numbers**2))
    if np.ptp(rest) > _LONGEST_SCALE:
        change = min(change, n * _normal_entropy(numbers.var()) + np.log(n))
    return bool(which_code + len(rest) * quantity + len(codes) + 1 < change)


def _normal_entropy(variance: float | np.floating) -> float:
    """Of normal values that were rounded to whole numbers, which adds a variance of 1/12."""
    return float(np.log(2 * np.pi * np.e * (variance + 1 / 12)) / 2)


def _digit_codes(numbers: Floats) -> list[float]:
    """7, 8 or 9 beyond a short run of categories, such as 0/1 or 1 to 5."""
    codes, rest = np.unique(numbers[numbers >= 7]), numbers[numbers < 7]
    if codes.tolist() == [7, 9] and rest.max(initial=0) == 6:
        codes, rest = codes[1:], numbers[numbers < 9]
    levels, counts = np.unique(rest, return_counts=True)
    if not len(codes) or codes[-1] > 9 or len(levels) < 2 or (numbers % 1).any() or (np.diff(levels) != 1).any():
        return []
    n_coded, n_skipped = len(numbers) - len(rest), codes[0] - levels[-1] - 1
    # Times such as 0, 1 and 7 days are equally common.
    if levels[0] > 1 or (codes[-1] < 9 and n_coded >= 0.3 * len(numbers)):
        return []
    # A count, such as parity, starts at 0 and thins out, so one or two large values are to be expected.
    if levels[0] == 0 and len(levels) > 3 and 2 * counts[-1] <= counts.max() and n_coded <= max(counts[-1], 2):
        return []
    # On a real scale, each skipped level would have about as many samples as its rarer neighbour.
    return codes.tolist() if n_skipped >= 3 or n_skipped * min(n_coded, counts[-1]) > -np.log(_CHANCE) else []


def look_like_labels(numbers: Floats) -> bool:
    """Whether whole numbers seem to name pairs, people, families or sites."""
    values, counts = np.unique(numbers, return_counts=True)
    span, n_values = values[-1] - values[0] + 1, len(values)
    # Serial numbers are long and start alike, as no measured quantity does but a year.
    if values[0] > _SERIAL_NUMBER or (values[0] >= 1000 and span < 0.05 * values[0] and not 1850 < values[0] < 2100):
        return True
    if values[0] > 100 and values[0] % 100 == 1 and span == n_values:
        return True
    if not 1.5 <= counts.mean() <= min(_LARGEST_GROUP, n_values):
        return False
    # Groups of one size. Two pairs of twins who share an age would make a larger one.
    size = np.bincount(counts).argmax()
    if values[-1] <= _LONGEST_SCALE:
        return bool(n_values >= 4 and counts.min() == counts.max() <= 3)
    if n_values >= 4 and size == counts.max() and np.mean(counts == size) >= 0.7:
        return True
    # Most values recur, though they are too far apart to do so by chance, and not rounded.
    if n_values >= 6 and np.median(counts) >= 2 and np.median(np.diff(values)) > 10 and np.mean(values % 5 == 0) < 0.7:
        return True
    if n_values <= _LONGEST_SCALE + 1:
        return False
    # Numbered from 1 without a gap. A quantity with so few samples to a value would have gaps in its tails.
    if values[0] == 1 and span == n_values and counts.mean() <= 5:
        return True
    # Counts of a quantity's values vary at least as Poisson counts do; those of numbered families vary less.
    dispersion = (counts**2).sum() * span / len(numbers) - len(numbers)
    return bool(chdtr(span - 1, dispersion) < _CHANCE)
