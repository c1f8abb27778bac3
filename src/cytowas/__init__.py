"""From DNA methylation in mixed tissue to cell fractions and a calibrated EWAS.

Names load on first use, so that importing the package and ``cytowas --help`` are instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from cytowas.api.deconvolve import DeconvolutionResult as DeconvolutionResult
    from cytowas.api.deconvolve import deconvolve as deconvolve
    from cytowas.api.ewas import EwasResult as EwasResult
    from cytowas.api.ewas import ewas as ewas
    from cytowas.deconvolution.catalogue import load_panel as load_panel
    from cytowas.deconvolution.panel import Panel as Panel
    from cytowas.errors import InputError as InputError
    from cytowas.simulation.blood import simulate_blood as simulate_blood

_HOMES = {
    "compare": "api.compare",
    "build_panel": "api.build_panel",
    "evaluate_panel": "api.evaluate_panel",
    "preprocess": "api.preprocess",
    "combat": "api.combat",
    "convert": "api.convert",
    "enrich": "api.enrich",
    "DeconvolutionResult": "api.deconvolve",
    "EwasResult": "api.ewas",
    "InputError": "errors",
    "Panel": "deconvolution.panel",
    "deconvolve": "api.deconvolve",
    "ewas": "api.ewas",
    "load_panel": "deconvolution.catalogue",
    "simulate_blood": "simulation.blood",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cytowas' has no attribute {name!r}")
    return getattr(import_module(f"cytowas.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
