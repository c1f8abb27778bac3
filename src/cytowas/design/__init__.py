"""Formulas and sample sheets to design matrices."""
