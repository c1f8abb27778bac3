"""Finds the columns among the betas that are not samples: detection p-values, other measures and test statistics.

Names vary without end, so each column is also judged by its values, on rows from the whole table.
"""

import re
import warnings
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.errors import InputError, counted, listing
from cytowas.io.matrices.columns import BETA_LABEL, P_LABEL, note_left_out
from cytowas.io.sheets.column_names import words
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.scales import ALLOWED
from cytowas.numerics import Flags, Floats

DETECTION_P, _POOBAH_P = 0.01, 0.05
"""The usual cut-offs: minfi's, and sesame's for its pOOBAH p-values."""
_GLANCE_VALUES, _FEWEST_ROWS = 2**16, 32
# A good array detects over 95% of its probes. In a sample, under half of the CpGs are unmethylated, and few of those
# have a beta under 0.01.
_MOSTLY_ZERO, _CONTRAST = 0.7, 0.5
# Samples of any two tissues correlate by over 0.6 across an array, and samples of one tissue by over 0.9.
_UNRELATED, _ALIKE = 0.4, 0.9
_ROUNDING = 1e-3
_BELOW_ANY_BETA = 1e-5
"""Signals end at about 60,000, so a smaller positive value is no ratio of them."""
# These are matched with names in lower-case words. Samples are often called F_12 or P_03, but comparisons 1 vs 2.
_SUMMARY = r"(.* )?(mean|average|avg|ave ?expr|median|st ?dev|variance|fdr|log ?2? ?fc|q ?val(ue)?)( .*)?"
_STATISTIC = (
    r"(\D* )?(diff[a-z]*|delta|sd|se|var|range|iqr|min|max|stat[a-z]*|effect|coef[a-z]*|p?adj[a-z]*|sig[a-z]*"
    r"|prob[a-z]*|pr|bh|bonf[a-z]*|auc|[fpqtz])( \D*| .*\d ?vs? ?.*)?|b"
)
_COUNTS = r"(?i)(?:^|[^a-z])(?:cov|coverage|depth|reads|n?beads|counts?)$"
_CONTROL = r".*(meth|control|ctrl|blank|water|ntc|neg|pos|wga|dko).*"
# The part of a name that may stand for the sample: all of it, or all but a word such as "beta" at either end.
_STEMS = ("^$", BETA_LABEL, r"[ ._:-]+[^ ._:-]+$", r"^[^ ._:-]+[ ._:-]+")


