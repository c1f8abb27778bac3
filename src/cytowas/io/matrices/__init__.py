"""Matrices of methylation values, in every format that is read or written."""
