"""The plots of an association study's result."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from cytowas.api.result import Result
from cytowas.association.analysis import Analysis
from cytowas.association.regions import Regions
from cytowas.association.study import Study
from cytowas.errors import InputError
from cytowas.io.annotation.sources import annotation_of
from cytowas.matrix.blocks import BlockMatrix
from cytowas.numerics import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from cytowas.report.page import Page


_IN_THE_REPORT = 6


def strongest_values(study: Study, analysis: Analysis) -> dict[int, Floats]:
    """The beta values that the report shows, by row. They are read now, so that it outlives the matrix's files."""
    rows = analysis.adjusted.table["p"].reset_index(drop=True).dropna().nsmallest(_IN_THE_REPORT).index
    betas = study.of_tested_cpgs().betas.select_samples(analysis.adjusted.design.samples)
    return {row: betas.read(np.array([row]))[0] for row in rows}


@dataclass(frozen=True, eq=False, repr=False)
class EwasPlots(Result):
    """Each method draws on ``ax``, or on new axes, and returns them."""

    _study: Study
    _analysis: Analysis
    _regions: Regions | None
    _strongest: dict[int, Floats]

    def plot_qq(self, ax: "Axes | None" = None) -> "Axes":
        """Observed against expected p-values, with and without the correction."""
        from cytowas.report import style
        from cytowas.report.association import plots

        return self._titled(plots.plot_qq(style.axes(ax), plots.labelled(self._analysis)))

    def plot_volcano(self, ax: "Axes | None" = None) -> "Axes":
        """Effects against p-values."""
        from cytowas.report import style
        from cytowas.report.association import plots

        return self._titled(plots.plot_volcano(style.axes(ax), self._analysis.adjusted))

    def plot_manhattan(self, ax: "Axes | None" = None) -> "Axes":
        """P-values along the genome, with the strongest hits named."""
        from cytowas.report import style
        from cytowas.report.association import manhattan

        self._require_positions()
        return self._titled(manhattan.plot_manhattan(style.axes(ax, (9, 3.8)), self._analysis.adjusted.table))

    def plot_cpg(self, cpg: str | None = None, ax: "Axes | None" = None, *, adjusted: bool = False) -> "Axes":
        """One CpG's beta values against the exposure; by default those of the smallest p-value.

        ``adjusted`` takes out what the covariates and the correction explain.
        """
        from cytowas.report import style
        from cytowas.report.association import values

        tests = self._analysis.adjusted
        row = values.row_of(tests.table, cpg)
        betas = values.read_values(self._betas, tests.design, np.array([row]), adjusted)[0]
        return values.plot_cpg(style.axes(ax, (4, 3.6)), betas, tests, row, adjusted)

    def plot_region(self, region: int | str = 0, ax: "Axes | None" = None, *, adjusted: bool = False) -> "Axes":
        """Each CpG's effect and the groups' beta values along a region, with its genes and islands.

        ``region`` is a row number of ``regions``, a span such as ``"chr6:31650735-31651362"``, a CpG or a gene.
        ``adjusted`` is as for :meth:`plot_cpg`.
        """
        from cytowas.report import style
        from cytowas.report.association import regions

        self._require_positions()
        tests, annotation = self._analysis.adjusted, annotation_of(self._study.matrix)
        span = regions.span_of(region, tests.table, self._regions and self._regions.table)
        return regions.plot_region(style.axes(ax, (8.4, 4.6)), self._betas, tests, span, annotation, adjusted)

    @property
    def _betas(self) -> BlockMatrix:
        """One row for each of the results'."""
        return self._study.of_tested_cpgs().betas

    def _with_loci(self, page: "Page") -> "Page":
        """The report, with the strongest CpGs' values and any regions after its first section."""
        from cytowas.report.association import regions, values

        betas, tests, (first, *others) = self._betas, self._analysis.adjusted, page.sections
        sections = [replace(first, parts=[*first.parts, *values.top_cpgs(self._strongest, tests)])]
        if self._regions:
            sections.append(regions.regions_section(self._regions, betas, tests, annotation_of(self._study.matrix)))
        return replace(page, sections=[*sections, *others])

    def _titled(self, ax: "Axes") -> "Axes":
        from cytowas.report import style
        from cytowas.report.association import plots

        return style.titled(ax, plots.headline(self._analysis.adjusted.design))

    def _require_positions(self) -> None:
        if "pos" not in self._analysis.adjusted.table:
            raise InputError("The CpGs' positions are not known. Pass annotation= to ewas.")
