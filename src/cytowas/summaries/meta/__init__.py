"""Meta-analysis of several cohorts' summary statistics."""
