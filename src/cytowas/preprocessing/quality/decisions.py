"""Which samples are unusable, which need a look, and what holds for the whole study; each with its reason."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import pandas as pd

from cytowas import journal
from cytowas.errors import counted, listing
from cytowas.preprocessing.layout import FEWEST_BEADS
from cytowas.preprocessing.quality.controls import PROCESS_METRICS, THRESHOLDS

UNUSABLE_SHARE, DOUBTFUL_SHARE = 0.2, 0.05
"""Of a sample's probes that are undetected, or have too few beads. The first is meffil's limit."""
UNUSABLE_UNCONVERTED, DOUBTFUL_UNCONVERTED = 0.2, 0.1
"""The controls of sound arrays read up to about 0.05, from stray hybridisation."""
CONTAMINATED, _CONTAMINATION_P = 0.05, 0.01
"""A smaller share cannot be told from the differences between rs probes."""
DIM = 10.5
"""minfi's limit for the mean of the two log₂ median signals."""
_FEWEST_FOR_A_BATCH = 4


class Finding(NamedTuple):
    """Something that is true of some samples."""

    flags: pd.Series
    summary: str
    """Completes "3 samples ..."."""
    reason: Callable[[Any], str]
    """One sample's reason, from its row of the table."""
    may_be_shared: bool = False
    """If it is true of most samples, it describes the study and singles none out."""


def faults(qc: Mapping[str, Any] | pd.DataFrame, sample_failures: float | None) -> dict[str, Any]:
    """What makes a sample unusable, for one sample's measures or a table of them."""
    undetected, limit = detection_rule(sample_failures)
    return {
        "undetected": qc[undetected] > limit,
        "beads": qc["low_bead_share"] > UNUSABLE_SHARE,
        "bisulfite": qc["unconverted"] > UNUSABLE_UNCONVERTED,
    }


def detection_rule(sample_failures: float | None) -> tuple[str, float]:
    """The measure of undetected probes by which a sample is unusable, and its limit."""
    return ("undetected_share", UNUSABLE_SHARE) if sample_failures is None else ("failed_share", sample_failures)


def flag_samples(qc: pd.DataFrame, sample_failures: float | None) -> pd.DataFrame:
    """The flags that follow from the measures of one kind of array."""
    found = pd.DataFrame(faults(qc, sample_failures))
    # What the conversion controls and rs probes of an array without signal read is stray hybridisation.
    readable = ~found["undetected"]
    failed = found.any(axis=1) | (qc["problem"] != "")
    level = brightness(qc)
    flags = {
        "failed": failed,
        "bisulfite_failed": found["bisulfite"] & readable,
        "contaminated": is_contaminated(qc["contamination"], qc["contamination_p"]) & readable,
        "dim": (level < DIM) & (level < level[~failed].median() - 1),
    }
    return pd.DataFrame(flags)


def is_contaminated(share: Any, p: Any) -> Any:
    """Whether an estimate of contamination, or each of several, is both large and significant."""
    return (share >= CONTAMINATED) & (p < _CONTAMINATION_P)


def brightness(qc: pd.DataFrame) -> pd.Series:
    """minfi's measure: the mean of the two log₂ median signals."""
    return (qc["m_median"] + qc["u_median"]) / 2


def decide(qc: pd.DataFrame, sample_failures: float | None, dropping: bool) -> tuple[pd.DataFrame, list[str]]:
    """``status`` (``unusable``, ``check`` or ``pass``) and ``reason``; and the warnings that said the same."""
    usable, warnings = ~qc["failed"], []
    reasons: dict[Any, list[str]] = {name: [] for name in qc.index}

    def record(finding: Finding, flags: pd.Series, action: str) -> None:
        if flags.any():
            for row in qc[flags].itertuples():
                reasons[row.Index].append(finding.reason(row))
            warnings.append(f"{action} {counted(flags.sum(), 'sample')} {finding.summary}: {listing(qc.index[flags])}.")
            journal.warn(warnings[-1])

    for finding in _unusable(qc, sample_failures):
        record(finding, finding.flags, "Dropped" if dropping else "Kept, though unusable,")
    if (typical := brightness(qc)[usable].median()) < DIM:
        journal.warn(
            f"The study as a whole is dim: its median log₂ signal is {typical:.1f}, under minfi's {DIM}. That alone "
            "fails no sample."
        )
    for finding in _doubtful(qc):
        flags = finding.flags.eq(True) & usable
        if finding.may_be_shared and 2 * flags.sum() > usable.sum() >= _FEWEST_FOR_A_BATCH:
            share = f"{flags.sum():,} of {usable.sum():,}"
            journal.warn(f"The study is mostly of samples {finding.summary}: {share}. None is flagged for that.")
        else:
            record(finding, flags, "Check")
    reason = pd.Series([" ".join(found) for found in reasons.values()], qc.index, str)
    status = pd.Series("pass", qc.index, str).mask(reason != "", "check").mask(qc["failed"], "unusable")
    journal.count("samples_failed", (~usable).sum())
    journal.count("samples_dropped", (~usable).sum() * dropping)
    journal.count("samples_to_check", (status == "check").sum())
    return pd.DataFrame({"status": status, "reason": reason}), warnings


