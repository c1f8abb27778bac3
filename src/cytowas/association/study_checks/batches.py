"""An exposure that is confounded with a recorded batch, as when cases and controls were put on different chips."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from cytowas import journal
from cytowas.association.study_checks.recorded import as_columns, batches
from cytowas.design.model_matrix import Covariates, Design
from cytowas.errors import InputError
from cytowas.numerics.least_squares import directions_outside

# Stricter than usual, so that few randomised studies get the warning.
_LEVEL = 0.01


class Confounded(NamedTuple):
    """A batch variable that follows the exposure beyond chance."""

    labels: pd.Series
    share: float
    """Of the exposure's variance, beside the covariates, that it explains."""
    p: float


def confounded_batches(design: Design, sheet: pd.DataFrame) -> list[Confounded]:
    """By analysis of variance of the exposure; for several tested columns, by Pillai's trace. Strongest first."""
    recorded, found = batches(sheet.reindex(design.samples)), []
    null_basis, exposure = design.null_basis, design.basis[:, -design.n_tested :]
    # Samples of one person often share both their chip and their exposure, which is one coincidence and not several.
    n_independent = len(null_basis) if design.grouping is None else len(design.grouping.sizes)
    for name, labels in recorded.items():
        if name in [other.name for other in (design.variable, design.groups) if other is not None]:
            continue
        directions = directions_outside(as_columns(labels), null_basis)[0]
        between, df = directions.shape[1], n_independent - null_basis.shape[1]
        if 0 < between < df:
            rank, larger = sorted((between, design.n_tested))
            share = min(np.square(exposure.T @ directions).sum() / rank, 1.0)
            if (p := special.betaincc(rank * larger / 2, rank * (df - larger) / 2, share)) < _LEVEL / len(recorded):
                found.append(Confounded(labels[name], float(share), float(p)))
    return sorted(found, key=lambda batch: batch.p)


def batch_means(design: Design, sheet: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """For each confounded batch that can be adjusted for beside those before it, the exposure's means in its levels."""
    for batch in confounded_batches(design, sheet):
        between = directions_outside(as_columns(batch.labels.to_frame()), design.null_basis)[0]
        # Only those combinations of the tested columns that also vary within batches can be adjusted.
        turn, correlations, _ = np.linalg.svd(between.T @ design.basis[:, -design.n_tested :], full_matrices=False)
        means = between @ turn[:, (correlations > 1e-6) & (correlations < 1 - 1e-6)]
        if 0 < means.shape[1] < design.residual_df - 1:
            name = f"{batch.labels.name} means of {design.tested}"
            names = [name, *(f"{name} {number}" for number in range(2, means.shape[1] + 1))]
            units = np.where(design.exposure @ means < 0, -1.0, 1.0) / means.std(axis=0, ddof=1)
            columns = pd.DataFrame(means * units, design.samples, names)
            try:
                design = design.adjusted_for(Covariates(columns))
            except InputError:
                continue
            yield columns


def warn_of_confounded_batches(design: Design, sheet: pd.DataFrame) -> None:
    """Name each one."""
    for labels, share, p in confounded_batches(design, sheet):
        consequence = (
            "Its effects cannot be told from the exposure's, so any hit may be an artefact of it."
            if share > 1 - 1e-9
            else "Batch effects can then look like effects of the exposure. The default correction adjusts for the "
            "batch if it shows in the methylation; under any other, put it in the model."
        )
        journal.warn(
            f"{design.tested} is confounded with {labels.name}, which explains {share:.0%} of it "
            f"(p {'< 1e-15' if p < 1e-15 else f'= {p:.1g}'}). {consequence}"
        )
