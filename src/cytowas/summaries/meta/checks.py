"""What a coordinating centre looks at in each cohort's results before pooling them."""

from collections.abc import Collection, Iterator
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special

from cytowas import journal
from cytowas.errors import InputError, listing
from cytowas.inference.empirical_null import null_of_scores
from cytowas.numerics import Floats
from cytowas.numerics.significance import inflation
from cytowas.summaries.meta.agreement import Finding, compare_scales, compare_signs
from cytowas.summaries.meta.cohorts import Cohorts

# Enough CpGs to fix a median or a share to about 1%.
_SAMPLE = 20_000
# Rounding to two digits, a likelihood-ratio test or genomic control moves z by less than this factor.
_Z_TOLERANCE = 1.25
_DEGREES = np.append(np.geomspace(3, 100, 8), 1e12)
_INFLATED = 1.5


def check_cohorts(cohorts: Cohorts, trusted: Collection[str]) -> pd.DataFrame:
    """A row for each cohort. Stops at a fault that would spoil the pooled results, unless the cohort is ``trusted``."""
    every = slice(None, None, len(cohorts.cpgs) // _SAMPLE + 1)
    sample = cohorts.estimates.of(cpgs=every)
    table = pd.DataFrame(
        {
            "cpgs": (~np.isnan(cohorts.estimates.se)).sum(axis=1),
            "n": pd.DataFrame(cohorts.n[:, every].T).median().round().astype("Int64").array,
            "median_se": pd.DataFrame(sample.se.T).median().to_numpy(),
            "p_mismatch": [_mismatch(z, p) for z, p in zip(sample.z, cohorts.p[:, every], strict=True)],
        },
        pd.Index(cohorts.names, name="cohort"),
    )
    _report([*_mismatches(table["p_mismatch"]), *_duplicates(cohorts.names, sample.z)], trusted)
    table["relative_se"], findings = compare_scales(cohorts, table["n"].to_numpy(float, na_value=np.nan), every)
    _report(findings, trusted)
    table["slope"], findings = compare_signs(cohorts)
    _report(findings, trusted)
    return table


def describe_nulls(cohorts: Cohorts, will_correct: bool) -> pd.DataFrame:
    """Each cohort's λ, and the inflation and bias of its empirical null."""
    # Only a correction needs the last digits.
    every = slice(None, None, 1 if will_correct else len(cohorts.cpgs) // (3 * _SAMPLE) + 1)
    nulls = [null_of_scores(z) for z in cohorts.estimates.of(cpgs=every).z]
    for name, null in zip(cohorts.names, nulls, strict=True):
        if null.inflation > _INFLATED and not will_correct:
            journal.warn(
                f"{name} has a λ of {null.inflation:.2f} even among CpGs that look null. If the cause is confounding, "
                "and not very widespread effects, --empirical-null corrects for it."
            )
    columns = {
        "lambda": [inflation(p) for p in cohorts.p],
        "null_lambda": [null.inflation for null in nulls],
        "null_bias": [null.bias for null in nulls],
    }
    return pd.DataFrame(columns, cohorts.names)


def _report(findings: list[Finding], trusted: Collection[str]) -> None:
    if faults := [finding for finding in findings if finding.stops and finding.cohort not in trusted]:
        raise InputError(
            " ".join(fault.text for fault in faults)
            + f" To pool the results as they are, name {listing({f.cohort: 0 for f in faults}, 99)} with --trust."
        )
    for finding in findings:
        journal.warn(finding.text)


def _mismatches(shares: pd.Series) -> Iterator[Finding]:
    for name, share in shares[shares > 0.05].items():
        text = (
            f"In {name}, p disagrees with effect / se at {share:.0%} of CpGs. Check that se is the effect's standard "
            "error, that both have enough digits, that a ratio is given as its logarithm, and that p is not adjusted; "
            "other columns can be named with --column."
        )
        yield Finding(name, text, stops=share > 0.5)


def _mismatch(z: Floats, p: Floats) -> float:
    """The share of CpGs whose p is not that of effect/se, under the t distribution that suits the cohort best.

    Statistics under 1 by both accounts are left out: rounding dominates their ratio.
    """
    z, implied = np.abs(z), -special.ndtri(p / 2)
    telling = np.isfinite(z) & np.isfinite(implied) & (np.maximum(z, implied) > 1)
    if not telling.any():
        return np.nan
    # Wallace's approximation turns t on ν degrees of freedom into a normal deviate, to 1% from ν = 3.
    nu = _DEGREES[:, None]
    normal = (8 * nu + 1) / (8 * nu + 3) * np.sqrt(nu * np.log1p(z[telling] ** 2 / nu))
    agrees = (normal < _Z_TOLERANCE * implied[telling]) & (implied[telling] < _Z_TOLERANCE * normal)
    return float(1 - agrees.mean(axis=1).max())


def _duplicates(names: list[str], z: Floats) -> Iterator[Finding]:
    """Two cohorts' z-scores differ by noise with an SD of 1.4, however strong the associations that they share."""
    for first, second in combinations(range(len(names)), 2):
        gaps = np.abs(np.abs(z[first]) - np.abs(z[second]))
        gaps = gaps[~np.isnan(gaps)]
        # By chance, one gap in ten is under 0.1.
        if len(gaps) and special.bdtrc(max((gaps < 0.1).sum() - 1, 0), len(gaps), 0.5) < 1e-6:
            text = f"{names[second]} has nearly the same statistics as {names[first]}. Give each cohort only once."
            yield Finding(names[second], text, stops=True)
