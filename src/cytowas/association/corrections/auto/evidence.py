"""What each latent factor is, judged by all that is known of the samples and CpGs apart from the exposure."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from cytowas.association.corrections.auto.constants import MOST
from cytowas.association.corrections.auto.factors import Factors
from cytowas.association.study import Study
from cytowas.association.study_checks.recorded import SEX, as_columns, sexes
from cytowas.io.annotation.positions import rows_for
from cytowas.io.annotation.sources import annotation_of
from cytowas.matrix.scales import on_scale
from cytowas.numerics import Flags, Floats
from cytowas.numerics.least_squares import directions_outside, filled_residuals
from cytowas.preprocessing.marks.clusters import in_genotype_clusters

UNEXPLAINED = "unexplained"
CELLS, ODD_SAMPLE, SEX_CHROMOSOMES, GENOTYPE = "cell composition", "one sample", "sex chromosomes", "genotype"
_LEADING_CPGS = 30


class Evidence(NamedTuple):
    """The source of each factor."""

    sources: pd.Series
    shares: pd.DataFrame
    """Factors × variables: the adjusted R² of the factor's part outside the model."""
    implied_slopes: Floats
    """(tested columns, factors): the slopes that the sources' own association with the exposure gives, or else 0."""
    by_cpgs: Flags
    """The factors that their CpGs show to be unwanted."""

    def confounding(self, slopes: Floats) -> Flags:
        """The factors whose ``slopes`` on the exposure are those of an unwanted source.

        A chip that does not follow the exposure may explain a factor, but cannot explain why that factor follows it.
        """
        explained = np.linalg.norm(slopes - self.implied_slopes, axis=0) < MOST * np.linalg.norm(slopes, axis=0)
        return self.by_cpgs | explained


def gather_evidence(factors: Factors, variables: dict[str, pd.DataFrame], kinds: dict[str, Flags]) -> Evidence:
    """Give each factor the variable, sample or kind of CpG that accounts for most of it, if any does."""
    design, names = factors.design, factors.covariates.values.columns
    residuals = filled_residuals(factors.vectors.T, design.basis)
    squares, free = np.vecdot(residuals, residuals), np.maximum(1 - np.vecdot(design.basis, design.basis), 1e-8)
    to_slopes = np.linalg.pinv(filled_residuals(factors.exposure.T, design.null_basis).T)

    shares, implied = {}, {}
    for name, table in variables.items():
        columns = as_columns(table.reindex(design.samples))
        directions, weights = directions_outside(columns, design.basis)
        coordinates, df = residuals @ directions, design.residual_df
        unexplained = (1 - np.vecdot(coordinates, coordinates) / squares) * df / max(df - directions.shape[1], 1)
        shares[name] = np.maximum(1 - unexplained, 0.0) * (directions.shape[1] < df)
        implied[name] = to_slopes @ columns @ weights @ coordinates.T
    odd, each = (residuals**2 / free).argmax(axis=1), np.arange(len(names))
    implied[ODD_SAMPLE] = to_slopes[:, odd] * residuals[each, odd] / free[odd]

    on_one_sample = residuals[each, odd] ** 2 / free[odd] / squares
    candidates = pd.DataFrame({**shares, ODD_SAMPLE: on_one_sample, **_shares_of_signal(factors, kinds)}, names)
    sources = candidates.idxmax(axis=1).where(candidates.max(axis=1) > MOST, UNEXPLAINED)
    slopes = np.column_stack([implied.get(name, 0 * implied[ODD_SAMPLE])[:, at] for at, name in enumerate(sources)])
    of_sex = design.variable is not None and SEX.fullmatch(str(design.variable.name))
    by_cpgs = sources.isin([GENOTYPE] if of_sex else [GENOTYPE, SEX_CHROMOSOMES]).to_numpy()
    sources = sources.mask(sources == ODD_SAMPLE, [f"{ODD_SAMPLE} ({name})" for name in design.samples[odd]])
    return Evidence(sources, pd.DataFrame(shares, names), slopes, by_cpgs)


def kinds_of_cpg(factors: Factors, study: Study) -> dict[str, Flags]:
    """Which of the factors' CpGs follow a genotype, and which lie on the sex chromosomes if that is known."""
    cpgs, design = factors.training.cpgs, factors.design
    kinds = {GENOTYPE: np.zeros(len(cpgs), bool)}
    if factors.fit is not None:
        # A genotype's factor lies mostly at a few CpGs, so only each factor's leading ones are examined.
        leading = np.unique(np.argsort(-np.abs(factors.fit.scaled_loadings), axis=0)[:_LEADING_CPGS])
        # Clusters by sex or by a term of the model are no genotype.
        by_sex = [as_columns(each) for each in sexes(study.sheet.reindex(design.samples)).values()]
        variables = np.hstack([design.columns.to_numpy(float), *by_sex])
        kinds[GENOTYPE][leading] = in_genotype_clusters(on_scale(factors.training, "beta").read(leading), variables)
    if (annotation := annotation_of(study.matrix)) is not None and "chr" in annotation:
        on_x_or_y = rows_for(annotation, cpgs)["chr"].astype(str).str.fullmatch("(chr)?[XY]").to_numpy(bool)
        # Where most CpGs are on X, so is every factor.
        if on_x_or_y.mean() < MOST:
            kinds[SEX_CHROMOSOMES] = on_x_or_y
    return kinds


def _shares_of_signal(factors: Factors, kinds: dict[str, Flags]) -> dict[str, Floats]:
    """The share of each factor's squared loadings, beyond their noise, at each kind of CpG."""
    if factors.fit is None:
        return {}
    signal = factors.fit.scaled_loadings**2 - 1
    total = np.maximum(signal.sum(axis=0), 1e-300)
    return {name: np.minimum(flags @ signal / total, 1.0) for name, flags in kinds.items()}
