"""What an interaction makes of a test: in ``~ case * sex``, the term ``case`` is its effect in the baseline sex."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import pandas as pd


class Interaction(NamedTuple):
    """Another variable that the tested one interacts with."""

    modifier: pd.Series
    """Its values in the sample sheet, for plots."""
    condition: str
    """Where the tested effect holds, as in "sex is F"; empty if the interaction is itself in the test."""


def interaction_of(
    tested: Sequence[str], terms: Mapping[tuple[str, ...], bool], variables: Mapping[str, pd.Series]
) -> Interaction | None:
    """The interaction that bears on the term with the factors ``tested``, if there is one.

    ``terms`` has each term's factors and whether the test involves that term, and ``variables`` the values behind
    each factor.
    """
    wider = {factors: involved for factors, involved in terms.items() if set(tested) < set(factors)}
    others = [factor for factor in variables if factor != tested[0] and factor in chain(tested, *wider)]
    free = {*tested, *(factor for factors, involved in wider.items() if involved for factor in factors)}
    held = [_at_baseline(factor, variables[factor]) for factor in others if factor not in free]
    return Interaction(variables[others[0]], " and ".join(held)) if others else None


def _at_baseline(factor: str, variable: pd.Series) -> str:
    if isinstance(variable.dtype, pd.CategoricalDtype):
        return f"{variable.name} is {variable.cat.categories[0]}"
    if factor.startswith(("center(", "scale(")):
        return f"{variable.name} is at its mean"
    return f"{factor} is 0"
