"""Analysis plans: models × exposures × strata on one cohort's data."""
