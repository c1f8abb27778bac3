"""Cross-validation of a way to build panels. The whole selection is repeated inside each fold."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.deconvolution.accuracy import paired, scores
from cytowas.deconvolution.fitting import Fitter
from cytowas.deconvolution.panel import UNEXPLAINED_LIMIT, Panel
from cytowas.errors import listing
from cytowas.matrix.executor import map_in_order
from cytowas.numerics import Floats
from cytowas.options import Method
from cytowas.selection.folds import held_out
from cytowas.selection.idol import FEWEST_TRAINING, Training
from cytowas.selection.purified import Purified
from cytowas.simulation.mixtures import mix

Builder = Callable[[Purified, Training | None], Panel]

_METHODS: tuple[Method, ...] = ("auto", "houseman", "nnls", "rpc")
_MIXTURES = 400
ELSEWHERE = "other laboratory"
"""The name of the simulated mixtures that also have another laboratory's sorts and arrays."""
_POOR_R2 = 0.5
# The share of held-out errors that 90% intervals are to hold. It is more, because the donors are few and more alike
# than a new study's: on development splits, holding 90% covered 80 to 92% of new donors' fractions.
_HELD = 0.93


@dataclass(frozen=True, eq=False)
class Validation:
    """What the held-out samples showed."""

    folds: pd.Series
    """The fold that held out each purified sample, from 1."""
    pairs: pd.DataFrame
    """``estimated`` and ``measured`` fractions by kind of ``mixtures``, ``method`` and type."""
    calibration: pd.DataFrame
    """As in :class:`Panel`, as is ``unexplained_limit``."""
    unexplained_limit: float

    @cached_property
    def scores(self) -> pd.DataFrame:
        """``n``, ``r2``, ``rmse`` and ``bias`` by ``mixtures``, ``method`` and ``cell_type``.

        Simulated mixtures also have ``rmse_other_lab``, their error as if from another laboratory.
        """
        groups = self.pairs.groupby(["mixtures", "method"], sort=False)
        table = pd.concat({key: scores(group) for key, group in groups}, names=["mixtures", "method"])
        # Mixtures share their ingredients, so a p-value would count the same samples many times.
        elsewhere = table["rmse"].loc[[ELSEWHERE]].rename({ELSEWHERE: "simulated"}, level="mixtures")
        return (
            table.drop(index=ELSEWHERE, level="mixtures")
            .drop(columns=["r", "p"])
            .assign(rmse_other_lab=elsewhere)
            .reset_index()
        )

    @property
    def rmse(self) -> dict[str, float]:
        """The default method's RMSE, averaged over the types, on each kind of ``mixtures``."""
        groups = self.pairs.query("method == 'auto'").groupby("mixtures", sort=False)
        return {str(name): scores(group)["rmse"].mean() for name, group in groups}


