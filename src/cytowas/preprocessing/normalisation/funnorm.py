"""Functional normalisation (Fortin et al. 2014), as minfi's ``preprocessFunnorm``.

After noob, each sample's signals are summarised by quantiles. What the control probes' principal components explain of
those quantiles is removed, and the signals are mapped by rank onto what remains. The components are orthonormal, so
the regression is a sum over samples: no more than one sample's quantiles are ever held.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from cytowas.errors import InputError, counted
from cytowas.numerics import Floats, Integers
from cytowas.numerics.quantile import onto_target
from cytowas.preprocessing.layout import Layout
from cytowas.preprocessing.normalisation.background import noob_table
from cytowas.preprocessing.quality.control_components import principal_components, scaled_summaries
from cytowas.preprocessing.signals import LEVELS, Intensities
from cytowas.preprocessing.tallies import Tally

_QUANTILES, _TOP_MARGIN = 500, 1000
# minfi draws its target at 499 steps between each two quantiles, and ends one step short of the last.
_LAST_POSITION = 499 - 1 / 500
_FEWEST_OF_EACH_SEX = 11
_MOST_COMPONENTS, _SAMPLES_PER_COMPONENT = 20, 3
"""By chance, each component also removes 1 / (n − 1) of the biological variation. This holds that to a third."""
_X = 3
"""The strata are autosomal type I green, type I red and type II, and then all of X."""


class Distributions(NamedTuple):
    """What the regression needs of one sample."""

    noob: Floats
    quantiles: Floats
    """(strata, methylated and unmethylated, quantiles)."""
    on_y: Floats
    """(methylated and unmethylated, probes on Y), after noob."""

    def packed(self) -> Floats:
        return np.concatenate([part.ravel() for part in self])

    @classmethod
    def unpacked(cls, values: Floats) -> Self:
        noob, quantiles, on_y = np.split(values, [8, 8 + (_X + 1) * 2 * _QUANTILES])
        return cls(noob.reshape(2, 4), quantiles.reshape(_X + 1, 2, _QUANTILES), on_y.reshape(2, -1))


class Strata:
    """The groups of probes that are normalised apart."""

    def __init__(self, layout: Layout) -> None:
        on_x, self.on_y = layout.sex_probes
        autosomal = ~(layout.on_chromosome("chrX") | layout.on_chromosome("chrY"))
        self.rows = [*(rows[autosomal[rows]] for rows in layout.by_kind), on_x]

    def describe(self, signals: Intensities, noob: Floats, table: Floats) -> Distributions:
        """A sample's distributions, given its fit of noob and that fit's table."""
        quantiles = np.zeros((_X + 1, 2, _QUANTILES))
        for group in self.groups(signals, table):
            quantiles[group.stratum, group.signal] = group.tally.quantiles(np.linspace(0, 1, _QUANTILES))
        # The extremes are single probes, and too unstable to regress.
        quantiles[..., 0], quantiles[..., -1] = 0, quantiles[..., -2] + _TOP_MARGIN
        return Distributions(noob, quantiles, np.array([table.take(levels[self.on_y]) for levels in signals.levels]))

    def groups(self, signals: Intensities, table: Floats) -> Iterator["_Group"]:
        """Each signal in each stratum. Noob depends only on intensity, so counting replaces sorting the probes."""
        for stratum, rows in enumerate(self.rows):
            for signal in (0, 1) if len(rows) else ():
                levels = signals.levels[signal].take(rows)
                counts = np.bincount(levels)
                seen = np.flatnonzero(counts > 0)
                values, position = np.unique(table.take(seen), return_inverse=True)
                yield _Group(
                    stratum,
                    signal,
                    levels,
                    seen,
                    position,
                    Tally(values, np.bincount(position, counts[seen]).astype(float)),
                )


class _Group(NamedTuple):
    stratum: int
    signal: int
    levels: Integers
    """Each probe's position in the table of intensities."""
    seen: Integers
    """The distinct levels."""
    position: Integers
    """Where each of those is in the tally."""
    tally: Tally


class _Regression(NamedTuple):
    basis: Floats
    """Samples × components. The rows of samples outside its group are 0."""
    coefficients: Floats
    """(components, strata, signals, quantiles)."""

    def explained(self, sample: int) -> Floats:
        return np.tensordot(self.basis[sample], self.coefficients, 1)


