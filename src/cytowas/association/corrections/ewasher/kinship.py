"""FaST-LMM-EWASher's model: the exposure as the response, each CpG as a predictor, and a kinship of CpGs.

The matrix holds standardised CpGs with no missing values.
"""

from typing import NamedTuple

import numpy as np

from cytowas.association.corrections.ewasher.mixed_model import decompose, fit_reml
from cytowas.matrix.blocks import BlockMatrix
from cytowas.numerics import Flags, Floats, Integers
from cytowas.numerics.least_squares import independent_columns, orthonormalise

WINDOW = 50_000
_SIZES = (1, *range(100, 1000, 100), *range(1000, 10_001, 1000))
_FOLDS, _PATIENCE = 5, 3
_GATHERED_VALUES = 2**21


class MixedTests(NamedTuple):
    """Per CpG, from generalised least squares with the null model's share of kinship."""

    slope: Floats
    """Of the exposure on the CpG."""
    variance: Floats
    t: Floats
    reverse_slope: Floats
    """Of the CpG on the exposure, which has the same t."""


def choose_kinship(matrix: BlockMatrix, exposure: Floats, covariates: Floats, folds: Integers) -> Integers:
    """The rows most associated with the exposure, as many as predict it best in held-out ``folds``.

    Each fold ranks the CpGs without its held-out samples. The search ends after three sizes with no gain.
    """
    trainings = [folds != fold for fold in np.unique(folds)]
    *rankings, overall = _rankings(matrix, exposure, covariates, [*trainings, np.ones(len(folds), bool)])
    sizes = sorted({min(size, len(overall)) for size in _SIZES})
    grams, scores = np.zeros((len(trainings), len(folds), len(folds))), []
    for previous, size in zip([0, *sizes], sizes, strict=False):
        scores.append(0.0)
        for gram, ranking, training in zip(grams, rankings, trainings, strict=True):
            added = matrix.read(np.sort(ranking[previous:size]))
            gram += added.T @ added
            scores[-1] += _held_out_likelihood(gram / size, exposure, covariates, training)
        if len(scores) - 1 - np.argmax(scores) >= _PATIENCE:
            break
    return np.sort(overall[: sizes[int(np.argmax(scores))]])


def draw_folds(exposure: Floats, rng: np.random.Generator) -> Integers:
    """Each sample's fold, balanced on the exposure."""
    return np.lexsort([rng.random(len(exposure)), exposure]).argsort() % _FOLDS


def mixed_tests(
    matrix: BlockMatrix,
    exposure: Floats,
    covariates: Floats,
    kinship_rows: Integers,
    places: Integers | None,
    share: float | None = None,
) -> MixedTests:
    """Test every row. By default the kinship's ``share`` is the REML estimate of the model without a CpG.

    ``places`` puts the CpGs on one line. Each is tested with the kinship CpGs within ``WINDOW`` of it
    taken out of the kinship, by Woodbury's identity; ``None`` takes out nothing.
    """
    members = matrix.read(kinship_rows)
    spectrum = decompose(members.T @ members / len(members))
    response, design = spectrum.rotate(exposure[None]), spectrum.rotate(covariates.T).T
    share = float(fit_reml(response, design, spectrum).share[0]) if share is None else share
    # Products of whitened rows are those under the inverse covariance, with the covariates regressed out.
    root = np.sqrt(spectrum.weights(share))
    whiten = (spectrum.vectors * root) @ np.linalg.qr(design * root.T, mode="complete")[0][:, design.shape[1] :]
    y, df = exposure @ whiten, whiten.shape[1] - 1

    first = stop = np.zeros(len(matrix.cpgs), int)
    if places is not None:
        order = np.argsort(places[kinship_rows])
        members, line = members[order], places[kinship_rows][order]
        first, stop = np.searchsorted(line, places - WINDOW), np.searchsorted(line, places + WINDOW, "right")
    members = members @ whiten * np.sqrt(share / len(members))

    def test(block: Floats, first: Integers, widths: Integers) -> MixedTests:
        x = block @ whiten
        products = np.column_stack([np.vecdot(x, x), x @ y, np.full(len(x), y @ y)])
        for width in np.unique(widths[widths > 0]):
            alike = np.flatnonzero(widths == width)
            for rows in np.array_split(alike, min(len(alike) * width * len(y) // _GATHERED_VALUES + 1, len(alike))):
                products[rows] += _without(members[first[rows, None] + np.arange(width)], x[rows], y)
        xx, xy, yy = products.T
        # A CpG that the covariates explain wholly cannot be tested.
        xx = np.where(xx > 1e-10, xx, np.nan)
        variance = np.maximum(yy - xy**2 / xx, 1e-300) / df
        return MixedTests(xy / xx, variance, xy / np.sqrt(xx * variance), xy / yy)

    return matrix.stack(test, first, stop - first)


def _without(near: Floats, x: Floats, y: Floats) -> Floats:
    """What xx, xy and yy (rows, 3) gain when each row's ``near`` (rows, width, samples) leave the kinship."""
    if near.shape[1] > near.shape[2]:
        near = np.linalg.qr(near).R
    both = np.stack([np.vecdot(near, x[:, None]), near @ y], axis=2)
    gains = both.mT @ np.linalg.solve(np.eye(near.shape[1]) - near @ near.mT, both)
    return gains.reshape(-1, 4)[:, [0, 1, 3]]


def _rankings(matrix: BlockMatrix, exposure: Floats, covariates: Floats, subsets: list[Flags]) -> Integers:
    """For each subset of samples, the rows by their partial correlation with the exposure: (subsets, rows)."""
    bases = []
    for subset in subsets:
        known = covariates * subset[:, None]
        bases.append(orthonormalise(np.column_stack([known[:, independent_columns(known)], exposure * subset]))[0])

    def strengths(block: Floats) -> Floats:
        totals, columns = np.square(block) @ np.transpose(subsets), []
        for basis, total in zip(bases, totals.T, strict=True):
            explained = np.square(block @ basis)
            columns.append(explained[:, -1] / np.maximum(total - explained[:, :-1].sum(axis=1), 1e-10))
        return np.column_stack(columns)

    return np.argsort(-matrix.stack(strengths).T, axis=1)[:, : _SIZES[-1]]


def _held_out_likelihood(kinship: Floats, exposure: Floats, covariates: Floats, training: Flags) -> float:
    """The log density of the held-out exposures, each predicted by the model of the ``training`` samples."""
    known, held = covariates[:, independent_columns(covariates[training])], ~training
    spectrum = decompose(kinship[np.ix_(training, training)])
    response, design = spectrum.rotate(exposure[None, training]), spectrum.rotate(known[training].T).T
    fit = fit_reml(response, design, spectrum, refinements=0)
    share, coefficients = fit.share[0], fit.coefficients[0]
    cross = share * spectrum.rotate(kinship[np.ix_(held, training)])
    gain = cross * spectrum.weights(share)
    errors = exposure[held] - known[held] @ coefficients - gain @ (response[0] - design @ coefficients)
    leverage = known[held] - gain @ design
    spread = share * np.diag(kinship)[held] + 1 - share - np.vecdot(gain, cross)
    variances = fit.variance[0] * (spread + np.vecdot(leverage @ fit.unscaled_covariance[0], leverage))
    return float(-(np.log(variances) + errors**2 / variances).sum() / 2)
