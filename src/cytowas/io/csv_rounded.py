"""Delimited text with numbers rounded to eight significant digits, for when there are hundreds of tables to write.

That is a digit more than single-precision methylation values have. Beside ``csv_lines``, the text is under two thirds
as long, takes half the time, and is made without the interpreter's lock. The libraries that round are slower still.
"""

import math

import numpy as np
import pandas as pd

from cytowas.io.csv_lines import cells_of, letters_of
from cytowas.numerics import Floats, Integers
from cytowas.numerics.cholesky import kernel

_DIGITS = 8
_WIDEST = len("-1.2345678e-308,")
# Counts and positions below this are written in full.
_LARGEST_WHOLE = 1e13
_LOWEST = -330
_POWERS = np.array([float(f"1e{power}") for power in range(_LOWEST, 1 - _LOWEST)])
_ZERO, _POINT, _MINUS, _E, _NEWLINE = b"0.-e\n"
_ONE, _TEN = np.uint64(1), np.uint64(10)
_INFINITY = tuple(b"inf")


def rounded_lines(frame: pd.DataFrame, delimiter: str) -> memoryview:
    """The frame's rows, without its index."""
    is_number = np.array([isinstance(kind, np.dtype) and kind.kind in "fiu" for kind in frame.dtypes])
    numbers = np.ascontiguousarray(frame.iloc[:, is_number].to_numpy(float))
    text, starts = [b""], np.zeros((int((~is_number).sum()), len(frame) + 1), np.int64)
    for bounds, (_, column) in zip(starts, frame.iloc[:, ~is_number].items(), strict=True):
        offsets, letters = letters_of(cells_of(column).fill_null(""))
        bounds[:] = offsets + sum(map(len, text))
        text.append(letters)
    joined = np.frombuffer(b"".join(text), np.uint8)
    lines = np.empty(len(joined) + _WIDEST * frame.size, np.uint8)
    return lines[: _write_lines(is_number, numbers, joined, starts, ord(delimiter), lines)].data


@kernel
def _write_lines(
    is_number: np.ndarray, numbers: Floats, text: np.ndarray, starts: Integers, delimiter: int, out: np.ndarray
) -> int:
    """Numbers are as from C's ``%.8g``, and NaN is blank."""
    at = 0
    for row in range(len(numbers)):
        n_numbers = 0
        for column in range(len(is_number)):
            value = numbers[row, n_numbers] if is_number[column] else math.nan
            n_numbers += is_number[column]
            if not is_number[column]:
                for letter in range(starts[column - n_numbers, row], starts[column - n_numbers, row + 1]):
                    out[at] = text[letter]
                    at += 1
            out[at] = _MINUS
            at += value < 0
            if math.isinf(value):
                out[at], out[at + 1], out[at + 2] = _INFINITY
                at += 3
            elif not math.isnan(value):
                digits, count, decimals, exponent = _in_decimal(abs(value))
                at += count + (decimals > 0)
                # Unsigned numbers spare the checks for negative remainders and indices.
                rest, place = np.uint64(digits), np.uint64(at)
                out[at - 1 - decimals] = _POINT
                for written in range(count):
                    place, tenth = place - _ONE - np.uint64(written == decimals > 0), rest // _TEN
                    out[place], rest = np.uint8(_ZERO) + rest - tenth * _TEN, tenth
                if exponent:
                    out[at], out[at + 1] = _E, _MINUS
                    at += 1 + (exponent < 0)
                    for unit in (100, 10, 1):
                        out[at] = _ZERO + abs(exponent) // unit % 10
                        at += abs(exponent) >= 100 or unit < 100
            out[at] = delimiter
            at += 1
        out[at - 1] = _NEWLINE
    return at


@kernel
def _in_decimal(size: float) -> tuple[int, int, int, int]:
    """A number's digits as a whole number, how many to write, how many of those are decimals, and any exponent."""
    # The binary exponent times log10(2), which is 78913 / 2**18, is the decimal exponent or the one below it.
    exponent = ((np.float64(size).view(np.int64) >> 52) - 1023) * 78913 >> 18
    exponent += size >= _POWERS[exponent + 1 - _LOWEST]
    # Subnormal numbers all have the lowest binary exponent.
    while 0 < size < _POWERS[exponent - _LOWEST]:
        exponent -= 1
    if size < _LARGEST_WHOLE and size == int(size):
        return int(size), int(exponent) + 1 if size else 1, 0, 0
    # In two steps, because the whole factor overflows for the smallest numbers.
    shift = _DIGITS - 1 - exponent
    digits = int(size * _POWERS[shift // 2 - _LOWEST] * _POWERS[shift - shift // 2 - _LOWEST] + 0.5)
    if digits >= 10**_DIGITS:
        digits, exponent = digits // 10, exponent + 1
    leading = exponent if -4 <= exponent < _DIGITS else 0
    decimals = _DIGITS - 1 - leading
    while decimals and digits % 10 == 0:
        digits, decimals = digits // 10, decimals - 1
    return digits, decimals + max(leading, 0) + 1, decimals, exponent - leading
