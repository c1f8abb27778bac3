"""Runs a meta-analysis: the checks, any correction, and the pooling."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from cytowas import journal
from cytowas.defaults import HIT_FDR
from cytowas.errors import InputError, counted, listing
from cytowas.io import Source
from cytowas.io.annotation.positions import annotate
from cytowas.matrix.executor import map_in_order
from cytowas.methods import Citation, Statement
from cytowas.numerics import Floats, Integers
from cytowas.numerics.significance import benjamini_hochberg
from cytowas.summaries.meta.checks import check_cohorts, describe_nulls
from cytowas.summaries.meta.cohorts import Cohorts, line_up
from cytowas.summaries.meta.pooling import Estimate, RandomEffects, between_variance, heterogeneity, leave_one_out, pool
from cytowas.summaries.statistics import SummaryStatistics

_BACON = Citation(
    "van Iterson et al. 2017",
    "van Iterson M, van Zwet EW, Heijmans BT. Controlling bias and inflation in epigenome- and transcriptome-wide "
    "association studies using the empirical null distribution. Genome Biology 2017.",
)
RANDOM_NAMES = {"reml": "restricted maximum likelihood", "dl": "DerSimonian and Laird's method"}
# Values in a piece, so that the REML iteration's arrays stay in the processor's cache.
_PIECE = 2**15


@dataclass(frozen=True, eq=False)
class MetaAnalysis:
    """The pooled results, and the cohorts' as they were pooled."""

    table: pd.DataFrame
    cohorts: Cohorts
    checks: pd.DataFrame
    random: RandomEffects
    corrected: bool
    """Whether each cohort was corrected by its empirical null."""
    regions: pd.DataFrame | None = None
    region_methods: tuple[Statement, ...] = ()

    @cached_property
    def hit_positions(self) -> Integers:
        """The rows with a fixed-effect false discovery rate under 0.05, strongest first."""
        rows = np.flatnonzero(self.table["fdr"].to_numpy() < HIT_FDR)
        return rows[np.argsort(-np.abs(self.table["z"].to_numpy()[rows]), kind="stable")]

    @property
    def hits(self) -> pd.DataFrame:
        return self.table.iloc[self.hit_positions]

    def annotated(self, annotation: pd.DataFrame | None) -> "MetaAnalysis":
        """With the CpGs' positions and genes."""
        return replace(self, table=annotate(self.table, annotation))

    def with_regions(self, neighbours: Sequence[Source]) -> "MetaAnalysis":
        """Pool regions too, from each cohort's table of neighbours, rescaled and corrected as its CpGs were."""
        from cytowas.summaries.regions import POOLED_REGIONS, pool_regions, read_neighbours

        tables = []
        for table, (_, cohort) in zip(map(read_neighbours, neighbours), self.checks.iterrows(), strict=True):
            estimate = Estimate(table["effect"].to_numpy(), table["se"].to_numpy()).transformed(cohort["rescaled"])
            if self.corrected:
                estimate = estimate.transformed(1.0, cohort["null_bias"], cohort["null_lambda"])
            tables.append(table.assign(**estimate._asdict()))
        return replace(self, regions=pool_regions(tables), region_methods=(POOLED_REGIONS,))

    def by_cohort(self, positions: Integers, left_out: bool = False) -> pd.DataFrame:
        """For some CpGs, a row for each cohort that has them: its estimate, or the fixed-effect one without it."""
        own = self.cohorts.estimates.of(cpgs=positions)
        estimates = leave_one_out(own) if left_out else own
        cpg, cohort = np.nonzero(~np.isnan(own.se).T)
        columns = {
            "without" if left_out else "cohort": pd.Index(self.cohorts.names)[cohort],
            **{name: getattr(estimates, name)[cohort, cpg] for name in ("effect", "se", "p")},
        }
        return pd.DataFrame(columns, self.cohorts.cpgs[positions[cpg]])

    @property
    def methods(self) -> list[Statement]:
        """What was done, for a methods paragraph."""
        correction = Statement(
            "Each cohort's effects and standard errors were first corrected for the bias and inflation of its "
            "empirical null distribution, a normal mixture fitted by maximum likelihood",
            (_BACON,),
        )
        return [
            Statement(
                f"Results for {counted(len(self.table), 'CpG')} from {len(self.checks)} cohorts were pooled with fixed "
                "effects and inverse-variance weights, each CpG over the cohorts that had it"
            ),
            *[correction] * self.corrected,
            Statement("Heterogeneity was measured by Cochran's Q and I²"),
            Statement(f"Random-effects estimates took the variance between cohorts from {RANDOM_NAMES[self.random]}"),
            Statement("P-values were from the normal distribution, and adjusted by the Benjamini–Hochberg procedure"),
            *self.region_methods,
        ]


