"""Formulas to designs, and per-CpG fits and latent factors over the matrix."""