@dataclass(frozen=True, eq=False)
class Funnorm:
    """The fit to a study."""

    strata: Strata
    everyone: _Regression
    within_sex: dict[str, _Regression]
    """For X, if there are enough of both sexes."""
    y_targets: dict[str, Floats]
    errors: Floats | None
    """The cross-validated mean squared error of the quantiles for 0, 1, ... components, if that chose their number."""

    @property
    def n_components(self) -> int:
        return self.everyone.basis.shape[1]

    @classmethod
    def fit(
        cls,
        strata: Strata,
        read: Callable[[int], Distributions],
        summaries: Floats,
        sexes: Sequence[str],
        n_components: int | None,
    ) -> Self:
        """``summaries`` are samples × control summaries, and ``read`` gives each sample's distributions."""
        scaled, sex = scaled_summaries(summaries), np.array(sexes)
        basis = principal_components(scaled).basis
        check_components(n_components, len(sex), basis.shape[1])
        most = min(_MOST_COMPONENTS, (len(sex) - 1) // _SAMPLES_PER_COMPONENT) if n_components is None else n_components
        bases = {"": basis[:, :most]}
        if min((sex == "F").sum(), (sex == "M").sum()) >= _FEWEST_OF_EACH_SEX:
            for name in ("F", "M"):
                own = principal_components(scaled[sex == name]).basis[:, : min(most, (sex == name).sum() - 2)]
                bases[name] = np.zeros((len(sex), own.shape[1]))
                bases[name][sex == name] = own
        shape = (_X + 1, 2, _QUANTILES)
        fits = {name: _Regression(basis, np.zeros((basis.shape[1], *shape))) for name, basis in bases.items()}
        mean = np.zeros(shape)
        y_targets: dict[str, Floats] = dict.fromkeys(sexes, np.zeros(1))
        sizes = dict(zip(*np.unique(sex, return_counts=True), strict=True))
        for sample, name in enumerate(sexes):
            _, quantiles, on_y = read(sample)
            mean += quantiles / len(sex)
            y_targets[name] = y_targets[name] + np.sort(on_y) / sizes[name]
            for regression in fits.values():
                regression.coefficients[:] += np.multiply.outer(regression.basis[sample], quantiles)
        errors = None if n_components is not None else _cross_validated(fits[""], mean, read)
        kept = most if errors is None else int(errors.argmin())
        fits = {name: _Regression(basis[:, :kept], slopes[:kept]) for name, (basis, slopes) in fits.items()}
        return cls(strata, fits.pop(""), fits, y_targets, errors)

    def apply(self, signals: Intensities, own: Distributions, sample: int, sex: str) -> tuple[Floats, Floats]:
        """One sample's normalised methylated and unmethylated signals."""
        explained = self.everyone.explained(sample)
        if sex in self.within_sex:
            explained[_X] = self.within_sex[sex].explained(sample)[_X]
        targets = np.maximum.accumulate(np.maximum(own.quantiles - explained, 0), axis=-1)
        pair, table = np.empty((2, len(signals.methylated))), np.empty(2 * LEVELS)
        for stratum, signal, levels, seen, position, (_, times) in self.strata.groups(signals, noob_table(own.noob)):
            ranks = (np.cumsum(times) - (times + 1) / 2) / max(len(levels) - 1, 1)
            table[seen] = np.interp(_LAST_POSITION * ranks, np.arange(_QUANTILES), targets[stratum, signal])[position]
            pair[signal, self.strata.rows[stratum]] = table.take(levels)
        for signal in (0, 1):
            pair[signal, self.strata.on_y] = onto_target(own.on_y[signal], self.y_targets[sex][signal])
        return pair[0], pair[1]


def check_components(n_components: int | None, n_samples: int, available: int) -> None:
    """With the mean, n − 1 components fit n samples exactly, and would erase every difference in distribution."""
    if n_components is not None and n_components > (most := max(min(n_samples - 2, available), 0)):
        raise InputError(
            f"--components is {n_components}, but the controls of {counted(n_samples, 'sample')} allow at most {most}. "
            "Give fewer, or leave it to cross-validation."
        )


def _cross_validated(regression: _Regression, mean: Floats, read: Callable[[int], Distributions]) -> Floats:
    """The leave-one-out mean squared error with the first 0, 1, ... components.

    In least squares, a sample's error when it is left out is its residual over one minus its leverage.
    """
    (basis, coefficients), n_samples = regression, len(regression.basis)
    slopes, errors = coefficients.reshape(len(coefficients), mean.size), np.zeros(len(coefficients) + 1)
    for sample in range(n_samples if len(slopes) else 0):
        steps = np.vstack([(read(sample).quantiles - mean).ravel(), -basis[sample, :, None] * slopes])
        leverages = np.cumsum([1 / n_samples, *basis[sample] ** 2])
        errors += (steps.cumsum(axis=0) ** 2).mean(axis=1) / np.maximum(1 - leverages, 1e-9) ** 2
    return errors / n_samples
