"""Houseman's method: constrained projection on the CpGs with the largest F statistics."""

from cytowas.association.corrections import reference
from cytowas.association.declaration import LINEAR_MODEL_OPTIONS, Correction
from cytowas.association.study import Adjustment, Study
from cytowas.deconvolution.composition import estimate_composition
from cytowas.selection.ranked import anova_panel

_MARKERS = 500
DECLARATION = Correction(
    options=("panel", "sorted", *LINEAR_MODEL_OPTIONS), joint_tests=True, depends_on_exposure=False
)


def correct(study: Study) -> Adjustment:
    """Add the fractions to the model."""
    if study.purified is None:
        panel = reference.panel_or(study, "houseman-500")
    else:
        panel = anova_panel(study.purified.limited_to(study.matrix.cpgs), _MARKERS)
    return reference.adjust_for(estimate_composition(study.betas, panel, "houseman"), study.design)
