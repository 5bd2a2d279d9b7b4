"""An expression in the user's own names, for a message or a guard's description."""

from __future__ import annotations

from collections.abc import Mapping

from ninetoothed._functions.conditions import Rounded, variables_of
from ninetoothed._launch.launch import Size
from ninetoothed._launch.steps import FromReal
from ninetoothed._symbolic.expression import Expression

_SIGNS = {"add": "+", "multiply": "*", "floor_divide": "//", "modulo": "%"}
_LONGEST = 60
"""In nodes. A longer expression would explain nothing."""


def spell(expression: Expression, names: Mapping[object, str]) -> str:
    if expression.nodes > _LONGEST or isinstance(expression.value, FromReal):
        used = sorted({names.get(key, "a size") for key in variables_of(expression)})
        return f"a formula of {', '.join(used)}"

    def inner(part: Expression) -> str:
        is_bare = part.operation in ("constant", "variable", "minimum", "maximum")
        return spell(part, names) if is_bare else f"({spell(part, names)})"

    operation, operands, key = expression.operation, expression.operands, expression.value
    if isinstance(key, Rounded):
        text = spell(key.operand, names)
        return f"next_power_of_2({text})" if key.kind == "power" else f"ceil(log2({text}))"
    if not operands:
        return str(key) if expression.is_constant else names.get(key, "a size")
    if operation in _SIGNS:
        return f" {_SIGNS[operation]} ".join(map(inner, operands)).replace("+ -", "- ")
    left, right = operands
    if operation in ("minimum", "maximum"):
        if all(each.lower >= 0 and each.upper <= 1 for each in operands):
            word = "and" if operation == "minimum" else "or"
            return f"({spell(left, names)} {word} {spell(right, names)})"
        return f"{operation[:3]}({spell(left, names)}, {spell(right, names)})"
    if operation == "equal":
        if right == 0 and left.operation == "equal":
            return " != ".join(spell(each, names) for each in left.operands)
        return f"{spell(left, names)} == {spell(right, names)}"
    if left.is_constant:
        return f"{spell(right, names)} > {left.value}"
    if right.is_constant:
        return f"{spell(left, names)} <= {right.value - 1}"
    return f"{spell(left, names)} < {spell(right, names)}"


def advice(subject: Expression, names: Mapping[object, str]) -> str:
    """How to give an expression fewer values."""
    keys = variables_of(subject)
    sizes = sorted({names[key] for key in keys if isinstance(key, Size)})
    others = sorted({names.get(key, "it") for key in keys if not isinstance(key, Size)})
    if not sizes:
        return f"Limit {' and '.join(others)} with an `assert`, or pass a fixed number."
    example = sizes[0] if sizes[0].isidentifier() else "n"
    return (
        f"In `premake`, give {' and '.join(f'`{size}`' for size in sizes)} a fixed size or narrow "
        f'bounds, as in `Symbol("{example}", upper_bound=...)`.'
    )
