"""From intensities to beta values: quality control, normalisation and batch."""
