"""The one signature of `<op>_run`, which serves every point of the grid."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Sequence

from ninetoothed._errors import UserError
from ninetoothed._launch.launch import Parameter
from ninetoothed._package.operator import Operator

_Sizes = tuple[int | None, ...]


def slots(operator: Operator) -> list[dict[str, str]]:
    """Each parameter's name, and its type in `<op>_run`: array, double, int64 or omitted."""
    lists = [point.specialization.parameters for point in operator.points]
    if not lists:
        raise UserError(f"the grid of {operator.name} has no points")
    for parameters in lists:
        if len(parameters) != len(lists[0]):
            first, other = (", ".join(p.name for p in each) for each in (lists[0], parameters))
            raise UserError(
                f"the application of {operator.name} takes ({first}) at one point of the grid and "
                f"({other}) at another. One C signature serves all points, so make two operators."
            )
    return [
        {"name": column[0].name, "type": _slot_type(column)} for column in zip(*lists, strict=True)
    ]


def open_keys(operator: Operator) -> list[bool]:
    """For each grid parameter, whether two of its values can suit the very same arrays."""
    is_array = [slot["type"] == "array" for slot in slots(operator)]
    rivals: dict[object, dict[_Sizes, list[list[int]]]] = defaultdict(lambda: defaultdict(list))
    for point in operator.points:
        arrays = list(itertools.compress(point.specialization.parameters, is_array))
        types = tuple((array.dtype, len(array.shape)) for array in arrays)
        sizes = tuple(size for array in arrays for size in array.shape)
        rivals[types][sizes].append([value.key for value in point.values])

    is_open = [False] * len(operator.grid)
    for by_sizes in rivals.values():
        for left, right in itertools.combinations_with_replacement(by_sizes, 2):
            if all(a is None or b is None or a == b for a, b in zip(left, right, strict=True)):
                for position, keys in enumerate(
                    zip(*by_sizes[left], *by_sizes[right], strict=True)
                ):
                    is_open[position] |= len(set(keys)) > 1
    return is_open


def _slot_type(column: Sequence[Parameter]) -> str:
    kinds = {parameter.kind for parameter in column}
    if kinds >= {"array", "constant"}:
        raise UserError(
            f"{column[0].name} is an array at one point of the grid and a constexpr at another. "
            "One C signature serves all points, so make two operators."
        )
    if "array" in kinds:
        return "array"
    dtypes = [p.dtype for p in column if p.kind == "scalar" and p.dtype]
    if not dtypes:
        return "omitted"
    return "double" if any(dtype.is_float for dtype in dtypes) else "int64"
