"""minfi's stratified quantile normalisation, in two passes over the samples.

Probes are grouped by their relation to CpG islands. Autosomes share a target across all samples, and X and Y
within each sex. Type II probes set the target, and type I probes are mapped onto it too.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.matrix.executor import map_in_order
from cytowas.numerics import Flags, Floats, Integers
from cytowas.numerics.quantile import onto_target, resample
from cytowas.preprocessing.layout import Layout
from cytowas.preprocessing.signals import SECOND_TYPE, Intensities
from cytowas.preprocessing.tallies import Tally

_OUTLIER_MADS = 3

_Key = tuple[int, int, str]
"""A stratum's number, the signal (methylated first), and the samples' sex, or "" for all samples."""


class _Stratum(NamedTuple):
    leading: Integers
    following: Integers
    by_sex: bool


@dataclass(frozen=True, eq=False)
class QuantileTargets:
    """The distributions that every sample is given."""

    strata: list[_Stratum]
    mapped: Flags
    targets: dict[_Key, tuple[Floats, Floats]]
    """For the leading and the following probes. A group of one sample has none, and is left as it is."""

    @classmethod
    def fit(cls, layout: Layout, read: Callable[[int], Intensities], sexes: Sequence[str]) -> Self:
        """Average the sorted signals of samples ``0 .. len(sexes)``, holding only a few at a time."""
        targets = cls(*_stratify(layout), {})

        def leading_values(sample: int) -> dict[_Key, Floats]:
            signals = targets._raised(read(sample))
            return {key: signals[key[1]][stratum.leading] for key, stratum in targets._keys(sexes[sample])}

        def sorted_values(sample: int) -> dict[_Key, Floats]:
            return {key: np.sort(values) for key, values in leading_values(sample).items()}

        firsts: dict[_Key, Floats] = {}
        totals: dict[_Key, Floats] = {}
        sizes: Counter[_Key] = Counter()
        for sample in map_in_order(sorted_values, range(len(sexes)), "Averaging"):
            for key, values in sample.items():
                firsts.setdefault(key, values)
                totals[key] = totals.get(key, 0.0) + values
                sizes[key] += 1
        for key, size in sizes.items():
            if size > 1:
                target = totals[key] / size
                # minfi takes the target of type I from the first sample's normalised type II values.
                following = resample(onto_target(firsts[key], target), len(targets.strata[key[0]].following))
                targets.targets[key] = target, following
        if alone := {key[2] for key, size in sizes.items() if size == 1}:
            journal.warn(
                "Quantile normalisation needs two samples, so the one given was not normalised."
                if "" in alone
                else "A sample is the only one of its sex, so its X and Y probes were not normalised."
            )
        return targets

    def apply(self, signals: Intensities, sex: str) -> tuple[Floats, Floats]:
        """One sample's normalised methylated and unmethylated signals."""
        pair = self._raised(signals)
        for key, stratum in self._keys(sex):
            for rows, target in zip(stratum[:2], self.targets.get(key, ()), strict=False):
                pair[key[1]][rows] = onto_target(pair[key[1]][rows], target)
        return pair

    def _keys(self, sex: str) -> Iterator[tuple[_Key, _Stratum]]:
        for number, stratum in enumerate(self.strata):
            for signal in (0, 1):
                yield (number, signal, sex if stratum.by_sex else ""), stratum

    def _raised(self, signals: Intensities) -> tuple[Floats, Floats]:
        """The raw signals, with those far below the sample's typical one raised to a floor."""

        def raised(signal: Integers) -> Floats:
            tally = Tally.of(signal[self.mapped])
            logs = Tally(np.log2(tally.values + 0.5), tally.times)
            return np.maximum(signal, 2 ** (logs.median() - _OUTLIER_MADS * logs.mad()), dtype=float)

        return raised(signals.methylated), raised(signals.unmethylated)


def _stratify(layout: Layout) -> tuple[list[_Stratum], Flags]:
    """The strata, and which probes have a position. Those without are normalised among themselves."""
    annotation, second_type = layout.annotation, layout.kinds == SECOND_TYPE
    has_positions = annotation is not None and "chr" in annotation and annotation["chr"].notna().any()
    mapped = annotation["chr"].notna().to_numpy() if annotation is not None and has_positions else second_type | True
    on_sex = layout.on_chromosome("chrX") | layout.on_chromosome("chrY")
    if not has_positions:
        journal.warn(f"{layout.name} has no positions, so X and Y were normalised with the autosomes.")
    regions = np.zeros(len(mapped), int)
    if "island" in layout.probes and second_type.any():
        regions = pd.factorize(layout.probes["island"])[0]
    elif second_type.any():
        journal.warn(f"{layout.name} gives no relation to CpG islands, so quantiles were not stratified.")
    strata = []
    for block, by_sex in ((mapped & ~on_sex, False), (on_sex, True), (~mapped, False)):
        for region in np.unique(regions[block]):
            rows = block & (regions == region)
            leading = rows & second_type if (rows & second_type).any() else rows
            strata.append(_Stratum(np.flatnonzero(leading), np.flatnonzero(rows & ~leading), by_sex))
    return strata, mapped