def _unusable(qc: pd.DataFrame, sample_failures: float | None) -> Iterator[Finding]:
    found, (measure, limit) = faults(qc, sample_failures), detection_rule(sample_failures)
    yield Finding(
        found["undetected"],
        f"with over {limit:.0%} of probes undetected",
        lambda row: f"The array failed: {getattr(row, measure):.0%} of its probes are not above background.",
    )
    yield Finding(found["beads"], f"with too few beads at over {UNUSABLE_SHARE:.0%} of probes", _beads)
    yield Finding(
        qc["bisulfite_failed"],
        "whose bisulfite conversion failed",
        lambda row: f"Bisulfite conversion failed: the controls read {row.unconverted:.0%} unconverted.",
    )
    yield Finding(
        qc["problem"] != "", "that could not be normalised", lambda row: f"It could not be normalised: {row.problem}."
    )


def _doubtful(qc: pd.DataFrame) -> Iterator[Finding]:
    yield Finding(
        qc["contaminated"],
        "that may be contaminated",
        lambda row: f"It looks contaminated: by its SNP probes, about {row.contamination:.0%} is another person's DNA.",
    )
    if "sex_mismatch" in qc:
        words = {"F": "female", "M": "male"}
        yield Finding(
            qc["sex_mismatch"],
            "whose sex differs from the sheet's",
            lambda row: f"The sheet says {words[row.stated_sex]}, but its sex looks {words[row.predicted_sex]}.",
        )
    yield Finding(
        qc["sex_uncertain"],
        "of uncertain sex",
        lambda row: (
            f"Its sex is uncertain: Y has {row.y_signal:.0%} of the signal of X, between a woman's and a man's."
        ),
    )
    if "identity_mismatch" in qc:
        yield Finding(
            qc["identity_mismatch"],
            "whose genotype contradicts the person in the sheet",
            lambda _: "Its genotype contradicts the person in the sheet, which suggests a swap or a duplicate.",
        )
    elif "genotype" in qc:
        sets = qc.index.groupby(qc["genotype"])
        yield Finding(
            qc["genotype"].duplicated(keep=False) & qc["genotype"].notna(),
            "with the same genotype as another (duplicates, repeats or twins)",
            lambda row: f"It has the same genotype as {listing(sets[row.genotype].drop(row.Index), 3)}.",
            may_be_shared=True,
        )
    yield Finding(
        qc["unconverted"] > DOUBTFUL_UNCONVERTED,
        "whose bisulfite conversion may be incomplete",
        lambda row: f"Bisulfite conversion may be incomplete: the controls read {row.unconverted:.0%} unconverted.",
        may_be_shared=True,
    )
    yield Finding(
        qc["unconverted"].isna() & qc["bisulfite_conversion_ii"].notna(),
        "whose bisulfite conversion controls have no signal",
        lambda _: "Its bisulfite conversion controls have no signal, so conversion is unconfirmed.",
        may_be_shared=True,
    )
    yield Finding(
        qc["undetected_share"] > DOUBTFUL_SHARE,
        f"with over {DOUBTFUL_SHARE:.0%} of probes undetected",
        lambda row: f"Its signal is weak: {row.undetected_share:.0%} of its probes are not above background.",
        may_be_shared=True,
    )
    yield Finding(
        qc["low_bead_share"] > DOUBTFUL_SHARE,
        f"with too few beads at over {DOUBTFUL_SHARE:.0%} of probes",
        _beads,
        may_be_shared=True,
    )
    yield Finding(qc["dim"], "far dimmer than the rest", lambda _: "It is under half as bright as the typical array.")
    low = qc[PROCESS_METRICS] < pd.Series(THRESHOLDS)[PROCESS_METRICS]
    yield Finding(
        low.any(axis=1),
        "with a control of the array's processing under Illumina's limit",
        lambda row: f"It fails Illumina's control of {', '.join(low.columns[low.loc[row.Index]]).replace('_', ' ')}.",
        may_be_shared=True,
    )
    yield Finding(
        qc["outlier"].fillna("") != "",
        "outlying by meffil's checks",
        lambda row: f"It is an outlier in {listing(row.outlier.split(', '), 3)}.",
    )


def _beads(row: Any) -> str:
    return f"It has fewer than {FEWEST_BEADS} beads at {row.low_bead_share:.0%} of its probes."
