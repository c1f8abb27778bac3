"""The corrections. Each module or package here is one, named as in ``--correct``.

It has a ``DECLARATION`` (see ``association/declaration.py``) and a function ``correct(study) -> Adjustment``.
None is imported until it is needed, so that ``--help`` can list them.
"""

from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType
from typing import TYPE_CHECKING, Literal

from cytowas.options import Correct, check_choice

NAMES = tuple(module.name.replace("_", "-") for module in iter_modules(__path__))

if TYPE_CHECKING:
    from cytowas.association.declaration import Correction
    from cytowas.association.study import Adjustment, Study

    Name = Correct
else:
    Name = Literal[NAMES]


def declared(name: Correct) -> "Correction":
    """What the named correction takes and needs."""
    return _module(name).DECLARATION


def apply_correction(name: Correct, study: "Study") -> "Adjustment":
    """Run the named correction, after adding the cell fractions to the model if the study asks for that."""
    from cytowas.association.corrections import reference

    correct = _module(name).correct
    return reference.followed_by(correct, study, reference.correct(study)) if study.fractions_first else correct(study)


def _module(name: Correct) -> ModuleType:
    check_choice("correct", name, Name)
    return import_module(f"{__name__}.{name.replace('-', '_')}")
