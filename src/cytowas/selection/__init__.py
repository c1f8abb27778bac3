"""Builds panels from purified samples, and measures how well panels separate cell types."""
