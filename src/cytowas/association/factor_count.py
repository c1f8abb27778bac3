"""How many factors a published correction uses, and the adjustment that it makes with them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.association.study import Adjustment, Study
from cytowas.association.variation import Rule, Variation
from cytowas.design.model_matrix import Covariates
from cytowas.errors import counted
from cytowas.methods import Citation, Statement
from cytowas.numerics import Floats

_BUJA = Citation(
    "Buja and Eyuboglu 1992",
    "Buja A, Eyuboglu N. Remarks on parallel analysis. Multivariate Behavioral Research 1992;27:509–40.",
)
_TESCHENDORFF = Citation(
    "Teschendorff et al. 2011",
    "Teschendorff AE, Zhuang J, Widschwendter M. Independent surrogate variable analysis to deconvolve "
    "confounding factors in large-scale microarray profiling studies. Bioinformatics 2011;27:1496–505.",
)
_NEARLY_THE_EXPOSURE = 0.85
_RULES: dict[Rule, tuple[str, tuple[Citation, ...]]] = {
    "permutation": ("20 permutations of the residuals", (_BUJA,)),
    "random-matrix": ("the random-matrix rule", (_TESCHENDORFF,)),
    "fitted-edge": ("a Marchenko–Pastur edge fitted to the residuals", ()),
}


class Count(NamedTuple):
    """A number of factors, and how it was chosen if the user did not give it."""

    n: int
    methods: tuple[Statement, ...] = ()


def choose_count(study: Study, variation: Variation, rule: Rule, spare: int = 0) -> Count:
    """The user's number, or else that of the user's rule, or else ``spare`` more than that of ``rule``."""
    if study.factors is not None:
        return Count(capped(study.factors, variation))
    rule = study.settings.count or rule
    how, citations = _RULES[rule]
    text = f"The number of factors was chosen by {how}{f', plus {spare}' if spare else ''}"
    return Count(capped(variation.count(rule) + spare, variation), (Statement(text, citations),))


def capped(wanted: int, variation: Variation, room: int | None = None) -> int:
    """No more factors than there is ``room`` for: by default, than leave two residual degrees of freedom."""
    design, n_cpgs = variation.design, len(variation.rows)
    room = max(min(design.residual_df, n_cpgs) - 2, 0) if room is None else room
    if wanted > room:
        journal.warn(
            f"Capped {counted(wanted, 'factor')} at {room}: {counted(len(design.samples), 'sample')} and "
            f"{counted(n_cpgs, 'CpG')} leave room for no more."
        )
    return min(wanted, room)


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
