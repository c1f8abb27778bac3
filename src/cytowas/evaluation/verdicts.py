"""What the check's counts say about each correction, and which one they recommend."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from cytowas.association.analysis import FDR
from cytowas.errors import listing

TOLERATED = 2 * FDR
"""The largest false discovery proportion (FDP) that counts as control."""
_LEAST_SENSITIVITY = 0.1
# Sensitivities this close count as equal, however small their Monte-Carlo error.
_LEVEL = 0.02

BLIND_SPOTS = (
    "The check sees only confounding that cytowas could estimate. It misses error in the cell fractions, and "
    "confounders too weak or too local to make a factor, which flatters the corrections that use the same "
    "estimates: auto, latent and reference. Its effects fall on CpGs at random, so it says nothing about "
    "effects that resemble a factor, or about cell-specific ones. "
    "It cannot tell a confounder from a mediator. On a sample of CpGs, "
    "factors are learnt less precisely than on the whole array, and the far tail of the p-values is not reached."
)


@dataclass(frozen=True, eq=False)
class Check:
    """The outcome of the check on the user's data."""

    rounds: pd.DataFrame
    """Per correction and ``round``: the kind of ``effects``, the CpGs ``spiked``, and the ``true`` and ``false``
    hits, which are missing where the correction failed."""
    n_cpgs: int
    link: str
    """How well the pseudo-exposures kept the real one's link to the confounders."""
    informative: bool = True
    """False if the pseudo-exposures resemble the real one, whose remaining effects then count as false hits."""

    @property
    def n_rounds(self) -> int:
        return int(self.rounds["round"].max())

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Per correction: mean ``sensitivity`` and FDP (``false_share``), their standard errors, and ``verdict``."""
        true, false = self.rounds["true"], self.rounds["false"]
        shares = {"sensitivity": true / self.rounds["spiked"], "false_share": false / (true + false).clip(lower=1)}
        columns: dict[str, pd.Series] = {}
        for name, values in shares.items():
            by_correction = values.groupby("correction", sort=False)
            columns |= {name: by_correction.mean(), f"{name}_se": by_correction.sem()}
        share, margin = columns["false_share"], 2 * columns["false_share_se"]
        verdicts = {
            "fails to run": true.isna().groupby("correction", sort=False).mean() > 0.25,
            "loses control": (share > TOLERATED) & (share - margin > FDR),
            "keeps control": (share <= TOLERATED) & (share + margin <= TOLERATED + FDR),
        }
        if not self.informative:
            verdicts = {"fails to run": verdicts["fails to run"]}
        return pd.DataFrame(columns).assign(verdict=np.select(list(verdicts.values()), list(verdicts), "unclear"))

    @cached_property
    def best(self) -> list[str]:
        """The corrections that keep control and are as sensitive as any that does, lowest FDP first."""
        scores = self.scores
        safe = scores[(scores["verdict"] == "keeps control") & (scores["sensitivity"] > _LEAST_SENSITIVITY)]
        if safe.empty or not self.informative:
            return []
        top = safe.loc[safe["sensitivity"].idxmax()]
        # All corrections met the same spikes, so their differences are paired.
        found = self.rounds.assign(share=self.rounds["true"] / self.rounds["spiked"])
        found = found.pivot(columns="round", values="share").loc[safe.index]
        behind = found.loc[top.name] - found
        level = behind.mean(axis=1) <= np.maximum(2 * behind.sem(axis=1), _LEVEL)
        return list(safe[level].sort_values("false_share", kind="stable").index)

    @property
    def advice(self) -> str:
        """The recommendation, in words."""
        if not self.informative:
            return "The check says too little about this study to recommend a correction, or to warn against one."
        losing = self.scores.index[self.scores["verdict"] == "loses control"]
        warning = f" Do not trust the hits of {_named(losing)}." if len(losing) else ""
        if not self.best:
            return (
                f"No correction was shown both to keep the false discovery proportion under {TOLERATED:.0%} and to "
                f"find the spiked effects.{warning}"
            )
        row = self.scores.loc[self.best[0]]
        equals = f" About as good: {_named(self.best[1:])}." if len(self.best) > 1 else ""
        return (
            f"The check recommends {_named(self.best[:1])}: it found {row['sensitivity']:.0%} of the spiked "
            f"effects, and {row['false_share']:.1%} of its hits were false.{equals}{warning}"
        )


def _named(corrections: Iterable[str]) -> str:
    return listing(("the model without cell-type correction" if name == "none" else name for name in corrections), 20)
