"""CpG identifiers, positions and genes."""
