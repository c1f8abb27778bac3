"""Judges methods and results: comparisons, checks with a known truth, and enrichment."""
