"""Methylation as the predictor: logistic, Cox and linear regression of an outcome on each CpG."""

from cytowas.errors import InputError


class PredictedByCovariatesError(InputError):
    """The covariates separate the outcome completely, so that no CpG can be tested beside them."""
