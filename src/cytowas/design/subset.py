"""Selects samples by an expression in the sample sheet's columns."""

import ast
import re

import pandas as pd

from cytowas import journal
from cytowas.design.expressions import ALIAS, alias_columns
from cytowas.design.formula_limits import check_constants
from cytowas.design.variables import as_read, check_digits_kept, check_text_among_numbers, codes_in, refuse_codes
from cytowas.errors import InputError, listing
from cytowas.io.sheets.column_names import names_labels
from cytowas.io.sheets.tables import typed
from cytowas.io.text.delimited import is_number

_COMPARISONS_ONLY = (
    *(ast.Expression, ast.BoolOp, ast.BinOp, ast.UnaryOp, ast.Compare, ast.Name, ast.Constant, ast.List, ast.Tuple),
    *(ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Mod),
    *(ast.boolop, ast.unaryop, ast.cmpop, ast.expr_context),
)
_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"")
_R_OPERATORS = {"%in%": " in ", "!": " not ", "&&": "&", "||": "|"}
_R_SYNTAX = re.compile(rf"{_QUOTED.pattern}|%in%|!(?!=)|&&|\|\||\bc\((?P<values>(?:{_QUOTED.pattern}|[^()'\"])*)\)")
_R_LOGICAL = re.compile(rf"`[^`]*`|{_QUOTED.pattern}|(?<![\w.])(TRUE|FALSE)(?![\w.])")
_R_IS_PRESENT = re.compile(rf"!\s*is\.na\s*\(\s*({ALIAS.pattern})\s*\)")


def select_samples(sheet: pd.DataFrame, expression: str) -> pd.DataFrame:
    """The rows for which an expression such as ``age >= 50 and sex == 'f'`` holds.

    Text is compared without regard to case. A sample that lacks one of the values is left out.
    """
    text, used = alias_subset(expression, list(sheet.columns))
    data = pd.DataFrame({alias: _comparable(sheet[name]) for alias, name in used.items()}, sheet.index)
    words = data.columns[~data.dtypes.map(pd.api.types.is_numeric_dtype).astype(bool)]
    data = data.assign(**{alias: as_read(data[alias].astype(str)) for alias in words})
    text = _QUOTED.sub(lambda match: repr(as_read(pd.Series([match[0][1:-1]])).item()), text).strip()
    try:
        # In pandas, as in R, & and | bind more loosely than a comparison.
        tree = ast.parse(text.replace("&", " and ").replace("|", " or "), mode="eval")
        _check_comparisons(tree, {alias: used[alias] for alias in words})
        _check_conditions(tree.body, {alias: sheet[name] for alias, name in used.items()})
        _check_values(text, data[words])
        chosen = data.eval(text, engine="python")
        if not isinstance(chosen, pd.Series) or not pd.api.types.is_bool_dtype(chosen):
            raise ValueError("it is not a condition")
    except InputError:
        raise
    except Exception as error:  # pandas lets through whatever a mistyped expression makes it raise.
        raise InputError(
            f'Cannot use the subset {expression!r} ({str(error).partition(" (<")[0]}). Write it as in "age '
            ">= 50 and sex == 'f'\"."
        ) from error
    chosen &= data.notna().all(axis=1)
    if not chosen.any():
        raise InputError(f"No sample is in the subset {expression!r}.")
    for name in used.values():
        # A code does harm only in a sample that is kept, and none if the subset asks for it by name.
        coded = sheet[name][chosen & codes_in(sheet[name], names_labels(name))]
        named = [_is_named(str(code), expression) for code in coded]
        refuse_codes(coded.loc[[not is_named for is_named in named]], " If it is a real value, name it in the subset.")
    journal.count("samples_outside_subset", (~chosen).sum())
    journal.note(f"Kept the {chosen.sum():,} of {len(chosen):,} samples with {expression}.")
    return sheet[chosen]


def alias_subset(expression: str, names: list[str]) -> tuple[str, dict[str, str]]:
    """The expression in Python's syntax with an alias for each column, and the column behind each alias."""
    text = _R_LOGICAL.sub(lambda match: match[0].title() if match[1] else match[0], expression)
    text, used = alias_columns(text, names, "The subset")
    return _R_SYNTAX.sub(_as_python, _R_IS_PRESENT.sub(r"(\1 == \1)", text)), used


def _as_python(match: re.Match[str]) -> str:
    return _R_OPERATORS.get(match[0], match[0]) if match["values"] is None else f"[{match['values']}]"


def _comparable(cells: pd.Series) -> pd.Series:
    if names_labels(cells.name):
        check_digits_kept(cells)
    column = typed(cells)
    if not pd.api.types.is_numeric_dtype(column) and not isinstance(column.dtype, pd.CategoricalDtype):
        refuse_codes(cells[codes_in(cells) & (column.dropna().map(is_number).mean() > 0.5)], "")
        if not names_labels(cells.name):
            check_text_among_numbers(column)
    return column


def _is_named(code: str, expression: str) -> bool:
    value = re.escape(code.strip().removesuffix(".0"))
    return bool(re.search(rf"(?i)(==|[\[,]|\bc\()\s*['\"]?{value}(?![\w.])", expression))


def _check_comparisons(tree: ast.Expression, words: dict[str, str]) -> None:
    """Allow only comparisons, and none of text with a number, which would hold for all samples or for none."""
    for node in ast.walk(tree):
        if not isinstance(node, _COMPARISONS_ONLY):
            raise ValueError("only comparisons of columns and values are allowed")
        if isinstance(node, ast.Compare):
            parts = list(ast.walk(node))
            columns = [words[part.id] for part in parts if isinstance(part, ast.Name) and part.id in words]
            if columns and any(isinstance(part, ast.Constant) and not isinstance(part.value, str) for part in parts):
                raise ValueError(f"{columns[0]} holds text, so its values need quotes")
    check_constants(tree)


def _check_conditions(node: ast.expr, columns: dict[str, pd.Series]) -> None:
    """Refuse a column that stands alone, and ``<`` or ``>`` on a factor whose levels are not in alphabetical order."""
    match node:
        case ast.BoolOp(values=parts):
            for part in parts:
                _check_conditions(part, columns)
        case ast.UnaryOp(operand=part):
            _check_conditions(part, columns)
        case ast.Name(alias) if alias in columns:
            raise ValueError(f"{columns[alias].name} is not a condition until it is compared with a value")
        case ast.Compare(ops=signs) if any(isinstance(sign, ast.Lt | ast.LtE | ast.Gt | ast.GtE) for sign in signs):
            for cells in (columns[alias[0]] for alias in ALIAS.finditer(ast.unparse(node))):
                if isinstance(cells.dtype, pd.CategoricalDtype):
                    levels = cells.cat.categories.to_series().astype(str)
                    if not as_read(levels).is_monotonic_increasing:
                        raise InputError(
                            f"The subset would compare the levels of {cells.name} ({listing(levels)}) alphabetically. "
                            f"List those that you want, as in {cells.name} in {levels.tolist()[-2:]}."
                        )


def _check_values(text: str, words: pd.DataFrame) -> None:
    for value in _QUOTED.findall(text):
        if not words.isin([value[1:-1]]).any(axis=None):
            seen = listing(words.stack().dropna().unique(), 10)
            raise InputError(f"The subset has {value}, which is not a text value of its columns (those are: {seen}).")
