"""Every constant that decides what the default correction adjusts for. ``docs/default.md`` has the method."""

LEVEL = 0.05
"""The usual level, for whether the exposure follows the factors beyond chance. For a single factor it is divided by
their number."""

MOST = 0.5
"""A variable explains a factor, or its slope, if it accounts for more of it than it leaves. By the same standard,
fractions are unaffordable if they take over half of the residual degrees of freedom."""

CLOSE_ODDS = 2.0
"""Factors follow the exposure closely if they explain twice as much of it as they leave (R² = 2/3): adjusting for them
would triple every variance. For a factor that is weak at the typical CpG, as the variation in an exposure's own effects
usually is and a batch is not, the odds are reversed (R² = 1/3)."""

MISFIT = 1.25
"""The ratio of :meth:`FactorFit.misfit` past which factors are not confounders. It is 1 in theory. This value is
empirical: exposures built from the leading components of real blood and brain reached 1.2, while age and sex in them
gave 1.33 and more."""

UNEVEN = 3.0
"""A factor is a response to the exposure if its spread on one side is this many times that on the other. A confounder
gives 1 in theory. This value is empirical: exposures built from the leading components of three real blood cohorts
reached 3, and responses spiked into a third of real cohorts' CpGs averaged 7 and more."""

CONCENTRATED = 3.0
"""A response is over this many times as strong where it acts as at the typical CpG. Normal loadings give 1. This value
is empirical: real slides gave up to 1.5, simulated plates up to 2.4, and neurons against glia over 13."""

STRONG = 1.0
"""Adjusting for a factor whose slope on the exposure is a removes the variance a²τ² from an effect and adds a², where
τ² is the variance of its loadings in units of their noise. It therefore pays from τ² = 1, whatever a is."""

NEGLIGIBLE = 0.1
"""A batch, or a few repeated samples, may add this share to an effect's variance unadjusted. Its standard error is then
under 5% too small, and a remedy would cost more than that."""

OUTLIER = 4.0
"""Residuals are pulled in to this many SDs before factors are learnt. Normal noise passes it once in 16,000 values."""

MOST_POOR = 0.2
"""The share of samples that may fit the panel poorly. Failed arrays are rarer; a wrong tissue affects nearly all."""

MOST_CPGS, MOST_FACTORS = 50_000, 100
"""Limits on the work. With 50,000 CpGs, the error of the factors' slopes adds under 1% to a standard error."""
