"""Compares a study with published results: which hits are known, and whether the published ones replicate."""
