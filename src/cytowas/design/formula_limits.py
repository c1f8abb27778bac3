"""Refuses formulas that would take hours or all memory, before anything is expanded or evaluated."""

import ast
import math
import operator
from collections.abc import Callable, Collection
from typing import Any

# The largest designs in use have a few hundred columns, and splines a dozen degrees of freedom.
MOST_TERMS, MOST_IN_INTERACTION, MOST_DEGREES = 5000, 6, 100
_WITH_DEGREES = ("bs", "cr", "ns", "poly")
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: math.pow,
}
_SYNTAX = (
    *(ast.Call, ast.keyword, ast.Name, ast.Attribute, ast.Constant, ast.List, ast.Tuple),
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.BitAnd, ast.unaryop, ast.cmpop, ast.expr_context, *_ARITHMETIC),
)


def check_expansion(terms: str) -> None:
    """Raise ``ValueError`` if the right-hand side of a formula multiplies out to too many terms."""
    # With these two operators respelt, a formula is a Python expression.
    tree = ast.parse(" ".join(terms.replace(":", "@").replace("%in%", "/").split()), mode="eval")
    if _products(tree.body) > MOST_TERMS:
        raise ValueError(f"it multiplies out to over {MOST_TERMS:,} terms, which is the limit")


def check_factor(expression: ast.expr, functions: Collection[str]) -> None:
    """Raise ``ValueError`` unless a term's factor is modest arithmetic, with calls of these ``functions``."""
    for node in ast.walk(expression):
        if not isinstance(node, _SYNTAX):
            raise ValueError("only columns, numbers, arithmetic and functions are allowed")
    check_constants(expression)
    for call in (node for node in ast.walk(expression) if isinstance(node, ast.Call)):
        if (name := ast.unparse(call.func).removeprefix("np.")) not in functions:
            raise ValueError(
                f"{name} is not one of the functions {', '.join(functions)}; for a baseline, see --baseline"
            )
        sizes = [*call.args[1:], *(word.value for word in call.keywords if word.arg in ("df", "degree"))]
        for size in sizes if name in _WITH_DEGREES else ():
            if not isinstance(size, ast.List | ast.Tuple) and not (_value(size) or math.inf) <= MOST_DEGREES:
                raise ValueError(f"the degrees of {name} must be a number from 1 to {MOST_DEGREES}")


def check_constants(expression: ast.AST) -> None:
    """Raise ``ValueError`` for arithmetic on constants that Python would carry out at any size."""
    for node in ast.walk(expression):
        if isinstance(node, ast.BinOp) and not any(_is_column(part) for part in ast.walk(node)):
            _value(node)


def _is_column(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and node.id.startswith("_v")


def _value(node: ast.expr) -> float | None:
    """A constant's value in floating point, which overflows at once where integers would grow."""
    match node:
        case ast.Constant(int() | float() as number):
            return float(number)
        case ast.UnaryOp(sign, operand) if (value := _value(operand)) is not None:
            return -value if isinstance(sign, ast.USub) else value
        case ast.Call() if not any(map(_is_column, ast.walk(node))):
            # Taken as its argument, which I() returns and which bounds log, sqrt and abs.
            return _value(node.args[0]) if node.args else None
        case ast.BinOp(left, operation, right):
            sides = _value(left), _value(right)
            if None in sides or type(operation) not in _ARITHMETIC:
                raise ValueError("arithmetic needs numbers")
            try:
                return _ARITHMETIC[type(operation)](*sides)
            except ArithmeticError:
                raise ValueError(f"{ast.unparse(node)} is too large a number") from None
    return None


def _products(node: ast.expr) -> float:
    """How many terms the parser forms, repeats included."""
    if isinstance(node, ast.UnaryOp):
        return _products(node.operand)
    if isinstance(node, ast.List):
        return sum(map(_products, node.elts))
    if not isinstance(node, ast.BinOp):
        return 1
    left, right = _products(node.left), _products(node.right)
    if isinstance(node.op, ast.Pow):
        if (power := _value(node.right) or 1) > MOST_IN_INTERACTION:
            raise ValueError(f"an interaction may have at most {MOST_IN_INTERACTION} variables")
        return min(left, MOST_TERMS + 1) ** power
    return {ast.MatMult: left * right, ast.Mult: left + right + left * right}.get(type(node.op), left + right)
