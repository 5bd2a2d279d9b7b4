"""Refuses a kernel whose result would change if its elements were grouped in another way."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from ninetoothed._errors import KernelError, Origin
from ninetoothed._frontend import body
from ninetoothed._layout.axes import Affine
from ninetoothed._layout.layout import Layout
from ninetoothed._specialize.elementwise.application import shape_argument
from ninetoothed._specialize.program import Program

# A list of what is allowed, so that a function of a later Triton is refused until it is known.
_LANE_WISE = """abs add assume broadcast broadcast_to cast cdiv ceil clamp constexpr cos
    device_assert device_print div_rn erf exp exp2 fdiv floor fma full inline_asm_elementwise log
    log2 logical_and logical_or map_elementwise maximum minimum mul pair_uniform_to_normal philox
    rand rand4x randint randint4x randn randn4x range rsqrt sigmoid sin sqrt sqrt_rn static_assert
    static_print static_range sub to uint_to_uniform_float umulhi where zeros zeros_like"""
_ALLOWED_CALLS = frozenset(_LANE_WISE.split())
# Types, enums and modules, known by name so that a warm build need not import Triton.
_NOT_A_FUNCTION = re.compile(r"(u?int|b?float)\d\w*|[A-Z]\w*|dtype|tensor|math|extra")


def require_elementwise(program: Program, translated: body.Body) -> None:
    for reason, origin in _faults(program, translated):
        raise KernelError(
            f"BROADCAST needs an element-wise kernel, but {reason}. Change that, or build the "
            "operator without BROADCAST",
            origin or program.kernel.application.origin,
        )


def is_elementwise(program: Program, translated: body.Body) -> bool:
    return not any(_faults(program, translated))


def _faults(program: Program, translated: body.Body) -> Iterator[tuple[str, Origin | None]]:
    for statement in body.walk([*translated.statements, *translated.functions]):
        if reason := _statement_fault(statement, program):
            yield reason, statement.origin
    yield from ((reason, None) for reason in _arrangement_faults(program))


def _statement_fault(statement: body.Statement, program: Program) -> str | None:
    match statement:
        case body.Load(access=access) | body.Store(access=access):
            if access.in_source or not all(isinstance(x, body.Lanes) for x in access.subscripts):
                return f"this subscripts `{program.kernel.parameters[access.parameter]}`"
        case body.Offsets():
            return "this asks where its elements lie"
        case body.SizeQuery():
            return "this uses a size as a value"
        case body.SourceQuery(kind=kind) if kind != "scalar":
            return f"this uses an array's {kind}"
        case body.Line(text=text) if not text.startswith("@"):
            return next(_code_faults(ast.parse(text)), None)
        case body.Suite(header=header) if header != "else":
            return next(_code_faults(ast.parse(f"{header}: pass")), None)
    return None


def _code_faults(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Call(ast.Attribute(owner, name)):
            asks_about_dtype = name.startswith(("is_", "get_"))
            in_libdevice = ast.unparse(owner).endswith("libdevice")
            if not (name in _ALLOWED_CALLS or asks_about_dtype or in_libdevice):
                yield f"`{name}` does not work on each element alone"
        case ast.Attribute(ast.Name("tl"), name) if name not in _ALLOWED_CALLS:
            # A function that is passed to a helper is called there by another name.
            if not _NOT_A_FUNCTION.fullmatch(name):
                yield f"`{name}` does not work on each element alone"
        case ast.Attribute(_, "shape" | "numel" | "T" as name):
            yield f"`.{name}` depends on how the elements are grouped into blocks"
        case ast.Subscript(_, key) if not (isinstance(key, ast.Constant) and key.value is not None):
            yield "this subscripts a block"
    shape = shape_argument(node)
    for child in ast.iter_child_nodes(node):
        if shape is None or shape not in (child, getattr(child, "value", None)):
            yield from _code_faults(child)


def _arrangement_faults(program: Program) -> Iterator[str]:
    names = program.kernel.parameters
    firsts: dict[int, int] = {}
    for parameter in program.touched:
        layout = program.layouts[parameter]
        if not _is_plain(layout):
            yield f"the arrangement does more to `{names[parameter]}` than flatten and tile it"
        squeezed = (x.axis for x in layout.definitions if isinstance(x, Affine) and not x.terms)
        if any(program.sizes(parameter, axis.size) != 1 for axis in squeezed):
            yield f"the arrangement squeezes a dimension of `{names[parameter]}` that is not 1"
        first = firsts.setdefault(len(layout.source), parameter)
        if repr(layout.tiling) != repr(program.layouts[first].tiling):
            yield f"the arrangement tiles `{names[first]}` and `{names[parameter]}` differently"


def _is_plain(layout: Layout) -> bool:
    """Whether the blocks hold each element once, in order."""
    if layout.tiling is None:
        return layout.levels == (layout.source,)
    tiles = (x.terms for x in layout.definitions if isinstance(x, Affine) and x.terms)
    return all(gap == 1 and repr(step) == repr(inner.size) for (_, step), (inner, gap) in tiles)
