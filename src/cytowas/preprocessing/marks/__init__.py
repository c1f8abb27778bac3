"""Marks for probes whose results may not reflect methylation."""