def samples_only(matrix: BlockMatrix, source: str) -> BlockMatrix:
    """The matrix without such columns. A value whose own detection p-value is too high becomes missing."""
    names = matrix.samples
    values = matrix.thinned(max(_GLANCE_VALUES // len(names), _FEWEST_ROWS)).read()
    named_p = np.asarray(names.str.contains(P_LABEL))
    detection = _detection_columns(names, values, named_p)
    kept = ~named_p
    kept[list(detection)] = False
    if by_values := [names[position] for position in detection if not named_p[position]]:
        journal.warn(f"Took {listing(by_values)} of {source} as detection p-values, since nearly all are close to 0.")
    of_betas = matrix.scale == "beta"
    if kept.any():
        off_scale = _off_scale(values, of_betas)
        kept[kept] = ~_other_measures(names[kept], off_scale[kept])
        kept[kept] = ~_statistics(names[kept], values[:, kept], off_scale[kept] & of_betas, source)
    note_left_out(names, kept, source)
    samples = names[kept]
    labelled = re.search(BETA_LABEL, samples[0]) and samples.str.contains(BETA_LABEL).all()
    if labelled and (not kept.all() or samples.str.contains("(?i)avg|value").all()):
        samples = samples.str.replace(BETA_LABEL, "", regex=True)
    if kept.all():
        return replace(matrix, samples=samples)
    matrix = _without_failed(matrix, {p: own for p, own in detection.items() if kept[own]}, values, source)
    return replace(matrix, samples=samples, steps=(*matrix.steps, lambda block: block[:, kept]))


def record_undetected(n_values: int, cutoff: float, source: object) -> None:
    """Count the values that their detection p-values made missing."""
    journal.count("values_not_detected", n_values)
    journal.note(f"In {source}, {counted(n_values, 'value')} with a detection p over {cutoff} became missing.")


def cutoff_for(name: str) -> float:
    """The detection p-value above which a value has failed, for a column of this name."""
    return _POOBAH_P if "poobah" in name.casefold() else DETECTION_P


def _share(flags: Flags, values: Floats) -> Floats:
    """Of each column's values that are not missing."""
    return flags.sum(axis=0) / np.maximum((~np.isnan(values)).sum(axis=0), 1)


def _detection_columns(names: pd.Index, values: Floats, named: Flags) -> dict[int, int]:
    """The position of each column of detection p-values, and of its sample."""
    zeros = _share((values >= 0) & (values <= DETECTION_P), values)
    suspects = named | ((zeros >= _MOSTLY_ZERO) & (zeros >= np.quantile(zeros, 0.25) + _CONTRAST))
    if not suspects.any():
        return {}
    # The p-values of a failed sample are not small, so the layout of the others decides for them.
    for own, p in ((0, 1), (1, 0)) if len(names) % 2 == 0 else ():
        if not suspects[own::2].any() and suspects[p::2].mean() > 0.5 and (len(names) > 2 or named.any()):
            return dict(zip(range(p, len(names), 2), range(own, len(names), 2), strict=True))
    pairs, half = _named_after(names, suspects), len(names) // 2
    if 2 * len(pairs) > half:
        return pairs
    # Two tables side by side, the second under names such as S1.1.
    if 2 * half == len(names) > 2 and not suspects[:half].any() and suspects[half:].mean() > 0.5:
        return {half + own: own for own in range(half)} if zeros[half:].mean() >= _MOSTLY_ZERO else {}
    return {p: own for p, own in pairs.items() if named[p] or zeros[p] >= 0.9}


def _named_after(names: pd.Index, suspects: Flags) -> dict[int, int]:
    """The columns whose names are other columns' with the affix that most ``suspects`` have, and those others."""
    positions = {name: position for position, name in enumerate(names)}
    options: list[dict[int, int]] = [{}]
    for pattern in _STEMS:
        stems = pd.Series(np.flatnonzero(~suspects), names[~suspects].str.replace(pattern, "", regex=True))
        known = set(stems.index)
        affixes = Counter(
            affix
            for name in names[suspects][:100]
            for cut in range(1, len(name))
            for stem, affix in ((name[:cut], ("", name[cut:])), (name[cut:], (name[:cut], "")))
            if stem in known and re.search(r"[^\W\d_]", "".join(affix))
        )
        for (prefix, suffix), _ in affixes.most_common(1):
            found = [(positions.get(f"{prefix}{stem}{suffix}", own), own) for stem, own in stems.items()]
            pairs = [(other, own) for other, own in found if other != own]
            options += [dict(pairs)] if len(dict(pairs)) == len(pairs) else []
    return max(options, key=len)


def _off_scale(values: Floats, of_betas: bool) -> Flags:
    """The columns of which a good part cannot be beta values or, among M-values or percentages, all can be."""
    low, high = ALLOWED["beta"]
    outside = _share((values < low) | (values > high), values)
    return outside > 0.25 if of_betas else outside == 0


def _other_measures(names: pd.Index, off_scale: Flags) -> Flags:
    """Further columns for each sample, such as its M-values, intensities or read depths."""
    off_scale, others = off_scale | names.str.contains(_COUNTS), np.zeros(len(names), bool)
    while (off_scale & ~others).any():
        left = np.flatnonzero(~others)
        pairs = _named_after(names[left], off_scale[left])
        if 2 * len(pairs) <= (~off_scale[left]).sum():
            break
        others[left[list(pairs)]] = True
    return others


def _statistics(names: pd.Index, values: Floats, off_scale: Flags, source: str) -> Flags:
    """Columns that summarise or test the samples. Refuses one that is on another scale but may be a sample."""
    # Most names differ only in their numbers, so each form is looked at once.
    codes, forms = pd.factorize(names.str.replace(r"\d+", "2", regex=True))
    plain = list(map(words, forms))
    summary, statistic, numbered, control = (
        np.array([bool(re.fullmatch(kind, form)) for form in plain])[codes]
        for kind in (_SUMMARY, _STATISTIC, r".*\d.*", _CONTROL)
    )
    # Where samples are numbered, a name with no number stands out.
    odd = ~numbered & ~control & (numbered.sum() >= max(3, len(names) / 2))
    ordinary = ~(summary | statistic | odd)
    if ordinary.sum() < 2 or off_scale[ordinary].mean() >= 0.5 or (ordinary & ~off_scale).all():
        return np.zeros(len(names), bool)

    zeros, negative = _share((values >= 0) & (values <= DETECTION_P), values), _share(values < 0, values)
    unlike = off_scale | (zeros > np.median(zeros[ordinary]) + _CONTRAST)
    unlike |= (negative > 0.25) & (negative[ordinary].max() < 0.05)
    tiny = _share((values > 0) & (values < _BELOW_ANY_BETA), values)
    unlike |= (tiny > 0.02) & (tiny[ordinary].max() == 0)
    # A sample of another tissue is unrelated to the rest too, so this needs the name of a statistic.
    if (statistic & ~unlike).any():
        unlike |= statistic & _unrelated(values, ordinary)
    mean = values[:, ordinary].mean(axis=1, keepdims=True)
    summary = summary | (odd & (_share(np.abs(values - mean) < _ROUNDING, values + mean) > 0.99))
    found = summary | ((statistic | odd) & unlike)

    def ranges(flags: Flags) -> str:
        columns = zip(names[flags], values.T[flags], strict=True)
        return listing(f"{name} ({np.nanmin(column):.4g} to {np.nanmax(column):.4g})" for name, column in columns)

    if (off_scale & ~found).any():
        raise InputError(
            f"{source} holds beta values, but is out of their range in column {ranges(off_scale & ~found)}. Remove "
            "what is not a sample, put all samples on one scale, and write missing values as NA."
        )
    if (found & unlike).any():
        journal.warn(
            f"In {source}, {ranges(found & unlike)} cannot be samples: out of range, or unlike all the others. If one "
            "is a sample, name it as the others are named."
        )
    return found


def _unrelated(values: Floats, ordinary: Flags) -> Flags:
    """The columns that do not follow the methylation profile which the ``ordinary`` ones share, if they share one."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # Of constant columns and empty rows, which give NaN.
        profile = pd.Series(np.nanmedian(values[:, ordinary], axis=1))
        correlations = pd.DataFrame(values).corrwith(profile).to_numpy()
        return (np.abs(correlations) < _UNRELATED) & (np.nanquantile(correlations[ordinary], 0.25) > _ALIKE)


def _without_failed(matrix: BlockMatrix, detection: dict[int, int], values: Floats, source: str) -> BlockMatrix:
    if not detection:
        return matrix
    p, own = list(detection), list(detection.values())
    cutoff = cutoff_for(matrix.samples[p[0]])
    # A detection score is 1 - p, and would fail every good value. One sample alone may truly have failed.
    if np.median(_share(values[:, p] > (cutoff if len(p) > 1 else 1 - cutoff), values[:, p])) > 0.5:
        journal.warn(f"Most of {listing(matrix.samples[p], 3)} in {source} is over {cutoff}, so it was not applied.")
        return matrix

    def mask(block: Floats) -> Floats:
        block = block.copy()
        block[:, own] = np.where(block[:, p] > cutoff, np.nan, block[:, own])
        return block

    record_undetected(
        matrix.sum(lambda block: ((block[:, p] > cutoff) & ~np.isnan(block[:, own])).sum()), cutoff, source
    )
    return matrix.transform(mask)
