"""Evaluates methods: comparisons, checks with a known truth, and power."""
