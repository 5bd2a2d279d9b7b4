"""The rules that the IR obeys after every pass."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from ninetoothed._targets.cpu.ir.elementwise import CASTS, COMPARISONS, ELEMENTWISE
from ninetoothed._targets.cpu.ir.nodes import Block, Operation, Type, Value

_INDEX = Type("i64")
_CONDITION = Type("bool")


class VerificationError(AssertionError):
    """A fault in one of our passes, never in the user's kernel."""


def verify(block: Block, visible: frozenset[Value] = frozenset()) -> None:
    """Check that each value is defined before its uses, and that types and shapes agree."""
    names = [operation.name for operation in block.operations]
    if names.count("yield") != 1 or names[-1] != "yield":
        raise VerificationError("a block must end with its only yield")
    defined = {*visible, *block.arguments}
    for operation in block.operations:
        if any(value.literal is None and value not in defined for value in operation.operands):
            raise VerificationError(f"{operation.name} uses a value that is not in scope")
        rule = _elementwise if operation.name in ELEMENTWISE else _RULES.get(operation.name)
        if rule is None:
            raise VerificationError(f"there is no operation named {operation.name}")
        for region in operation.regions:
            verify(region, frozenset(defined))
        if not rule(operation) or any(1 in result.shape for result in operation.results):
            signature = f"{_types(operation.operands)} -> {_types(operation.results)}"
            raise VerificationError(f"{operation.name} cannot have the types {signature}")
        defined.update(operation.results)


def _types(values: Iterable[Value]) -> list[Type]:
    return [value.type for value in values]


def _scalars(values: Iterable[Value]) -> list[Type]:
    return [Type(value.element) for value in values]


def _elements(values: Iterable[Value]) -> list[str]:
    return [value.element for value in values]


def _one_shape(operation: Operation) -> bool:
    return len({value.shape for value in operation.operands + operation.results}) <= 1


def _has_signature(region: Block, arguments: list[Type], yielded: list[Type]) -> bool:
    return _types(region.arguments) == arguments and _types(region.yielded) == yielded


def _elementwise(operation: Operation) -> bool:
    name, elements = operation.name, _elements(operation.operands)
    if not _one_shape(operation) or ELEMENTWISE[name].arity not in (None, len(elements)):
        return False
    if name in CASTS or name == "external" or name.startswith(("widen", "narrow")):
        return "bool" not in (*elements, operation.result.element)
    if name == "select":
        return elements == ["bool", operation.result.element, operation.result.element]
    expected = "bool" if name in COMPARISONS else elements[0]
    allowed = elements[0] != "bool" or name in ("and", "or", "xor")
    return allowed and len(set(elements)) == 1 and operation.result.element == expected


def _load(operation: Operation) -> bool:
    expected = ["i64", "bool", operation.result.element]
    return _one_shape(operation) and _elements(operation.operands) == expected


def _store(operation: Operation) -> bool:
    return _one_shape(operation) and _elements(operation.operands)[::2] == ["i64", "bool"]


def _accumulate(operation: Operation) -> bool:
    address, value = operation.operands
    return address.type == _INDEX and value.element != "bool"


def _view(operation: Operation) -> bool:
    axes, result = operation.attributes["axes"], operation.result
    source = Type(result.element, tuple(result.shape[axis] for axis in axes))
    return len(set(axes)) == len(axes) and _types(operation.operands) == [source]


def _combining(operation: Operation) -> bool:
    axis, shape = operation.attributes["axis"], operation.operands[0].shape
    kept = shape[:axis] + shape[axis + 1 :] if operation.name == "reduce" else shape
    scalars = _scalars(operation.operands)
    return (
        0 <= axis < len(shape)
        and all(operand.shape == shape for operand in operation.operands)
        and _types(operation.results) == [Type(scalar.element, kept) for scalar in scalars]
        and _has_signature(operation.regions[0], scalars * 2, scalars)
    )


def _dot(operation: Operation) -> bool:
    batch, m, n, k = operation.attributes["sizes"]
    counts = [operand.type.count for operand in operation.operands]
    return (
        counts == [batch * m * k, batch * k * n, batch * m * n]
        and ("formats" in operation.attributes or len(set(_elements(operation.operands))) == 1)
        and operation.result.type == operation.operands[2].type
    )


def _if(operation: Operation) -> bool:
    branches = [_has_signature(each, [], _types(operation.results)) for each in operation.regions]
    return _types(operation.operands) == [_CONDITION] and branches == [True, True]


def _for(operation: Operation) -> bool:
    counter, carried = operation.operands[0].type, _types(operation.results)
    return _types(operation.operands) == [counter] * 3 + carried and _has_signature(
        operation.regions[0], [counter, *carried], carried
    )


def _while(operation: Operation) -> bool:
    before, after = operation.regions
    initial, results = _types(operation.operands), _types(operation.results)
    return _has_signature(before, initial, [_CONDITION, *results]) and _has_signature(
        after, results, initial
    )


def _nest(operation: Operation) -> bool:
    indices = [_INDEX] * len(operation.operands)
    return (
        _types(operation.operands) == indices
        and _has_signature(operation.regions[0], indices, [])
        and not any(value.shape for inner in operation.walk() for value in inner.results)
    )


def _map(operation: Operation) -> bool:
    arguments, yielded = _scalars(operation.operands), _scalars(operation.results)
    return _one_shape(operation) and _has_signature(operation.regions[0], arguments, yielded)


_RULES: dict[str, Callable[[Operation], bool]] = {
    "load": _load,
    "store": _store,
    "view": _view,
    "reduce": _combining,
    "scan": _combining,
    "dot": _dot,
    "if": _if,
    "for": _for,
    "while": _while,
    "nest": _nest,
    "probe": _nest,
    "map": _map,
    "iota": lambda each: each.result.type.is_integer and len(each.result.shape) == 1,
    "take": lambda each: each.result.type == Type(each.operands[0].element, each.operands[1].shape),
    "sort": lambda each: _types(each.operands) == _types(each.results),
    "atomic": lambda each: _one_shape(each) and _elements(each.operands[:2]) == ["i64", "bool"],
    "accumulate": _accumulate,
    "overlap": lambda each: _types(each.operands) == [_INDEX, _CONDITION] * 2,
    "runs": lambda each: _has_signature(each.regions[0], [_INDEX], [_INDEX]),
    "fold": lambda each: _types(each.operands[1 : 1 + len(each.results)]) == _types(each.results),
    "print": _one_shape,
    **dict.fromkeys(
        ("program_id", "program_count", "allocate", "stream"), lambda e: not e.operands
    ),
    **dict.fromkeys(
        ("yield", "histogram", "call", "local", "lanes", "vectors", "parts"), lambda _: True
    ),
}
