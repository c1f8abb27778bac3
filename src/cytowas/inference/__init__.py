"""Per-CpG fits, and the one place where effects, standard errors and p-values are made."""
