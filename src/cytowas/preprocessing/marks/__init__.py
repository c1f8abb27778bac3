"""Warnings for an association study that come from the arrays: unreliable probes, and samples of the wrong sex."""