def meta_analyse(
    studies: Mapping[str, SummaryStatistics],
    *,
    random: RandomEffects,
    empirical_null: bool,
    rescale: Mapping[str, float],
    trusted: Collection[str],
    min_studies: int,
) -> MetaAnalysis:
    """Check and pool the cohorts' results."""
    _compare_sources(studies)
    cohorts, factors = line_up(studies), np.array([rescale.get(name, 1.0) for name in studies])
    if rescale:
        cohorts = replace(cohorts, estimates=cohorts.estimates.transformed(factors[:, None]))
        journal.note(f"Multiplied the effects of {listing([f'{k} by {v:g}' for k, v in rescale.items()], 99)}.")
    checks = check_cohorts(cohorts, trusted).join(describe_nulls(cohorts, empirical_null)).assign(rescaled=factors)
    if empirical_null:
        fitted = checks["null_bias"].notna()
        if unfit := [name for name, study in studies.items() if study.tested is None or not fitted[name]]:
            raise InputError(
                f"--empirical-null needs whole results for at least 200 CpGs from each cohort; {listing(unfit)} sent "
                "fewer, or only the strongest."
            )
        bias, variance = (checks[[name]].to_numpy() for name in ("null_bias", "null_lambda"))
        cohorts = replace(cohorts, estimates=cohorts.estimates.transformed(1.0, bias, variance))
    cohorts = _with_enough(cohorts, min_studies)
    return MetaAnalysis(_pooled(cohorts, random), cohorts, checks, random, empirical_null)


def _compare_sources(studies: Mapping[str, SummaryStatistics]) -> None:
    terms = {study.term: name for name, study in studies.items() if study.term}
    if len(terms) > 1:
        tested = listing([f"{term} in {name}" for term, name in terms.items()])
        journal.warn(f"The cohorts' terms have different names: {tested}. Check that they mean the same.")
    if extracts := [name for name, study in studies.items() if study.tested is None]:
        journal.warn(
            f"Only the strongest results of {listing(extracts)} were given. Effects selected for their p-values are "
            "too large, so the pooled p-values and false discovery rates are too small."
        )


def _with_enough(cohorts: Cohorts, min_studies: int) -> Cohorts:
    kept = (~np.isnan(cohorts.estimates.se)).sum(axis=0) >= min_studies
    journal.count("cpgs_in_too_few_studies", (~kept).sum())
    if not kept.any():
        raise InputError(f"No CpG has results from {min_studies} cohorts. Pass --min-studies 1 to keep them all.")
    if kept.all():
        return cohorts
    estimates = cohorts.estimates.of(cpgs=kept)
    return Cohorts(cohorts.names, cohorts.cpgs[kept], estimates, cohorts.p[:, kept], cohorts.n[:, kept])


def _pooled(cohorts: Cohorts, random: RandomEffects) -> pd.DataFrame:
    width = _PIECE // len(cohorts.names) + 1

    def piece(start: int) -> dict[str, Floats]:
        estimates = cohorts.estimates.of(cpgs=slice(start, start + width))
        fixed, spread = pool(estimates), heterogeneity(estimates)
        mixed = pool(estimates, tau2 := between_variance(estimates, spread, random))
        return {
            **{"effect": fixed.effect, "se": fixed.se, "z": fixed.z, "p": fixed.p},
            **{"i2": spread.i2(spread.tau2), "q_p": spread.p, "q": spread.q, "tau2": tau2 + 0 * spread.df},
            **{"effect_random": mixed.effect, "se_random": mixed.se, "p_random": mixed.p},
            # By DerSimonian and Laird's method it would repeat i2.
            **({"i2_random": spread.i2(tau2)} if random == "reml" else {}),
        }

    columns: dict[str, Floats] = defaultdict(lambda: np.empty(len(cohorts.cpgs)))
    starts = range(0, len(cohorts.cpgs), width)
    for start, part in zip(starts, map_in_order(piece, starts, "Pooling"), strict=True):
        for name, values in part.items():
            columns[name][start : start + width] = values
    table = pd.DataFrame(columns, cohorts.cpgs, copy=False)
    present = ~np.isnan(cohorts.estimates.se)
    table.insert(4, "fdr", benjamini_hochberg(table["p"].to_numpy()))
    # A total that lacked one cohort's n would mislead, so it is left unknown.
    table.insert(5, "n", pd.array(np.where(present, cohorts.n, 0).sum(axis=0).round(), "Int64"))
    table.insert(6, "studies", present.sum(axis=0))
    table.insert(7, "direction", _directions(cohorts.estimates))
    table.insert(table.columns.get_loc("p_random") + 1, "fdr_random", benjamini_hochberg(table["p_random"].to_numpy()))
    return table


def _directions(estimates: Estimate) -> pd.api.extensions.ExtensionArray:
    """A character for each cohort, as in METAL: the sign of its effect, or ? if it has none."""
    codes = np.nan_to_num(np.sign(estimates.effect.T) + 1, nan=3).astype(np.uint8, order="C")
    text = np.frombuffer(b"-0+?", np.uint8)[codes].view(f"S{codes.shape[1]}").ravel()
    return pa.array(text).cast(pa.string()).to_pandas().array
