"""Sample-sheet columns inside an expression that the user typed: a formula or a subset."""

import re

from cytowas.errors import InputError, listing

ALIAS = re.compile(r"\b_v(\d+)_")
_LEXEME = re.compile(r"`([^`]*)`|('[^']*'|\"[^\"]*\")|([^\W\d][\w.]*)(\s*[(=](?!=))?|\d[\w.]*|.", re.DOTALL)
_SPACED = re.compile(r"\w[\w.]*(( +[\w.]+)+|( +[\w.]+)* +\([^`()]*\))")
_R_FUNCTIONS = {"factor": "C", "as.factor": "C", "as.numeric": "I"}
_KEYWORDS = ("True", "False", "None", "and", "or", "not", "in")


def alias_columns(expression: str, names: list[str], role: str) -> tuple[str, dict[str, str]]:
    """Replace each column's name with a neutral one, so that no name from a file is ever evaluated.

    Returns the new expression, and the column behind each alias. Names with spaces need no backticks.
    """
    if not isinstance(expression, str):
        raise InputError(f"{role} must be text, not {type(expression).__name__}.")
    spaced = sorted((name for name in names if _SPACED.fullmatch(name)), key=len, reverse=True)
    if spaced:
        bare = rf"`[^`]*`|'[^']*'|\"[^\"]*\"|(?<![\w.])({'|'.join(map(re.escape, spaced))})(?![\w.])"
        expression = re.sub(bare, lambda match: f"`{match[1]}`" if match[1] else match[0], expression)
    used: dict[str, str] = {}

    def alias(match: re.Match[str]) -> str:
        name = match[1] or match[3]
        if match[4] and name not in _KEYWORDS:
            return _R_FUNCTIONS.get(name, name) + match[4]
        if name is None or match[4] or (name in _KEYWORDS and name not in names):
            return match[0]
        column = find_column(name, names, role)
        used[key := f"_v{names.index(column)}_"] = column
        return key

    return _LEXEME.sub(alias, expression), used


def find_column(name: str, names: list[str], role: str) -> str:
    """The column that the user means, in whatever case it was typed."""
    found = [name] if name in names else [other for other in names if other.casefold() == name.casefold()]
    if len(found) != 1:
        raise InputError(
            f"{role} names {name}, which is not a column of the sample sheet ({listing(names, 20)}). "
            "Put a name with punctuation in `backticks`, and a text value in quotes."
        )
    return found[0]
