"""What a correction is given, and what it returns."""

from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, partial
from typing import Self

import pandas as pd

from cytowas.association.options import FitOptions
from cytowas.association.protocol import Selection
from cytowas.association.published_factors.variation import Variation
from cytowas.deconvolution.composition import Composition
from cytowas.design.model_matrix import Covariates, Design
from cytowas.inference.estimates import Tests
from cytowas.inference.robust import trimmed, winsorised
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.resources import spare_memory
from cytowas.matrix.reuse import is_shared, reused
from cytowas.matrix.scales import on_scale
from cytowas.methods import Statement
from cytowas.options import Scale
from cytowas.selection.purified import Purified


@dataclass(frozen=True, eq=False)
class Study(FitOptions):
    """The data, the user's model and the options of one association study."""

    matrix: BlockMatrix
    """The values as they were given, for the design's samples."""
    design: Design
    _: KW_ONLY
    sheet: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Every column of the sample sheet, in the model or not."""
    selection: Selection = field(default_factory=Selection)
    purified: Purified | None = None
    controls: pd.Index | None = None
    """The base names of RUV's control CpGs."""
    fractions: pd.DataFrame | None = None
    """The user's own cell fractions, samples × types, in place of estimated ones."""
    fractions_first: bool = False
    """Whether the cell fractions enter the model before a correction that would not use them itself."""

    @cached_property
    def betas(self) -> BlockMatrix:
        as_tested = self.scale == "beta" and not (self.trim or self.winsorise)
        return self.outcome if as_tested else reused(on_scale, self.matrix, "beta")

    @cached_property
    def outcome(self) -> BlockMatrix:
        """The values on the scale that is tested."""
        return reused(_as_tested, self.matrix, self.scale, self.trim, self.winsorise)

    @cached_property
    def beta_outcome(self) -> BlockMatrix:
        """The outcome as beta values: trimmed or winsorised if it is, and otherwise as they were given."""
        return reused(on_scale, self.outcome, "beta") if self.winsorise or self.trim else self.betas

    def of_tested_cpgs(self) -> Self:
        """The study without the CpGs that its filters leave out."""
        if (rows := self.selection.rows) is None:
            return self
        matrix = reused(BlockMatrix.select_rows, self.matrix, rows)
        return replace(self, matrix=matrix, selection=replace(self.selection, rows=None))

    @cached_property
    def variation(self) -> Variation:
        """The passes over the outcome that corrections of this study share."""
        return Variation(self.outcome, self.design, self.seed)

    @cached_property
    def beta_variation(self) -> Variation:
        """The same, for corrections that are defined on beta values."""
        return self.variation if self.scale == "beta" else Variation(self.beta_outcome, self.design, self.seed)


@dataclass(frozen=True, eq=False)
class Strict:
    """The adjustment for every latent factor, also those that ``p`` leaves out."""

    factors: Covariates
    """Those factors, after any batch that is also left out of ``p``."""
    null_variance: float
    """Of the z-scores that then remain at CpGs with no clear effect, which ``p_strict`` is also corrected for."""
    table: pd.DataFrame
    """Per factor: its ``source``, its ``role``, its ``strength``, and how much of it each variable explains."""

    def in_place_of_factors(self, covariates: Covariates) -> Covariates:
        """A correction's covariates, whose last are its adjusted factors, with every factor instead."""
        others = covariates.values.iloc[:, : covariates.values.shape[1] - (self.table["role"] == "adjusted").sum()]
        values = others.rename(columns={name: f"{name} fraction" for name in self.factors.values}).join(
            self.factors.values
        )
        return Covariates(values, self.factors.slope_covariance)


@dataclass(frozen=True, eq=False)
class Adjustment:
    """A correction's covariates, and its account of itself."""

    covariates: Covariates
    summary: str
    """What was adjusted for and why, in a sentence or two."""
    methods: tuple[Statement, ...] = ()
    composition: Composition | None = None
    """The cell fractions, if they were estimated, whether or not they were used."""
    tests: Tests | None = None
    """The correction's own tests of every CpG, which replace those of the linear model."""
    factors: int | None = None
    """The value of ``--factors`` that repeats a published correction's choice."""
    controls: pd.Index | None = None
    """The control CpGs that it used."""
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    """What else it estimated, by name."""
    strict: Strict | None = None


def _as_tested(matrix: BlockMatrix, scale: Scale, trim: float | None, winsorise: float) -> BlockMatrix:
    values = on_scale(matrix, scale)
    values = values.transform(partial(trimmed, ranges=trim)) if trim else values
    values = values.transform(partial(winsorised, share=winsorise)) if winsorise else values
    return values.held(spare_memory() / 2) if is_shared(matrix) else values
