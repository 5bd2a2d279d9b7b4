"""Which parameters of a kernel it uses at all, and which it must know while it is compiled."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ninetoothed._errors import Origin
from ninetoothed._frontend.function import Function, is_from_triton
from ninetoothed._targets.triton import jit

# For functions and methods of Triton's, the first and the last position of the arguments that must
# be constants. A method's are one further left. A use that is not listed shows when compiling.
_ALL = (0, 99)
_CONSTANT_POSITIONS = {
    **dict.fromkeys(("arange", "static_range", "static_assert", "constexpr", "zeros"), _ALL),
    **dict.fromkeys(("float", "int"), _ALL),
    **dict.fromkeys(("reshape", "view", "broadcast_to", "topk", "histogram"), (1, 99)),
    **dict.fromkeys(("multiple_of", "max_contiguous", "max_constancy"), (1, 1)),
    "full": (0, 0),
    "make_block_ptr": (4, 5),
    "make_tensor_descriptor": (3, 3),
}
_CONSTANT_KEYWORDS = ("block_shape", "order", "num_stages", "loop_unroll_factor", "axis")
_KNOWN_OF_ANY_BLOCK = ("shape", "dtype", "type", "numel")


@dataclass(frozen=True)
class ParameterUses:
    mentioned: frozenset[str]
    constant: Mapping[str, Origin]
    """Those that must be constants, each with a line that shows why."""


@functools.lru_cache(maxsize=256)
def parameter_uses(python_function: Any) -> ParameterUses:
    function = Function(python_function)
    nodes = [node for statement in function.definition.body for node in ast.walk(statement)]
    constant: dict[str, Origin] = {}
    for expression, origin in _constant_expressions(function, nodes):
        for name in _names_in(expression):
            constant.setdefault(name, origin)
    # What a constant is worked out from must be constant too. Locals come after what they use.
    for node in sorted(_definitions(nodes), key=lambda each: -each.lineno):
        if isinstance(node.target, ast.Name) and node.value and node.target.id in constant:
            for name in _names_in(node.value):
                constant.setdefault(name, constant[node.target.id])
    mentioned = frozenset(node.id for node in nodes if isinstance(node, ast.Name))
    return ParameterUses(mentioned, constant)


def _definitions(nodes: list[ast.AST]) -> Iterator[ast.AnnAssign]:
    """Only an annotated local stays a constant."""
    return (node for node in nodes if isinstance(node, ast.AnnAssign))


def _constant_expressions(
    function: Function, nodes: list[ast.AST]
) -> Iterator[tuple[ast.AST, Origin]]:
    for node in nodes:
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow):
            yield node, Origin(function.file, node.lineno)
        if not isinstance(node, ast.Call):
            continue
        here, callee = Origin(function.file, node.lineno), function.resolve(node.func)
        decorator = jit.decorator_of(callee)
        if decorator in jit.KERNEL_DECORATORS and not is_from_triton(callee.fn):
            needed = {} if callee.fn is function.python else parameter_uses(callee.fn).constant
            passed = [*zip(callee.arg_names, node.args, strict=False)]
            passed += [(each.arg, each.value) for each in node.keywords]
            yield from ((value, needed[name]) for name, value in passed if name in needed)
        elif decorator not in (None, *jit.KERNEL_DECORATORS):
            yield node, here
        else:
            name = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
            first, last = _CONSTANT_POSITIONS.get(name, (0, -1))
            is_method = isinstance(node.func, ast.Attribute) and not callable(callee)
            for position, argument in enumerate(node.args, start=int(is_method)):
                if first <= position <= last:
                    yield argument, here
            for each in node.keywords:
                if each.arg in _CONSTANT_KEYWORDS or (each.arg == "shape" and first < 2 <= last):
                    yield each.value, here


def _names_in(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Name):
        yield node.id
    elif not (isinstance(node, ast.Attribute) and node.attr in _KNOWN_OF_ANY_BLOCK):
        for child in ast.iter_child_nodes(node):
            yield from _names_in(child)
