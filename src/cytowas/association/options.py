"""The options of ``ewas`` and ``compare``, each with its type and default. Light, so that ``--help`` can import it.

A field here is a keyword of the verb and, with its line in ``cli/ewas.py``, a flag of the command.
:func:`cytowas.ewas` documents them.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING

from cytowas import defaults
from cytowas.options import Correct, Export, Method, PValues, ResourceOptions, Scale, Values

if TYPE_CHECKING:
    from cytowas.deconvolution.catalogue import PanelSource
    from cytowas.io import Source


@dataclass(frozen=True, eq=False)
class DataOptions:
    """What is read once, however many models are fitted to it."""

    betas: Source
    samples: Source | None = None
    _: KW_ONLY
    values: Values = defaults.VALUES
    annotation: Source | None = None
    min_depth: int = defaults.MIN_DEPTH


@dataclass(frozen=True, eq=False, kw_only=True)
class FitOptions:
    """What reaches the corrections and tests as it was given: each is an attribute of the ``Study``."""

    robust: bool = False
    winsorise: float = 0.0
    panel: PanelSource = defaults.PANEL
    method: Method = defaults.ESTIMATOR
    factors: int | None = None
    scale: Scale = "beta"
    p_values: PValues = "auto"
    seed: int = defaults.SEED


@dataclass(frozen=True, eq=False)
class StudyOptions(FitOptions):
    """All that makes a ``Study`` of the data."""

    model: str = ""
    _: KW_ONLY
    test: str | None = None
    baseline: Mapping[str, object] | None = None
    subset: str | None = None
    group: str | None = None
    fractions: Source | None = None
    sorted: Source | None = None
    controls: Source | Collection[str] | None = None
    settings: Mapping[str, object] | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class AnalysisOptions(StudyOptions):
    """One analysis of data that are already read."""

    correct: Correct = "auto"
    cell_specific: bool = False
    export: str | Sequence[Export] = ""


@dataclass(frozen=True, eq=False)
class EwasOptions(ResourceOptions, AnalysisOptions, DataOptions):
    """The arguments of :func:`cytowas.ewas`."""


@dataclass(frozen=True, eq=False, kw_only=True)
class CompareOptions(ResourceOptions, StudyOptions, DataOptions):
    """The arguments of :func:`cytowas.compare`."""

    correct: str | Sequence[Correct] = "none,auto,houseman,minfi,ruv,sva,refactor,reffree-ewas,reffree-cellmix,ewasher"
    against: Correct | None = None
    rounds: int = 10
    # Not offered: the check permutes independent samples, and fits them by least squares.
    group: None = field(default=None, init=False)
    robust: bool = field(default=False, init=False)
    fractions: None = field(default=None, init=False)
