"""Splits purified samples into folds that keep each donor together and have every cell type."""

import numpy as np
import pandas as pd

from cytowas.numerics import Flags, Integers


def held_out(codes: Integers, donors: Integers | None, folds: int, rng: np.random.Generator) -> list[Flags]:
    """Which samples each fold holds out: at most ``folds`` folds, and none if the samples are too few.

    Every fold holds out some of each type, and leaves some of each with replicates to measure noise by.
    """
    donors = np.arange(len(codes)) if donors is None else pd.factorize(donors)[0]
    has = np.zeros((donors.max() + 1, codes.max() + 1))
    has[donors, codes] = 1.0
    rarity = 1 / has.sum(axis=0)
    order = np.lexsort([rng.random(len(has)), -has @ rarity, -(has * rarity).max(axis=1)])
    for n in range(min(folds, int(has.sum(axis=0).min())), 1, -1):
        # Donors of the rarest types go first, each to the fold that has least of its types.
        filled, fold_of = np.zeros((n, len(rarity))), np.empty(len(has), int)
        for donor in order:
            fold_of[donor] = np.argmin(np.sqrt(filled) @ (has[donor] * rarity))
            filled[fold_of[donor]] += has[donor]
        masks = [fold_of[donors] == fold for fold in range(n)]
        if filled.all() and all((~mask).sum() > len(rarity) for mask in masks):
            return masks
    return []
