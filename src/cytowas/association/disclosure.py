"""Statistical disclosure control: which of an analysis's figures may leave the cohort.

Only what is listed here is let out. ``docs/sharing.md`` gives the rules, their reasons and their limits.
"""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from cytowas.design.model_matrix import Design
from cytowas.inference.estimates import meta_analysis_se
from cytowas.io.sheets.column_names import id_rank, names_labels
from cytowas.matrix.blocks import BlockMatrix
from cytowas.numerics import Flags, Floats

SHARE = "share"
"""The folder that has only what may leave the cohort."""
USUAL_COLUMNS = ("effect", "se", "p", "n", "mean", "sd", "n_cases", "n_controls", "n_events", "n_trimmed", "status")
"""Shared by default, if the analysis has them."""
COLUMNS = (
    *USUAL_COLUMNS,
    *("t", "f", "df", "fdr", "bonferroni", "ci_low", "ci_high", "p_strict", "fdr_strict", "chr", "pos", "gene"),
)
"""All that may be shared of a CpG. Its minimum and maximum are one person's values."""
# A shorter run of digits cannot be told from a level, a year or the number of a variable.
_SHORT_NUMBER = re.compile(r"\d{1,4}")
# The dominance rule of official statistics: a sum with these shares from one unit, or from a few, gives them away.
_SHARE_OF_ONE, _SHARE_OF_A_FEW = 0.9, 0.99
# More levels than this are labels, of people, families or chips, whatever the column is called.
_MOST_LEVELS = 12


def reason_to_withhold(design: Design, min_group: int, names: str = "", ids: Collection[str] = ()) -> str | None:
    """Why an analysis's effects, or its other ``names``, would say too much about a few people, if they would."""
    tested = " ".join([design.tested_in_words, *design.columns.columns[-design.n_tested :]])
    if names_a_sample(f"{names} {tested}", ids):
        return "a sample's ID is part of its name or of what it tests"
    if len(design.samples) < 2 * min_group:
        return f"it has fewer than {2 * min_group} samples"
    if any(_people(design, members) < min_group for members in _compared_groups(design)):
        return f"one of the groups that it compares has fewer than {min_group} people"
    # An effect is a weighted sum of the samples' values, and the squared weights are their shares of its variance.
    shares = np.sort(np.square(design.basis[:, -design.n_tested :]), axis=0)[::-1][: min_group - 1]
    if shares.max(initial=0.0) > _SHARE_OF_ONE or shares.sum(axis=0).max() > _SHARE_OF_A_FEW:
        return f"its effects rest on fewer than {min_group} samples, whose exposure is far from the others'"
    return None


def secondary_suppression(whole: Design, strata: Sequence[Design], min_group: int) -> list[Design]:
    """The strata to withhold although they are safe alone, because the whole less them would give an unsafe one."""
    safe = sorted((each for each in strata if not reason_to_withhold(each, min_group)), key=lambda x: len(x.samples))
    if reason_to_withhold(whole, min_group):
        return []
    groups = np.array(_compared_groups(whole))
    for n_withheld in range(len(safe)):
        rest = ~whole.samples.isin([name for each in safe[n_withheld:] for name in each.samples])
        if not (((counts := groups[:, rest].sum(axis=1)) > 0) & (counts < min_group)).any():
            return safe[:n_withheld]
    return safe


def shareable_rows(table: pd.DataFrame, design: Design, values: BlockMatrix, min_group: int) -> Flags:
    """The tested CpGs that have enough ``values``, overall and in each compared group."""
    kept = table["p"].notna().to_numpy() & (table["n"].to_numpy() >= 2 * min_group)
    groups = np.array(_compared_groups(design), float).T
    gaps = len(design.samples) - table["n"].to_numpy()
    if len(doubtful := np.flatnonzero(kept & (groups.sum(axis=0).min() - gaps < min_group))):
        rows = values.select_rows(values.cpgs.get_indexer(table.index[doubtful])).select_samples(design.samples)
        kept[doubtful] = rows.stack(lambda block: (np.isfinite(block) @ groups).min(axis=1)) >= min_group
    return kept


def safe_results(
    table: pd.DataFrame, design: Design, values: BlockMatrix, min_group: int, columns: Collection[str]
) -> pd.DataFrame:
    """These of the ``COLUMNS``, at the shareable CpGs. One that the table lacks is blank.

    ``se`` is the one for a meta-analysis, which agrees with a raised p-value.
    """
    kept = shareable_rows(table, design, values, min_group)
    changed = {"se": meta_analysis_se(table)}
    changed["t"] = table["effect"] / changed["se"]
    if "mean" in table and {"mean", "sd"}.intersection(columns):
        changed["mean"], changed["sd"] = _blurred(table)
    allowed = [name for name in columns if name in COLUMNS or name.startswith("effect:")]
    safe = table.assign(**changed).reindex(columns=allowed)
    return safe if kept.all() else safe[kept]


