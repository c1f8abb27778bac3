"""The default's latent factors alone, without cell fractions."""

from cytowas.association.corrections.auto.adjustment import correct

__all__ = ["correct"]
