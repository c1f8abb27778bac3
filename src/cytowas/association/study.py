"""What a correction is given, and what it returns."""

from dataclasses import dataclass
from functools import cached_property

from cytowas.deconvolution.catalogue import PanelSource
from cytowas.deconvolution.composition import Composition
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.scales import on_scale
from cytowas.methods import Statement
from cytowas.model.design import Covariates, Design
from cytowas.options import Method, PValues, Scale


@dataclass(frozen=True, eq=False)
class Study:
    """The data, the user's model and the options of one association study."""

    matrix: BlockMatrix
    """The values as they were given, for the design's samples."""
    design: Design
    scale: Scale = "beta"
    panel: PanelSource = "auto"
    method: Method = "auto"
    factors: int | None = None
    p_values: PValues = "auto"
    seed: int = 0

    @cached_property
    def betas(self) -> BlockMatrix:
        return on_scale(self.matrix, "beta")

    @cached_property
    def outcome(self) -> BlockMatrix:
        """The values on the scale that is tested."""
        return on_scale(self.matrix, self.scale)


@dataclass(frozen=True, eq=False)
class Adjustment:
    """A correction's covariates, and its account of itself."""

    covariates: Covariates
    summary: str
    """What was adjusted for and why, in a sentence or two."""
    methods: tuple[Statement, ...] = ()
    composition: Composition | None = None
    """The cell fractions, if they were estimated, whether or not they were used."""
