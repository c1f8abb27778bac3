"""The strata of a random intercept once the covariates are projected out, so that their number costs little.

Restricted likelihood sees only the contrasts orthogonal to the covariates N. With M = I − NNᵀ, and K the matrix that
joins the samples of a group, those have the covariance σ²(I + ratio × MKM), whose eigenvectors all CpGs share. What is
left to fit for a CpG is the tested columns, and an indicator for each sample that it lacks.

Most eigenvalues of MKM are still 0 or a group's size. The others belong to the span of the covariates' group totals,
taken for each size of group in turn, and only that span is decomposed.
"""

import numpy as np

from cytowas.numerics import Floats, Integers
from cytowas.numerics.reml import Strata

# An eigenvalue this small is that of a group which the covariates already account for.
_ZERO = 1e-9


class AbsorbedCovariates:
    """From an orthonormal basis of the ``covariates`` (samples, terms), and groups of ``sizes`` given by ``codes``.

    ``between`` (terms, groups) has the basis's totals in each group over the root of its size.
    """

    def __init__(self, covariates: Floats, between: Floats, codes: Integers, sizes: Integers) -> None:
        self._covariates, self._between, self._codes, self._sizes = covariates, between, codes, sizes
        distinct = np.unique(sizes)
        self._members = [np.flatnonzero(sizes == size) for size in distinct]
        self._spans = [np.linalg.qr(between[:, members].T).Q for members in self._members]
        ranks = np.array([span.shape[1] for span in self._spans])
        roots = np.sqrt(np.repeat(distinct, ranks))
        reach = np.hstack([between[:, at] @ span for at, span in zip(self._members, self._spans, strict=True)]) * roots
        values, vectors = np.linalg.eigh(np.diag(roots**2) - reach.T @ reach)
        values, vectors = values[values > _ZERO], vectors[:, values > _ZERO]
        self._to_eigenvectors = roots[:, None] * vectors / np.sqrt(values)
        self._to_covariates = reach @ vectors * np.sqrt(values)
        self._eigenvalues = np.concatenate([values, distinct, [0.0]])
        dimensions = np.concatenate([np.ones(len(values)), np.array([len(at) for at in self._members]) - ranks])
        self._dimensions = np.append(dimensions, len(codes) - len(between) - dimensions.sum())

    @property
    def n_strata(self) -> int:
        return len(self._eigenvalues)

    def indicators(self, missing: Integers) -> tuple[Floats, Floats]:
        """For indicators of the ``missing`` samples (rows, count), times M: their ``between`` and their products."""
        lost, groups = self._covariates[missing], self._codes[missing]
        between = -(lost.reshape(-1, lost.shape[2]) @ self._between).reshape(*missing.shape, len(self._sizes))
        between[*np.indices(missing.shape), groups] += self._sizes[groups] ** -0.5
        return between, np.eye(missing.shape[1]) - lost @ lost.mT

    def strata(self, between: Floats, totals: Floats, df: Floats) -> tuple[Strata, Floats]:
        """The strata of each row's vectors, from their ``between`` (rows, vectors, groups) and ``totals`` of products.

        Also returns their coordinates (rows, vectors, eigenvectors) on the eigenvectors that were computed.
        """
        (n_rows, size, _), computed = between.shape, self._to_eigenvectors.shape[1]
        # In memory the strata come last, as every loop runs along them.
        products, inside = np.empty((n_rows, size, size, self.n_strata)).transpose(0, 3, 1, 2), []
        for stratum, (members, span) in enumerate(zip(self._members, self._spans, strict=True), start=computed):
            whole = between.take(members, axis=2)
            inside.append(part := (whole.reshape(-1, len(members)) @ span).reshape(n_rows, size, -1))
            products[:, stratum] = whole @ whole.mT - part @ part.mT
        coordinates = np.concatenate(inside, axis=2).reshape(n_rows * size, -1) @ self._to_eigenvectors
        coordinates = coordinates.reshape(n_rows, size, computed)
        np.multiply(coordinates[:, :, None], coordinates[:, None], out=products[:, :computed].transpose(0, 2, 3, 1))
        products[:, -1] = totals - coordinates @ coordinates.mT - products[:, computed:-1].sum(axis=1)
        return Strata(self._eigenvalues, self._dimensions[None], products, df), coordinates

    def coefficients(self, residuals: Floats, ratio: Floats, missing: Integers, indicators: Floats) -> Floats:
        """The covariates' coefficients (rows, terms) for a response that is orthogonal to them.

        ``residuals`` are the fit's on the computed eigenvectors, and ``indicators`` the missing samples' coefficients.
        """
        shrunk = residuals * ratio[:, None] / (1 + ratio[:, None] * self._eigenvalues[: residuals.shape[1]])
        return -shrunk @ self._to_covariates.T - (indicators[:, None] @ self._covariates[missing])[:, 0]
