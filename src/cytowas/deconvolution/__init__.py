"""Cell fractions from a panel of marker CpGs."""
