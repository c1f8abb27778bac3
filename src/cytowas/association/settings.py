"""The options that only some corrections have: ``--set NAME=VALUE``."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self, get_args

from cytowas.association.variation import Rule
from cytowas.errors import InputError, listing
from cytowas.options import Correct

WITHOUT_FACTORS: tuple[Correct, ...] = ("none", "reference", "houseman", "minfi")
"""The corrections that learn nothing from the exposure, and have no number of factors."""
WITH_SORTED: tuple[Correct, ...] = ("houseman", "minfi", "ruv")
"""The corrections that can select their own markers from purified samples."""
FOR_ANY_DESIGN: tuple[Correct, ...] = ("auto", "none", "reference", "latent", "houseman", "minfi")
"""The corrections that allow for groups and joint tests. The published factor methods know neither."""
WITH_OWN_TESTS: tuple[Correct, ...] = ("reffree-ewas", "ewasher")
"""The corrections that do not use the linear model's test."""

Residualise = Literal["covariates", "none", "model"]


@dataclass(frozen=True)
class Settings:
    """``None`` leaves the choice to each correction."""

    count: Rule | None = None
    """The rule for the number of factors."""
    iterations: int | None = None
    """Exactly this many rounds of an iterative method."""
    bootstraps: int | None = None
    markers: int = 500
    """The CpGs that RUV takes from the reference, and that ReFACTor keeps."""
    ruv: int = 2
    min_sd: str = "0.02"
    """ReFACTor's filter: an SD of beta values, or a percentile such as ``5%``."""
    residualise: Residualise = "covariates"
    """What ReFACTor regresses out first."""

    @classmethod
    def parse(cls, given: Mapping[str, object], corrections: Collection[Correct]) -> Self:
        """Check the user's settings, and refuse one that none of the ``corrections`` reads."""
        parsed: dict[str, Any] = {}
        for name, value in given.items():
            key, text = str(name).replace("_", "-"), str(value).strip()
            if key not in _KINDS:
                raise InputError(f"There is no setting named {name}; choose from {', '.join(_KINDS)}.")
            kind = _KINDS[key]
            if not re.fullmatch(kind.pattern, text):
                raise InputError(f"The setting {key} is {text!r}; give {kind.wanted}.")
            check_used(f"The setting {key}", kind.users, corrections)
            parsed[key.replace("-", "_")] = kind.convert(text)
        return cls(**parsed)


def check_used(option: str, users: Collection[Correct], corrections: Collection[Correct]) -> None:
    """Refuse an option that would change nothing."""
    if not set(users) & set(corrections):
        raise InputError(f"{option} applies to {listing(users, 20)}, not to {listing(corrections, 20)}.")


class _Kind(NamedTuple):
    convert: type
    pattern: str
    wanted: str
    users: tuple[Correct, ...]


def _choice(choices: Any, *users: Correct) -> _Kind:
    return _Kind(str, "|".join(get_args(choices)), f"one of {', '.join(get_args(choices))}", users)


_KINDS = {
    "count": _choice(Rule, "ruv", "sva", "sva-two-step", "smartsva", "refactor", "reffree-ewas"),
    "iterations": _Kind(int, r"[1-9]\d*", "a whole number of at least 1", ("sva", "smartsva", "reffree-cellmix")),
    "bootstraps": _Kind(int, r"[2-9]|[1-9]\d+", "a whole number of at least 2", ("reffree-ewas", "reffree-cellmix")),
    "markers": _Kind(int, r"[2-9]\d|[1-9]\d\d+", "a whole number of at least 20", ("ruv", "refactor")),
    "ruv": _Kind(int, "[24]", "2 or 4", ("ruv",)),
    "min-sd": _Kind(str, r"0|0?\.\d+|\d\d?(\.\d+)?%", "an SD such as 0.02, or a percentile such as 5%", ("refactor",)),
    "residualise": _choice(Residualise, "refactor"),
}