def cross_validate(
    purified: Purified, training: Training | None, build: Builder, folds: int, seed: int
) -> Validation | None:
    """Score each fold's panel on simulated mixtures of its held-out samples, and on held-out ``training`` samples.

    Returns ``None``, with a warning, if the samples are too few.
    """
    rng = np.random.default_rng([seed, 1])
    masks = held_out(purified.codes, purified.donor_codes, folds, rng)
    if not masks:
        _explain_too_few(purified)
        return None
    measured = pd.Index([]) if training is None else training.betas.columns
    measured_fold = rng.permutation(len(measured)) % len(masks)
    if training is not None and (measured_fold > 0).sum() < FEWEST_TRAINING:
        journal.warn(f"{len(measured)} measured mixtures are too few to hold any out, so none scores the panel.")
        measured_fold[:] = -1

    def run(fold: int) -> tuple[pd.DataFrame, Floats, Floats]:
        tested = measured_fold == fold
        panel = build(purified.subset(~masks[fold]), training and training.of(measured[~tested]))
        others = training.of(measured[tested]) if training and tested.any() else None
        rng = np.random.default_rng([seed, 2, fold])
        return _score(panel, purified.subset(masks[fold]), others, -(-_MIXTURES // len(masks)), rng)

    pairs, ratios, unexplained = zip(*map_in_order(run, range(len(masks)), "Cross-validating"), strict=True)
    errors = np.concatenate(ratios, axis=1)
    # One type's quantile rests on its few donors, so it is drawn half way to that of all types.
    multiples = np.sqrt(np.nanquantile(errors, _HELD, axis=1) * np.nanquantile(errors, _HELD, axis=(1, 2))[:, None])
    validation = Validation(
        pd.Series(np.argmax(masks, axis=0) + 1, purified.labels.index, name="fold"),
        pd.concat(pairs),
        pd.DataFrame(multiples, list(_METHODS), purified.cell_types),
        # In a type as varied as a cell line, a new donor does have cells that the panel lacks.
        max(float(np.quantile(np.concatenate(unexplained), 0.95)), UNEXPLAINED_LIMIT),
    )
    _warn_of_confusion(validation)
    return validation


def _score(
    panel: Panel, held: Purified, measured: Training | None, n: int, rng: np.random.Generator
) -> tuple[pd.DataFrame, Floats, Floats]:
    """Pairs of fractions, errors in units of their margins (methods, mixtures, types), and unexplained shares."""
    markers, types = panel.means.index, panel.cell_types
    ingredients = held.at(markers).to_numpy(), held.codes, panel.means.to_numpy()
    here = mix(*ingredients, n, rng, held.donor_codes)
    elsewhere = mix(*ingredients, n // 2, rng, held.donor_codes, elsewhere=True)
    betas, truth = map(np.vstack, zip(here, elsewhere, strict=True))
    pairs, ratios = [], []
    for method in _METHODS:
        fitter = Fitter(panel, np.arange(len(markers)), method)
        fractions = fitter.fractions(betas)
        margins = fitter.margins(here.betas, fractions[:n]).half_widths
        ratios.append(np.abs(fractions[:n] - here.fractions) / np.maximum(margins, 1e-12))
        for name, rows in (("simulated", slice(n)), (ELSEWHERE, slice(n, None))):
            found = paired(pd.DataFrame(fractions[rows], columns=types), pd.DataFrame(truth[rows], columns=types))
            pairs.append(found.assign(mixtures=name, method=method))
        if measured is not None:
            fractions = fitter.fractions(measured.betas.loc[markers].to_numpy().T)
            found = paired(pd.DataFrame(fractions, measured.betas.columns, types), measured.truth.fractions)
            pairs.append(found.assign(mixtures="measured", method=method))
    return pd.concat(pairs), np.array(ratios), fitter.unexplained(betas[: n // 2], truth[: n // 2]).share


def _explain_too_few(purified: Purified) -> None:
    donors = purified.donor_codes
    counts = pd.Series(purified.columns if donors is None else donors).groupby(purified.labels.to_numpy()).nunique()
    fewest = counts.index[counts == counts.min()]
    journal.warn(
        f"Too few replicates to cross-validate: {listing(fewest, 20)} come from only {counts.min()} "
        f"{'samples' if donors is None else 'donor(s)'}. The panel's accuracy is unknown; 3 of each type are enough."
    )


def _warn_of_confusion(validation: Validation) -> None:
    pairs = validation.pairs.query("mixtures == 'simulated' and method == 'auto'")
    errors = pd.DataFrame({name: (g["estimated"] - g["measured"]).to_numpy() for name, g in pairs.groupby("cell_type")})
    r2, covariance = scores(pairs)["r2"].fillna(0), errors.cov()
    confused = {" and ".join(sorted([name, covariance[name].drop(name).idxmin()])) for name in r2.index[r2 < _POOR_R2]}
    if confused:
        journal.warn(
            f"The panel cannot reliably tell apart {'; '.join(sorted(confused))}: on held-out samples R² falls to "
            f"{r2.min():.2f}. Check their labels, merge them, or use only the sum of their fractions."
        )
