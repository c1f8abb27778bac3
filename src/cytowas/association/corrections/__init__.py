"""The corrections. Each is one module with ``correct(study) -> Adjustment``, named as in ``--correct``."""

from importlib import import_module

from cytowas.association.study import Adjustment, Study
from cytowas.options import Correct


def apply_correction(name: Correct, study: Study) -> Adjustment:
    """Run the named correction."""
    return import_module(f"{__name__}.{name.replace('-', '_')}").correct(study)
