"""Batch correction by ComBat (Johnson et al. 2007)."""
