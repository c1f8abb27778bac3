"""No correction: the user's model as it is."""

import pandas as pd

from cytowas.association.declaration import LINEAR_MODEL_OPTIONS, Correction
from cytowas.association.study import Adjustment, Study
from cytowas.design.model_matrix import Covariates
from cytowas.methods import Statement

DECLARATION = Correction(options=LINEAR_MODEL_OPTIONS, joint_tests=True, depends_on_exposure=False)


def correct(study: Study) -> Adjustment:
    """Add no covariates."""
    text = "No adjustment was made for cell composition beyond the terms of the model"
    return Adjustment(Covariates(pd.DataFrame(index=study.design.samples)), f"{text}.", (Statement(text),))
