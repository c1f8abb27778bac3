"""The options of ``ewas`` and ``compare``, each with its type and default. Light, so that ``--help`` can import it.

A field here is a keyword of the verb and, with its line in ``cli/ewas.py``, a flag of the command.
:func:`cytowas.ewas` documents them.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, TypeAlias

from cytowas import defaults
from cytowas.association.corrections import Name
from cytowas.errors import InputError
from cytowas.options import (
    Export,
    Method,
    Missing,
    PValues,
    RegionMethod,
    ResourceOptions,
    Scale,
    Values,
    check_choice,
    check_choices,
    check_count,
)

if TYPE_CHECKING:
    from cytowas.deconvolution.catalogue import PanelSource
    from cytowas.io import Source

Subset: TypeAlias = str | Collection[bool] | Collection[str]
"""A condition on the sheet's columns, a boolean mask, or sample IDs."""
_MOST_WINSORISED = 0.25
# Closer fences would cut into a normal distribution: this one already removes 4% of it.
_LEAST_TRIM = 1.0


@dataclass(frozen=True, eq=False)
class DataOptions:
    """What is read once, however many models are fitted to it."""

    betas: "Source"
    samples: "Source | None" = None
    _: KW_ONLY
    missing: Missing = None
    values: Values = defaults.VALUES
    annotation: "Source | None" = None
    min_depth: int = defaults.MIN_DEPTH


@dataclass(frozen=True, eq=False, kw_only=True)
class FitOptions:
    """What reaches the corrections and tests as it was given: each is an attribute of the ``Study``."""

    robust: bool = False
    winsorise: float = 0.0
    trim: float | None = None
    panel: "PanelSource" = defaults.PANEL
    method: Method = defaults.ESTIMATOR
    factors: int | None = None
    scale: Scale = "beta"
    p_values: PValues = "auto"
    settings: Mapping[str, object] | None = None
    seed: int = defaults.SEED

    def __post_init__(self) -> None:
        check_choice("method", self.method, Method)
        check_choice("scale", self.scale, Scale)
        check_choice("p_values", self.p_values, PValues)
        check_count("factors", self.factors, 0)
        if not 0 <= self.winsorise <= _MOST_WINSORISED:
            raise InputError(
                f"winsorise is {self.winsorise}; give the share to clip on each side, from 0 to {_MOST_WINSORISED}."
            )
        if self.trim is not None and not (self.trim >= _LEAST_TRIM and self.trim is not True):
            raise InputError(
                f"trim is {self.trim}; give the interquartile ranges to keep beyond each quartile, at least "
                f"{_LEAST_TRIM:g} and usually 3. To clip a share of the values, use --winsorise."
            )

    @property
    def setting_values(self) -> dict[str, object]:
        """The settings under their declared names: ``min_sd`` is ``min-sd``."""
        return {str(name).replace("_", "-"): value for name, value in (self.settings or {}).items()}


@dataclass(frozen=True, eq=False)
class StudyOptions(FitOptions):
    """All that makes a ``Study`` of the data."""

    model: str = ""
    _: KW_ONLY
    test: str | Sequence[str] | None = None
    baseline: Mapping[str, object] | None = None
    subset: Subset | None = None
    group: str | None = None
    fractions: "Source | None" = None
    sorted: "Source | None" = None
    controls: "Source | Collection[str] | None" = None


@dataclass(frozen=True, eq=False, kw_only=True)
class AnalysisOptions(StudyOptions):
    """One analysis of data that are already read."""

    correct: Name = "auto"
    cell_specific: bool = False
    regions: bool = False
    region_method: RegionMethod | None = None
    figures: bool = False
    cpgs: "Source | Collection[str] | None" = None
    exclude: "Source | Collection[str] | None" = None
    autosomes: bool = False
    drop_flagged: bool = False
    export: str | Sequence[Export] = ""
    min_group: int = 5

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("correct", self.correct, Name)
        check_choices("export", self.export, Export)
        check_count("min_group", self.min_group, 1)
        if isinstance(self.regions, str):
            raise InputError(f"regions is {self.regions!r}; give true or false, and a method as --region-method.")
        check_choice("region_method", self.region_method or "scan", RegionMethod)

    @property
    def regions_by(self) -> RegionMethod | None:
        """Naming a method asks for regions."""
        return self.region_method or ("scan" if self.regions else None)

    @property
    def exports(self) -> tuple[Export, ...]:
        return check_choices("export", self.export, Export)


@dataclass(frozen=True, eq=False)
class EwasOptions(ResourceOptions, AnalysisOptions, DataOptions):
    """The arguments of :func:`cytowas.ewas`."""


@dataclass(frozen=True, eq=False, kw_only=True)
class CompareOptions(ResourceOptions, StudyOptions, DataOptions):
    """The arguments of :func:`cytowas.compare`."""

    correct: str | Sequence[Name] = "none,auto,houseman,minfi,ruv,sva,refactor,reffree-ewas,reffree-cellmix,ewasher"
    against: Name | None = None
    rounds: int = 10
    # Not offered: the check permutes independent samples, and fits them by least squares.
    group: None = field(default=None, init=False)
    robust: bool = field(default=False, init=False)
    fractions: None = field(default=None, init=False)
