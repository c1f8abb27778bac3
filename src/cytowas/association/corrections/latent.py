"""The default's latent factors alone, without cell fractions."""

from dataclasses import replace

from cytowas.association.corrections import auto
from cytowas.association.corrections.auto.adjustment import correct
from cytowas.association.declaration import LINEAR_MODEL_OPTIONS

__all__ = ["correct"]
DECLARATION = replace(auto.DECLARATION, options=("factors", *LINEAR_MODEL_OPTIONS))
