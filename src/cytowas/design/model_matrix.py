"""The design of the per-CpG model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
import pandas as pd

from cytowas.design.interactions import Interaction
from cytowas.errors import InputError, counted, listing
from cytowas.numerics import Floats
from cytowas.numerics.grouped import Groups
from cytowas.numerics.least_squares import independent_columns, orthonormalise


@dataclass(frozen=True, eq=False)
class Covariates:
    """What a correction adds to the model."""

    values: pd.DataFrame
    """Samples × covariates. A sample with a missing value is left out of the study."""
    slope_covariance: Floats | None = None
    """If the last covariates' slopes on the exposure were themselves estimated, the covariance of those slopes."""


@dataclass(frozen=True, eq=False)
class Outcome:
    """What is regressed on each CpG when methylation is the predictor. The series are indexed by sample."""

    kind: Literal["linear", "logistic", "conditional logistic", "Cox"]
    values: pd.Series
    """The number, or 1 for a case or an event and 0 otherwise. Its name says which."""
    time: pd.Series | None = None
    strata: pd.Series | None = None
    """Whole numbers."""


@dataclass(frozen=True, eq=False)
class Design:
    """A model matrix, samples × columns: the intercept first, and the ``n_tested`` tested columns last.

    In that order the basis without its last vectors spans the null model, and the last vectors are
    the exposure with the covariates regressed out.
    """

    columns: pd.DataFrame
    formula: str = ""
    coding: tuple[str, ...] = ()
    """How each variable was coded, in words."""
    n_tested: int = 1
    label: str = ""
    """What to call the test; by default the last column's name."""
    groups: pd.Series | None = None
    """Each sample's group, for a random intercept."""
    variable: pd.Series | None = None
    """The sample sheet's column behind the test, for plots."""
    outcome: Outcome | None = None
    """If methylation is the predictor, what it predicts. The last column then stands for that outcome."""
    interaction: Interaction | None = None

    @property
    def samples(self) -> pd.Index:
        return self.columns.index

    @property
    def tested(self) -> str:
        return self.label or self.columns.columns[-1]

    @property
    def tested_in_words(self) -> str:
        """What was tested, for every title and sentence: in ``~ case * sex``, "case where sex is F"."""
        condition = self.interaction and self.interaction.condition
        return f"{self.tested} where {condition}" if condition else self.tested

    @property
    def exposure(self) -> Floats:
        return self.columns.iloc[:, -1].to_numpy(float)

    @property
    def residual_df(self) -> int:
        return self.columns.shape[0] - self.columns.shape[1]

    @cached_property
    def grouping(self) -> Groups | None:
        return None if self.groups is None else Groups(pd.factorize(self.groups[self.samples])[0])

    @property
    def null_basis(self) -> Floats:
        """The basis of the model without the tested columns."""
        return np.ascontiguousarray(self.basis[:, : -self.n_tested])

    @property
    def basis(self) -> Floats:
        """Q of the matrix's QR factors: (samples, columns)."""
        return self._factors[0]

    @property
    def triangle(self) -> Floats:
        """R of the matrix's QR factors."""
        return self._factors[1]

    @cached_property
    def _factors(self) -> tuple[Floats, Floats]:
        return orthonormalise(self.columns.to_numpy(float))

    def adjusted_for(self, covariates: Covariates) -> Self:
        """The design with more covariates, refused if it cannot be fitted."""
        added = covariates.values.reindex(self.samples)
        if added.shape[1] == 0:
            return self
        added.columns = [f"{name} (estimated)" if name in self.columns else name for name in added.columns]
        known = self.columns[added.notna().all(axis=1)]
        # Leaving samples out can empty a covariate's level, or its baseline.
        others, tested = known.iloc[:, : -self.n_tested], known.iloc[:, -self.n_tested :]
        others = others.iloc[:, independent_columns(others.to_numpy(float))]
        columns = pd.concat([others, added.loc[known.index], tested], axis=1)
        return replace(self, columns=columns).checked()

    def checked(self) -> Self:
        """The design itself, after refusing too few samples and aliased columns."""
        (n_samples, n_columns), names = self.columns.shape, self.columns.columns
        if self.residual_df < 1:
            raise InputError(
                f"The model has {counted(n_columns, 'parameter')} ({listing(names, 8)}) but only "
                f"{counted(n_samples, 'sample')}; it needs more samples than parameters. Remove terms, or use "
                "options that add fewer."
            )
        values = self.columns.to_numpy(float)
        scaled = values / np.maximum(np.linalg.norm(values, axis=0), 1e-300)
        kept = independent_columns(scaled)
        if len(kept) == n_columns:
            self._check_groups()
            return self
        aliased = min(set(range(n_columns)) - set(kept))
        weights = np.linalg.lstsq(scaled[:, 1:aliased] - scaled[:, 1:aliased].mean(axis=0), scaled[:, aliased])[0]
        partners = names[1:aliased][np.abs(weights) > 1e-6]
        if partners.empty:
            raise InputError(
                f"{names[aliased]} is the same in all {n_samples:,} samples, so it has no effect to estimate."
            )
        raise InputError(
            f"{names[aliased]} is aliased with {listing(partners, 8)}: it is a combination of them, so their effects "
            "cannot be separated. Remove one from the model. Of fractions that sum to 1, leave one out."
        )

    def _check_groups(self) -> None:
        """Both variances need something to be estimated from."""
        if self.groups is None or (groups := self.grouping) is None:
            return
        name, n_groups = self.groups.name, len(groups.sizes)
        if len(self.samples) == n_groups:
            raise InputError(
                f"{name} has {counted(n_groups, 'group')} for {counted(len(self.samples), 'sample')}, which leaves no "
                "repeated measures to learn their correlation from. Name the column that related samples share."
            )
        varying = np.linalg.matrix_rank(groups.within(self.basis.T), tol=1e-7)
        if n_groups - (self.columns.shape[1] - varying) < 1:
            raise InputError(
                f"The model's terms already account for all {n_groups:,} groups of {name}. Use {name} in the model "
                "or as --group, not both."
            )
