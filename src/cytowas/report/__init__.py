"""Plots and the HTML page. Computes no statistics."""
