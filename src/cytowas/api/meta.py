"""``cytowas.meta``."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from cytowas import defaults
from cytowas.api.result import Result, current_run, verb
from cytowas.errors import InputError, listing
from cytowas.io import Source, as_path
from cytowas.io.annotation.cpg_ids import base_names
from cytowas.io.annotation.positions import build_of
from cytowas.io.annotation.sources import cached_annotation, load_annotation
from cytowas.matrix.resources import require_memory
from cytowas.numerics import Integers
from cytowas.numerics.significance import inflation
from cytowas.options import Memory, check_choice, check_count
from cytowas.summaries.columns import Named
from cytowas.summaries.meta.analysis import MetaAnalysis, meta_analyse
from cytowas.summaries.meta.pooling import RandomEffects
from cytowas.summaries.naming import SeveralSources, by_name, split_names
from cytowas.summaries.reading import PLACES, TESTS, read_statistics, results_file
from cytowas.summaries.statistics import SummaryStatistics

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from cytowas.report.page import Page

LeaveOneOut = Literal["hits", "all"]
# Measured: for each CpG of each cohort, and for each pooled CpG.
_BYTES_TO_READ, _BYTES_TO_POOL, _BYTES_LEFT_OUT, _BYTES_PER_CPG = 60, 70, 170, 250


@dataclass(frozen=True, eq=False, repr=False)
class MetaResult(Result):
    """The pooled test of every CpG, and the checks of the cohorts."""

    _analysis: MetaAnalysis
    _left_out: LeaveOneOut
    _figures: bool

    @property
    def results(self) -> pd.DataFrame:
        """Per CpG, with fixed effects: ``effect``, ``se``, ``z``, ``p``, ``fdr``, ``n``, ``studies``, ``direction``,
        ``i2`` (%), ``q_p``, ``q``. With random effects: ``tau2``, ``effect_random``, ``se_random``, ``p_random``,
        ``fdr_random`` and, for REML, ``i2_random``. Then ``chr``, ``pos`` and ``gene``, when they are known."""
        return self._analysis.table

    @property
    def hits(self) -> pd.DataFrame:
        """The rows of ``results`` with a false discovery rate under 0.05, strongest first."""
        return self._analysis.hits

    @property
    def cohorts(self) -> pd.DataFrame:
        """The checks of each cohort, in the order of ``direction``."""
        return self._analysis.checks

    @property
    def regions(self) -> pd.DataFrame | None:
        """If asked for: every candidate region, strongest first. Those with ``fdr`` under 0.05 are significant."""
        return self._analysis.regions

    @property
    def inflation(self) -> float:
        """Genomic inflation λ of the fixed-effect tests."""
        return inflation(self.results["p"].to_numpy())

    @property
    def methods(self) -> str:
        """A methods paragraph for exactly what ran."""
        return " ".join(map(str, self._analysis.methods))

    def by_cohort(self, cpgs: str | Iterable[str] | None = None) -> pd.DataFrame:
        """Each ``cohort``'s ``effect``, ``se`` and ``p`` as they were pooled, at these CpGs or else at the hits."""
        return self._analysis.by_cohort(self._positions(cpgs))

    def leave_one_out(self, cpgs: str | Iterable[str] | None = None) -> pd.DataFrame:
        """The fixed-effect ``effect``, ``se`` and ``p`` ``without`` each cohort, at these CpGs or else at the hits."""
        return self._analysis.by_cohort(self._positions(cpgs), left_out=True)

    def plot_forest(self, cpg: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """The cohorts' and the pooled effects with 95% intervals, at one CpG; by default the strongest."""
        from cytowas.report import style
        from cytowas.report.summaries.meta import plot_forest

        position = int(np.abs(self.results["z"].to_numpy()).argmax()) if cpg is None else self._positions(cpg)[0]
        return plot_forest(style.axes(ax, (5, 1.6 + 0.25 * len(self.cohorts))), self._analysis, position)

    def plot_qq(self, ax: "Axes | None" = None) -> "Axes":
        """Observed against expected p-values, with fixed and with random effects."""
        from cytowas.report import style
        from cytowas.report.summaries.meta import plot_pooled_qq

        return plot_pooled_qq(style.axes(ax), self.results)

    def plot_manhattan(self, ax: "Axes | None" = None) -> "Axes":
        """Fixed-effect p-values along the genome."""
        from cytowas.report import style
        from cytowas.report.association import manhattan

        if "pos" not in self.results:
            raise InputError("The CpGs' positions are not known. Pass annotation= to meta.")
        return manhattan.plot_manhattan(style.axes(ax, (9, 3.5)), self.results)

    def _positions(self, cpgs: str | Iterable[str] | None) -> Integers:
        if cpgs is None:
            return self._analysis.hit_positions
        names = pd.Index([cpgs] if isinstance(cpgs, str) else list(cpgs), dtype=str)
        positions = self.results.index.get_indexer(names)
        positions = np.where(positions < 0, self.results.index.get_indexer(base_names(names)), positions)
        if (positions < 0).any():
            raise InputError(f"The meta-analysis has no result for {listing(names[positions < 0])}.")
        return positions

    def _tables(self) -> dict[str, pd.DataFrame]:
        rows = np.arange(len(self.results)) if self._left_out == "all" else self._analysis.hit_positions
        return {
            # As categories, the few patterns of direction are each made ready for the file once.
            "results.csv": self.results.astype({"direction": "category"}),
            "cohorts.csv": self.cohorts,
            "leave_one_out.csv": self._analysis.by_cohort(rows, left_out=True),
            **({} if self.regions is None else {"regions.csv": self.regions}),
        }

    def _write(self, folder: Path) -> None:
        super()._write(folder)
        if self.regions is not None:
            from cytowas.association.regions.table import write_bed

            write_bed(self.regions, folder / "regions.bed")
        if self._figures:
            from cytowas.report.figures import save_figures

            save_figures(self._page(), folder / "figures")

    def _summary(self) -> dict[str, Any]:
        return {
            "cohorts": len(self.cohorts),
            "cpgs": len(self.results),
            "hits": len(self._analysis.hit_positions),
            "lambda": round(self.inflation, 4),
            "build": build_of(self.results),
        }

    def _page(self) -> "Page":
        from cytowas.report.summaries.meta import meta_page

        return meta_page(self._analysis)


@verb("meta")
def meta(
    results: SeveralSources,
    *,
    names: str | Sequence[str] | None = None,
    random: RandomEffects = defaults.RANDOM_EFFECTS,
    empirical_null: bool = False,
    regions: bool = False,
    min_studies: int = defaults.MIN_STUDIES,
    leave_one_out: LeaveOneOut = defaults.LEAVE_ONE_OUT,
    rescale: Mapping[str, float | str] | None = None,
    trust: str | Sequence[str] = (),
    columns: Named | None = None,
    annotation: Source | None = None,
    figures: bool = False,
    threads: int | None = None,
    memory: Memory = None,
) -> MetaResult:
    """Check several cohorts' results, and pool them by inverse variance with fixed and with random effects.

    Parameters
    ----------
    results
        Two or more, as a list or by name: results of ``ewas``, their folders, or tables from any program with each
        CpG's effect and its standard error (or test statistic, interval or p). The cohorts must share no people.
    names
        What to call the cohorts; by default their files' or folders' names.
    random
        How the variance between cohorts is estimated: ``"dl"`` for DerSimonian and Laird's method, or ``"reml"``.
    empirical_null
        First correct each cohort for the bias and inflation of its null CpGs, as bacon does.
    regions
        Also pool regions, by dmrff's method. Each cohort's folder needs the file of ``ewas --export neighbours``.
    min_studies
        Keep the CpGs that at least this many cohorts have.
    leave_one_out
        Which CpGs ``save`` pools again without each cohort in turn: the ``"hits"``, or ``"all"``.
    rescale
        A factor for some cohorts' effects: ``{"b": 0.01}`` for percentages, or ``{"b": -1}`` for a reversed sign.
    trust
        Cohorts to pool even if they fail a check.
    columns
        Names of columns that are not recognised, such as ``{"effect": "b1", "se": ["s1", "sigma"]}``.
    annotation
        Positions and genes: a manifest, a table or an array's name. By default a cohort's own, or a cached manifest.
    figures
        Have ``save`` write each of the report's figures as PDF and PNG, at a journal's column width.
    threads, memory
        The most that the process may use, such as 8 and ``"4G"``; by default all available.

    Raises
    ------
    InputError
        If a table cannot be read, or a cohort is on another scale, has its sign reversed, repeats another, or has
        p-values that its effects and errors do not give.
    """
    check_choice("random", random, RandomEffects)
    check_choice("leave_one_out", leave_one_out, LeaveOneOut)
    check_count("min_studies", min_studies, 1)
    sources, trusted = by_name(results, "cohort", names), split_names(trust)
    if len(sources) < 2:
        raise InputError(f"A meta-analysis needs the results of two or more cohorts, and got {len(sources)}.")
    factors = {name: _factor(name, value) for name, value in (rescale or {}).items()}
    if unknown := [name for name in (*factors, *trusted) if name not in sources]:
        raise InputError(f"No cohort is called {listing(unknown)}. Their names are {listing(sources, 20)}.")

    neighbours = [_neighbours_of(name, source) for name, source in sources.items()] if regions else []
    places = None if annotation is None else load_annotation(annotation)
    studies: dict[str, SummaryStatistics] = {}
    for name, source in sources.items():
        # Positions come from one cohort only, since another may use another genome build.
        wanted = TESTS if places is not None else TESTS + PLACES
        studies[name] = study = read_statistics(source, f"the results of {name}", wanted, columns)
        values = len(sources) * _BYTES_TO_POOL + (len(sources) - len(studies)) * _BYTES_TO_READ
        values += len(sources) * _BYTES_LEFT_OUT * (leave_one_out == "all")
        require_memory(len(study.table) * (values + _BYTES_PER_CPG), f"Pooling {len(sources)} cohorts")
        if places is None and ("gene" in study.table or {"chr", "pos"} <= {*study.table}):
            places = study.table.filter(PLACES if {"chr", "pos"} <= {*study.table} else ["gene"])
    analysis = meta_analyse(
        studies, random=random, empirical_null=empirical_null, rescale=factors, trusted=trusted, min_studies=min_studies
    )
    analysis = analysis.with_regions(neighbours) if regions else analysis
    places = cached_annotation(analysis.table.index) if places is None else places
    return MetaResult(current_run(), analysis.annotated(places), leave_one_out, figures)


def _neighbours_of(name: str, source: object) -> Source:
    """The table in a cohort's folder: ``neighbours.csv.gz``, or with the results' own name before that."""
    from cytowas.association.regions.neighbours import NEIGHBOURS

    if isinstance(source, str | os.PathLike):
        results = results_file(as_path(source))
        for path in (results.with_name(f"{results.name.split('.')[0]}_{NEIGHBOURS}"), results.with_name(NEIGHBOURS)):
            if path.is_file():
                return path
    raise InputError(
        f"Pooling regions needs the file {NEIGHBOURS} beside each cohort's saved results, and {name} has none. The "
        "cohort makes it with ewas --export neighbours."
    )


def _factor(name: str, value: float | str) -> float:
    """A number, or a fraction such as ``1/7``."""
    numerator, _, denominator = str(value).partition("/")
    try:
        factor = float(numerator) / float(denominator or 1)
    except (ValueError, ZeroDivisionError):
        factor = 0.0
    if not (factor and math.isfinite(factor)):
        raise InputError(f"--rescale gives {name} the factor {value}. Give a number other than 0, such as 0.01 or 1/7.")
    return factor
