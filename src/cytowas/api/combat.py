"""``cytowas.combat``."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from cytowas import defaults, journal
from cytowas.api.result import Result, current_run, verb
from cytowas.design.expressions import find_column
from cytowas.design.formula import build_design
from cytowas.design.variables import as_groups
from cytowas.errors import InputError, counted, listing
from cytowas.io import Source
from cytowas.io.matrices.betas import read_betas
from cytowas.io.matrices.store import STORE, write_store
from cytowas.io.sheets.sample_sheet import sheet_for
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.scales import on_scale, record_clipping
from cytowas.methods import Statement
from cytowas.options import Memory, Missing, Scale, Scheduler, Values, check_choice
from cytowas.preprocessing.combat.adjustment import JOHNSON, Prior, correct_batches
from cytowas.preprocessing.combat.batch_check import BatchCheck, check_batches

if TYPE_CHECKING:
    from cytowas.report.page import Page


@dataclass(frozen=True, eq=False, repr=False)
class CombatResult(Result):
    """Methylation values with batch effects removed."""

    _before: BlockMatrix
    _matrix: BlockMatrix
    _batch: pd.Series
    _statement: Statement

    @cached_property
    def corrected(self) -> pd.DataFrame:
        """CpGs × samples, in memory: M-values if those were given, and otherwise beta values."""
        return pd.DataFrame(
            self._matrix.stack(lambda block: block), self._matrix.cpgs, self._matrix.samples, copy=False
        )

    @property
    def batch_check(self) -> pd.DataFrame | None:
        """The tests of the top principal components against batch, ``before`` and ``after``."""
        tables = {when: check.tests for when, check in self._checks.items()}
        return pd.concat(tables, names=["when", None]).droplevel(1) if tables else None

    @cached_property
    def _checks(self) -> dict[str, BatchCheck]:
        matrices = {"before": self._before, "after": self._matrix}
        return {when: check for when, m in matrices.items() if (check := check_batches(m, self._batch.to_frame()))}

    def _write(self, folder: Path) -> None:
        super()._write(folder)
        write_store(self._matrix, folder / STORE)

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {}

    def _summary(self) -> dict[str, Any]:
        return {"samples": len(self._batch), "cpgs": len(self._matrix.cpgs), "batches": self._batch.nunique()}

    def _page(self) -> "Page":
        from cytowas.report.preprocessing.batch import combat_page

        return combat_page(self._batch, len(self._matrix.cpgs), self._checks, self._statement)


@verb("combat", reads_later=True)
def combat(
    betas: Source,
    samples: Source | None = None,
    *,
    batch: str,
    model: str | None = None,
    test: str | Sequence[str] | None = None,
    prior: Prior = defaults.COMBAT_PRIOR,
    mean_only: bool = False,
    values: Values = defaults.VALUES,
    scale: Scale = defaults.COMBAT_SCALE,
    missing: Missing = None,
    threads: int | None = None,
    memory: Memory = None,
    scheduler: Scheduler = None,
) -> CombatResult:
    """Remove batch effects by ComBat.

    For an EWAS, put the batch in the model instead: tests on corrected values ignore what the correction spent.

    Parameters
    ----------
    betas
        CpGs × samples, in any format that cytowas reads.
    samples
        The sample sheet, joined to ``betas`` by ID. A store or a GEO series matrix brings its own.
    batch
        The sheet's column of batches.
    model
        A formula for the variation to keep, such as ``"~ case + age"``.
    test
        The exposure, by default the model's first term. A batch that is confounded with it is refused.
    prior
        ``"parametric"``, or ``"non-parametric"``, which is much slower.
    mean_only
        Correct each batch's mean and not its variance. A batch of one sample forces this for that batch.
    values
        What ``betas`` holds: ``"beta"``, ``"m"`` or ``"percent"``.
    scale
        Where the correction is made. ``"m"`` keeps beta values between 0 and 1.
    missing
        Codes for missing values in the sample sheet, as ``[-9, 888]``, or for one column ``{"bmi": 888}``.
    threads, memory
        The most that the process may use, such as 8 and ``"4G"``; by default all available.
    scheduler
        A Dask scheduler's address or a client, whose workers share this machine's files.

    Raises
    ------
    InputError
        If the input cannot be used, or batch is confounded with the model.
    """
    check_choice("prior", prior, Prior)
    check_choice("scale", scale, Scale)
    test = test if test is None or isinstance(test, str) else ", ".join(test)
    if test is not None and model is None:
        raise InputError(f"--test names a term of --model. To keep its variation, pass --model '~ {test}'.")
    matrix = read_betas(betas, values=values)
    sheet = sheet_for(matrix, samples, missing=missing)
    labels = _batches(sheet, batch)
    design = None if model is None else build_design(model, sheet.loc[labels.index], test)
    if design is None:
        journal.warn("With no --model, differences between batches are removed even where they are biological.")
    labels = labels if design is None else labels[design.samples]
    lone = [] if mean_only else labels[~labels.duplicated(keep=False)].tolist()
    if lone:
        journal.warn(f"Corrected means only for {labels.name} {listing(lone)}: one sample has no variance.")

    given: Scale = "m" if matrix.scale == "m" else "beta"
    matrix = replace(matrix.select_samples(labels.index), sheet=sheet.loc[labels.index])
    record_clipping(matrix, scale)
    corrected = correct_batches(on_scale(matrix, scale), labels, design, prior, mean_only)
    statement = Statement(
        f"The {'means' if mean_only else 'means and variances'} of {labels.nunique():,} batches "
        f"({labels.name}) were aligned by ComBat with a {prior} prior, on "
        f"{'M-values' if scale == 'm' else 'beta values'}"
        + ("" if design is None else f", sparing the model {design.formula}")
        + ("; a batch of one sample had only its mean corrected" if lone else ""),
        (JOHNSON,),
    )
    return CombatResult(current_run(), on_scale(matrix, given), on_scale(corrected, given), labels, statement)


def _batches(sheet: pd.DataFrame, name: str) -> pd.Series:
    """Each sample's batch as text. Samples without one are left out."""
    column = find_column(name, list(sheet.columns), "--batch")
    labels = as_groups(sheet[column]).astype(str)
    lacking = labels.index[labels.isna()]
    journal.count("samples_without_batch", len(lacking))
    if len(lacking) == len(labels):
        raise InputError(f"The column {column} is empty, so it names no batches.")
    if len(lacking):
        journal.warn(f"Left out {counted(len(lacking), 'sample')} with no {column}: {listing(lacking)}.")
    return labels.drop(lacking)
