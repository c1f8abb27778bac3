"""A published correction's factors as covariates, with its account of them and its need for memory."""

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.association.corrections import auto
from cytowas.association.declaration import Size
from cytowas.association.published_factors.number_of_factors import Count
from cytowas.association.published_factors.variation import Variation
from cytowas.association.study import Adjustment, Study
from cytowas.design.model_matrix import Covariates
from cytowas.errors import counted
from cytowas.methods import Citation, Statement
from cytowas.numerics import Floats

_NEARLY_THE_EXPOSURE = 0.85
"""The partial R² of the exposure on the factors at which its standard error has grown 2.6-fold."""


def gram_memory(size: Size, extra: float = 0) -> float:
    """Bytes for the samples' Gram matrices, or for the default's factors that predict missing values if more."""
    return max(8 * size.samples**2 * (3 * size.threads + 6) + extra, auto.DECLARATION.memory(size))


def as_covariates(study: Study, vectors: Floats, prefix: str) -> Covariates:
    """Vectors (samples, factors) as covariates named ``prefix1`` onwards."""
    return Covariates(pd.DataFrame(vectors, study.design.samples, numbered(prefix, vectors.shape[1])))


def numbered(prefix: str, count: int) -> list[str]:
    """``sv1``, ``sv2`` and so on."""
    return [f"{prefix}{number}" for number in range(1, count + 1)]


def adjust_for_factors(
    covariates: Covariates, variation: Variation, count: Count, noun: str, source: str, citation: Citation
) -> Adjustment:
    """The adjustment for factors called ``noun``, learnt from ``variation`` as ``source`` says."""
    journal.count("values_predicted_for_factors", int(np.sum(variation.n_missing)))
    journal.count("cpgs_left_out_of_factors", variation.matrix.shape[0] - len(variation.rows))
    design = variation.design
    others = np.linalg.qr(np.hstack([design.basis[:, :-1], covariates.values.to_numpy(float)]))[0]
    explained = np.square(design.basis[:, -1] @ others).sum()
    if explained > _NEARLY_THE_EXPOSURE:
        journal.warn(
            f"The {noun}s explain {explained:.0%} of {design.tested}, which leaves little power. They may have "
            "absorbed true effects; fewer --factors can show whether they did."
        )
    found = f"{counted(covariates.values.shape[1], noun)} from {source}"
    methods = Statement(f"The model was adjusted for {found}", (citation,)), *count.methods
    return Adjustment(covariates, f"Adjusted for {found}.", methods, factors=count.n)
