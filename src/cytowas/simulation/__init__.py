"""Mixtures and studies with a known truth."""
