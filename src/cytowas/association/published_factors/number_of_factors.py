"""How many factors a published correction uses: the user's number, or that of a rule in ``Variation.count``."""

from typing import NamedTuple, cast, get_args

from cytowas import journal
from cytowas.association.declaration import Setting
from cytowas.association.published_factors.variation import Rule, Variation
from cytowas.association.study import Study
from cytowas.errors import counted
from cytowas.methods import Citation, Statement

_BUJA = Citation(
    "Buja and Eyuboglu 1992",
    "Buja A, Eyuboglu N. Remarks on parallel analysis. Multivariate Behavioral Research 1992;27:509–40.",
)
_TESCHENDORFF = Citation(
    "Teschendorff et al. 2011",
    "Teschendorff AE, Zhuang J, Widschwendter M. Independent surrogate variable analysis to deconvolve "
    "confounding factors in large-scale microarray profiling studies. Bioinformatics 2011;27:1496–505.",
)
COUNT = Setting(
    "count", lambda rule: cast(Rule, rule), "|".join(get_args(Rule)), f"one of {', '.join(get_args(Rule))}", "factors"
)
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
    """The user's number, or else that of the user's rule or of ``rule``, plus ``spare``."""
    if study.factors is not None:
        return Count(capped(study.factors, variation))
    rule = COUNT.of(study) or rule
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
