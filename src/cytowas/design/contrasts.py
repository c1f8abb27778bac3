"""What ``--test`` names: terms, coefficients or contrasts. They become the design's last columns."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from formulaic.utils.constraints import LinearConstraints

from cytowas.errors import InputError, listing
from cytowas.numerics.least_squares import independent_columns

_LABEL = re.compile(r"\s*(\w[\w .-]*?)\s*=(?!\s*0\s*$)(.*)", re.DOTALL)
_LEVEL_ALONE = re.compile(r"^[^\[]*\[([^\W\d]\w*)\]$")
_WRAPPED = re.compile(r"[\w.]+\(([^,()*+/-]+)(?:,[^\[\]]*)?\)")


class Tested(NamedTuple):
    """The model's columns, rewritten so that the coefficients of the last ``count`` are what is tested."""

    columns: pd.DataFrame
    count: int  # type: ignore[assignment]
    label: str
    involved: pd.Index
    """The model's own columns that the test involves."""


def in_terms_of(columns: pd.DataFrame, written: pd.DataFrame, baselines: Sequence[str]) -> pd.DataFrame:
    """Each coefficient of the model as ``written``, as a row of weights on those of the ``columns`` that are fitted.

    The two span the same space, and differ only if the model was written with group means in place of an intercept.
    ``baselines`` are the names that baseline levels would have: their coefficients are 0.
    """
    weights = np.eye(columns.shape[1])
    if written is not columns:
        # Both give the same fitted values, so columns = written @ weights. Rounding leaves the zeros exact.
        weights = np.linalg.lstsq(written.to_numpy(), columns.to_numpy())[0].round(8)
    coefficients = pd.DataFrame(weights, written.columns, columns.columns).drop(columns.columns[0], errors="ignore")
    return coefficients.reindex(coefficients.index.union(baselines, sort=False).unique(), fill_value=0.0)


def move_to_end(
    columns: pd.DataFrame, test: str, terms: Mapping[str, Sequence[str]], coefficients: pd.DataFrame
) -> Tested:
    """Reparametrise the model for a test, without changing what it can fit.

    ``terms`` has each term's columns, and ``coefficients`` comes from :func:`in_terms_of`. ``test`` is a
    comma-separated list, tested jointly, and may start with ``label =``.
    """
    named = _LABEL.fullmatch(test)
    contrasts = _parse(named[2] if named else test, terms, coefficients)
    if (contrasts.iloc[:, 0].abs() > 1e-6).any():
        raise InputError(
            f"Cannot test {test}: without an intercept it is a mean level of methylation, which is never 0. Test a "
            f'difference, such as "{" - ".join(coefficients.index[1::-1])}".'
        )
    contrasts.iloc[:, 0] = 0.0
    contrasts = contrasts.iloc[independent_columns(contrasts.to_numpy().T)]
    if contrasts.empty:
        raise InputError(f"Cannot test {test}: it is the baseline, or cancels out. Choose another with --baseline.")
    if named and len(contrasts) == 1:
        contrasts.index = [named[1]]

    # New coefficients: the contrasts, and those of the old ones that the contrasts leave free.
    identity = pd.DataFrame(np.eye(columns.shape[1]), columns.columns, columns.columns)
    both = pd.concat([contrasts, identity])
    change = pd.concat([both.iloc[independent_columns(both.to_numpy().T)[len(contrasts) :]], contrasts])
    rewritten = pd.DataFrame(columns.to_numpy() @ np.linalg.inv(change), columns.index, change.index)
    return Tested(
        rewritten,
        len(contrasts),
        named[1] if named else test.strip() if len(contrasts) > 1 else change.index[-1],
        contrasts.columns[contrasts.any()],
    )


def _parse(test: str, terms: Mapping[str, Sequence[str]], coefficients: pd.DataFrame) -> pd.DataFrame:
    """One row of weights on the fitted coefficients for each thing tested."""
    names = coefficients.columns
    fitted = pd.DataFrame(np.eye(len(names)), names, names)
    meanings = {name: coefficients.loc[[name]] for name in coefficients.index}
    meanings |= {term: fitted.loc[list(own)] for term, own in terms.items()}
    # As in limma's contrasts, group[T] may be written groupT, or T if no other variable has that level.
    levels = pd.Series(list(meanings), [_plain(_LEVEL_ALONE.sub(r"\1", name)) for name in meanings])
    spellings = levels[~levels.index.duplicated(keep=False)].to_dict()
    spellings |= {_plain(re.sub(r"[\[\]]", "", name)): name for name in meanings}
    # A term may also go by its bare variable: age for bs(age, df=4), plate[2] for C(plate)[2].
    spellings |= {_plain(_WRAPPED.sub(r"\1", name)): name for name in meanings}
    spellings |= {_plain(name): name for name in meanings}
    order = list(meanings)
    known = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
    coded = re.sub(
        rf"(?<![\w.])({known})(?![\w.\[])", lambda match: f"_c{order.index(spellings[match[1]])}", _plain(test)
    )

    rows: dict[str, pd.Series] = {}
    for piece in coded.split(","):
        mentioned = {symbol: order[int(symbol[2:])] for symbol in re.findall(r"\b_c\d+\b", piece)}
        if piece in mentioned:
            rows |= dict(meanings[mentioned[piece]].iterrows())
            continue
        try:
            single = {symbol: meanings[name].iloc[0] for symbol, name in mentioned.items() if len(meanings[name]) == 1}
            parsed = LinearConstraints.from_spec(piece, list(single))
            if not single or parsed.constraint_values.any() or not np.isfinite(parsed.constraint_matrix).all():
                raise ValueError(piece)
        except Exception:  # formulaic lets through whatever a mistyped contrast makes its parser raise.
            estimated = coefficients.index[coefficients.any(axis=1)]
            raise InputError(
                f"Cannot test {test}. Name a term ({listing(terms, 12)}), a coefficient ({listing(estimated, 12)}) "
                "or a difference between coefficients."
            ) from None
        label = re.sub(r"\b_c(\d+)\b", lambda match: order[int(match[1])], re.sub(r"(?<=.)([-+])", r" \1 ", piece))
        rows[label] = pd.Series(parsed.constraint_matrix[0] @ np.array(list(single.values())), names)
    return pd.DataFrame(rows).T.astype(float)


def _plain(name: str) -> str:
    return re.sub(r"[\s`]", "", name.replace("[T.", "[").replace("^", "**")).casefold()
