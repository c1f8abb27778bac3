"""Rewrites a plan's formula for one exposure, and for one stratum."""

import re

from formulaic import Formula

from cytowas.design.expressions import ALIAS, alias_columns
from cytowas.design.formula_limits import check_expansion
from cytowas.design.variables import quoted
from cytowas.errors import InputError

_QUOTED = r"`[^`]*`|'[^']*'|\"[^\"]*\""
_EXPOSURE = re.compile(rf"{_QUOTED}|(?<![\w.])(exposure)(?![\w.])")
_NOT_A_COLUMN = re.compile(rf"(?i){_QUOTED}|(?<![\w.])(methylation(?![\w.])|(?:time|event)\s*=(?!=))")


def has_exposure(text: str) -> bool:
    """Whether the word ``exposure`` stands in a formula or a condition."""
    return any(match[1] for match in _EXPOSURE.finditer(text))


def mentions(test: str, column: str) -> bool:
    """Whether a term, coefficient or contrast involves the column."""
    return bool(re.search(rf"(?i)(?<![\w.]){re.escape(column)}(?![\w.])", re.sub(r"\[.*?\]", "", test)))


def with_exposure(text: str, exposure: str) -> str:
    """The text with this in place of the word ``exposure``."""
    return _EXPOSURE.sub(lambda match: exposure if match[1] else match[0], text)


def formula_for(formula: str, exposure: str) -> str:
    """The formula for one exposure. Its term comes first, and so is tested, and it is not also a covariate."""
    left, _, right = (part.strip() for part in formula.rpartition("~"))
    terms = sorted(_terms(right), key=lambda term: not has_exposure(term))
    others = [term for term in terms if term.strip("`").casefold() != exposure.strip("`").casefold()]
    return with_exposure(f"{left} ~ {' + '.join(others if has_exposure(formula) else terms)}".strip(), exposure)


def columns_in(text: str, names: list[str], role: str = "The model") -> list[str]:
    """The sample sheet's columns in a formula or a part of one. A name that is not a column is refused."""
    if "methylation" not in map(str.casefold, names) or text.rpartition("~")[0].strip():
        text = _NOT_A_COLUMN.sub(lambda match: " " if match[1] else match[0], text)
    return list(alias_columns(text, names, role)[1].values())


def without_column(formula: str, column: str, names: list[str]) -> str:
    """The formula for samples that all have one value of the column: ``~ bmi * sex + age`` becomes ``~ bmi + age``."""
    left, _, right = (part.strip() for part in formula.rpartition("~"))
    kept: list[str] = []
    for term in _terms(right):
        if column not in (used := columns_in(term, names)):
            kept.append(term)
        elif len(used) > 1:
            kept += _reduced(term, column, names)
    return f"{left} ~ {' + '.join(dict.fromkeys(kept))}".strip()


def _terms(right: str) -> list[str]:
    """The parts between plus signs that stand outside brackets and quotes."""
    terms, depth = [""], 0
    for piece in re.findall(rf"(?s){_QUOTED}|.", right):
        depth += (piece == "(") - (piece == ")")
        terms += [""] if piece == "+" and not depth else [terms.pop() + piece]
    return [term.strip() for term in terms]


def _reduced(term: str, column: str, names: list[str]) -> list[str]:
    """What an interaction expands to, without the factors that are made of the column alone."""
    if strata := re.fullmatch(r"(?is)strata\s*\((.*)\)", term):
        return [f"strata({', '.join(quoted(name) for name in columns_in(strata[1], names) if name != column)})"]
    text, used = alias_columns(term, names, "The model")
    try:
        check_expansion(text)
        expanded = [[str(factor) for factor in each.factors] for each in Formula(text, _ordering="none")]
    except Exception as error:  # formulaic lets through whatever a mistyped formula makes its parser raise.
        raise InputError(f'Cannot use the term {term!r}. Write the model as in "~ exposure * sex + age".') from error
    products = (
        ":".join(factor for factor in factors if {used[alias[0]] for alias in ALIAS.finditer(factor)} - {column})
        for factors in expanded
    )
    return [ALIAS.sub(lambda alias: quoted(used[alias[0]]), product) for product in products if product]
