"""How a correction declares the options and settings that it takes, and the memory that it needs."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Literal, NamedTuple, TypeVar

from cytowas.errors import InputError

if TYPE_CHECKING:
    from cytowas.association.study import Study

T = TypeVar("T")
Option = Literal["factors", "panel", "method", "fractions", "sorted", "controls", "group", "robust", "cell_specific"]
"""The options that only some corrections take. Every correction takes the others."""
FRACTION_OPTIONS: tuple[Option, ...] = ("panel", "method", "fractions")
LINEAR_MODEL_OPTIONS: tuple[Option, ...] = ("group", "robust", "cell_specific")


class Size(NamedTuple):
    """What a correction's memory depends on."""

    cpgs: int
    samples: int
    columns: int
    """Of the model matrix."""
    threads: int


@dataclass(frozen=True)
class Setting(Generic[T]):
    """An option of one or a few corrections, given as ``--set NAME=VALUE``."""

    name: str
    convert: Callable[[str], T]
    pattern: str
    wanted: str
    """The values that match ``pattern``, in words."""
    unless: Option | None = None
    """An option that leaves this setting nothing to do."""

    def parse(self, value: object) -> T:
        if not re.fullmatch(self.pattern, text := str(value).strip()):
            raise InputError(f"The setting {self.name} is {text!r}; give {self.wanted}.")
        return self.convert(text)

    def of(self, study: "Study") -> T | None:
        """The user's value, if there is one."""
        return None if (value := study.setting_values.get(self.name)) is None else self.parse(value)


ITERATIONS = Setting("iterations", int, r"[1-9]\d*", "a whole number of at least 1")
BOOTSTRAPS = Setting("bootstraps", int, r"[2-9]|[1-9]\d+", "a whole number of at least 2")
MARKERS = Setting("markers", int, r"[2-9]\d|[1-9]\d\d+", "a whole number of at least 20")


@dataclass(frozen=True, kw_only=True)
class Correction:
    """The ``DECLARATION`` of a correction's module. An option or setting that it does not list is refused."""

    options: tuple[Option, ...] = ()
    settings: tuple[Setting[Any], ...] = ()
    beside_fractions: bool = False
    """Whether ``ewas`` may first add cell fractions to the model, when given one of the ``FRACTION_OPTIONS``."""
    joint_tests: bool = False
    """Whether it allows for a test of several coefficients."""
    depends_on_exposure: bool = True
    """If not, its covariates serve for any exposure in the same samples."""
    memory: Callable[[Size], float] = lambda _: 0
    """The bytes that it holds beyond the blocks and the results."""
