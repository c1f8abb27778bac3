"""Corrections of background, dye bias, probe type and differences between arrays."""