def safe_table_one(table: pd.DataFrame, min_group: int, ids: Collection[str]) -> pd.DataFrame:
    """Table 1 without small groups, labels or quantiles, and with its counts rounded to multiples of ``min_group``.

    Exact counts would give a small group away by subtraction, within a table or between two.
    """
    table = table.reset_index()
    is_level = table["level"].notna()
    n_levels = table.groupby("variable")["level"].transform("nunique")
    labels = table["variable"].map(lambda name: names_labels(name) and bool(id_rank(name) or _is_chip(name)))
    texts = zip(table["variable"], table["level"], strict=True)
    named = np.array([names_a_sample(f"{variable} {level}", ids) for variable, level in texts], bool)
    enough = table["n"] >= min_group * np.where(is_level, 1, 2)
    table = table[enough & ~named & ~labels.to_numpy(bool) & (n_levels <= _MOST_LEVELS)].reset_index(drop=True)

    def rounded(counts: pd.Series) -> pd.Series:
        return (min_group * np.floor(counts / min_group + 0.5)).astype(int)

    # Where most people share one value, the mean and SD describe the few who do not.
    mean, sd = (each.where(table["q1"] < table["q3"]) for each in _blurred(table))
    known = rounded((100 * table["n"] / table["percent"].astype(float)).fillna(table["n"]).round())
    percent = (100 * rounded(table["n"]) / known).round().where(table["level"].notna())
    figures = {"n": rounded(table["n"]), "missing": rounded(table["missing"]), "percent": percent}
    return table[["variable", "level", "samples"]].assign(**figures, mean=mean, sd=sd).set_index("variable")


def names_a_sample(text: str, ids: Collection[str]) -> bool:
    """Whether one of the sample IDs stands in the text as a word of its own."""
    text = text.casefold()
    return any(
        re.search(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", text)
        for name in map(str.casefold, ids)
        if name in text and not _SHORT_NUMBER.fullmatch(name)
    )


def _is_chip(name: object) -> bool:
    """A chip's number is the larger part of its samples' IDs."""
    return bool(re.search(r"(?i)chip|slide|sentrix|array", str(name)))


def _compared_groups(design: Design) -> list[Flags]:
    """The sets of samples whose mean an effect would reveal.

    For each tested column, they are the samples away from its commonest value and, of two values, the others too.
    They are also the levels of a factor, and the cells of an interaction, that the test involves, such as the baseline.
    """
    columns, groups = design.columns.to_numpy(float).T.round(9), []
    for column in columns[-design.n_tested :]:
        values, counts = np.unique(column, return_counts=True)
        usual = column == values[counts.argmax()]
        groups += [~usual, usual] if len(values) == 2 else [~usual]
    variable = None if design.variable is None else design.variable[design.samples]
    if variable is None or not (isinstance(variable.dtype, pd.CategoricalDtype) or variable.nunique() == 2):
        return groups
    halves = [column == column[0] for column in columns if len(np.unique(column)) <= 2]
    for level in pd.get_dummies(variable).to_numpy(bool).T:
        cells = np.array([*halves, *np.logical_not(halves)]) & level
        coordinates = cells @ design.basis
        in_model = np.isclose(np.vecdot(coordinates, coordinates), cells.sum(axis=1))
        involved = np.abs(coordinates[:, -design.n_tested :]).max(axis=1) > 1e-8
        groups += list(np.unique(cells[in_model & involved], axis=0))
    return groups


def _people(design: Design, members: Flags) -> int:
    """The samples in a compared group; or its people or families, if each of those lies wholly in or out of it."""
    if (grouping := design.grouping) is None:
        return int(members.sum())
    inside, outside = set(grouping.codes[members]), set(grouping.codes[~members])
    return int(members.sum()) if inside & outside or not outside else len(inside)


def _blurred(table: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """The ``mean`` and ``sd``, rounded to a step of at least 2 SD / n: 1, 2 or 5 times a power of ten.

    Two exact means of samples that differ by one person give that person's value. From rounded ones it has an error
    of n × step / √6, which is about the SD itself. The step is far below a mean's standard error, SD / √n.
    """
    mean, sd, n = (table[name].to_numpy(float) for name in ("mean", "sd", "n"))
    least = np.maximum(2 * sd / np.maximum(n, 1), 1e-12)
    scale = 10.0 ** -np.floor(np.log10(least))
    leading = least * scale
    multiple = np.select([leading <= 2, leading <= 5], [2.0, 5.0], 10.0)

    def rounded(values: Floats) -> pd.Series:
        return pd.Series(np.rint(values * scale / multiple) * multiple / scale, table.index)

    return rounded(mean), rounded(sd)
