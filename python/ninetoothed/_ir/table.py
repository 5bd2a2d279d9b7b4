"""The table of operations: for each, its types, its effects, its use of lanes and its spelling.

A *lane* is one position in a block. An *effect* is anything that an operation does, or depends on,
besides computing its results from its operands. An operation with no effects is *pure*: it may be
moved, repeated or dropped. A function of Triton's that is not listed here is *opaque*: it works,
but every pass must assume that it does anything.
"""

from __future__ import annotations

import enum
import functools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ninetoothed._ir import rules


class Effect(enum.Enum):
    READS = "reads memory"
    WRITES = "writes memory"
    SEES_GRID = "depends on which program runs it"
    VISIBLE = "must stay as it is written: it prints, checks, waits, or tells Triton something"


class LaneUse(enum.Enum):
    EACH = "each lane of a result comes from the same lane of the operands"
    FILLS = "it repeats a value to fill a shape"
    MOVES = "it rearranges the lanes of one block"
    REDUCES = "it combines the lanes along an axis"
    MIXES = "anything else"


@dataclass(frozen=True)
class Definition:
    name: str
    spelling: str | None
    """A function, `tl.exp`; a method of the first operand, `.item`; or an operator, `{} + {}`.
    With None, a pass must replace the operation, or the printer knows it by name."""
    lanes: LaneUse
    rule: Callable[..., Any] | None = None
    """Gives the types of the results. With none, whoever adds the operation does, or Triton."""
    effects: frozenset[Effect] = frozenset()
    on_numbers: Callable[..., Any] | None = None
    """The same operation in Python."""
    needs_wide_floats: bool = False
    """Triton refuses 16-bit floats in it, so the frontend converts them to float32."""

    @property
    def is_operator(self) -> bool:
        return "{}" in (self.spelling or "")


TABLE: dict[str, Definition] = {}

READS, WRITES, SEES_GRID, VISIBLE = Effect
EACH, FILLS, MOVES, REDUCES, MIXES = LaneUse


def _define(
    names: str,
    lanes: LaneUse,
    rule: Callable[..., Any] | None = None,
    *effects: Effect,
    spelling: str | None = "",
    **facts: Any,
) -> None:
    """By default, each of the names is a function of `triton.language`."""
    for name in names.split():
        spelt = f"tl.{name}" if spelling == "" else spelling
        TABLE[name] = Definition(name, spelt, lanes, rule, frozenset(effects), **facts)


def _sigmoid(x: float) -> float:
    return 1 / (1 + math.exp(-x))


# Python's operators.
for _name, _spelling, _rule, _function in (
    ("add", "{} + {}", rules.addition, operator.add),
    ("subtract", "{} - {}", rules.addition, operator.sub),
    ("multiply", "{} * {}", rules.arithmetic, operator.mul),
    ("divide", "{} / {}", rules.division, operator.truediv),
    ("floor_divide", "{} // {}", rules.floor_division, operator.floordiv),
    ("modulo", "{} % {}", rules.remainder, operator.mod),
    ("shift_left", "{} << {}", rules.bitwise, operator.lshift),
    ("shift_right", "{} >> {}", rules.bitwise, operator.rshift),
    ("and", "{} & {}", rules.bitwise, operator.and_),
    ("or", "{} | {}", rules.bitwise, operator.or_),
    ("xor", "{} ^ {}", rules.bitwise, operator.xor),
    ("equal", "{} == {}", rules.comparison, operator.eq),
    ("not_equal", "{} != {}", rules.comparison, operator.ne),
    ("less", "{} < {}", rules.comparison, operator.lt),
    ("less_equal", "{} <= {}", rules.comparison, operator.le),
    ("greater", "{} > {}", rules.comparison, operator.gt),
    ("greater_equal", "{} >= {}", rules.comparison, operator.ge),
    ("negate", "-{}", rules.unchanged, operator.neg),
    ("invert", "~{}", rules.inversion, operator.invert),
):
    _define(_name, EACH, _rule, spelling=_spelling, on_numbers=_function)

# Functions of each lane.
_define("abs", EACH, rules.unchanged, on_numbers=abs)
_define("maximum", EACH, rules.extreme, on_numbers=max)
_define("minimum", EACH, rules.extreme, on_numbers=min)
_define("where", EACH, rules.where, on_numbers=lambda condition, x, y: x if condition else y)
_define("cast", EACH, rules.cast, on_numbers=lambda x, dtype: x)
for _name in "ceil cos erf exp exp2 floor log log2 sin sqrt".split():  # noqa: SIM905
    _function = getattr(math, _name)
    _define(_name, EACH, rules.float_function, on_numbers=_function, needs_wide_floats=True)
_define("rsqrt", EACH, rules.float_function, needs_wide_floats=True)
_define("sigmoid", EACH, rules.float_function, on_numbers=_sigmoid, needs_wide_floats=True)
_define("clamp", EACH, on_numbers=lambda x, least, greatest: min(max(x, least), greatest))
_define("sqrt_rn", EACH, needs_wide_floats=True)
_define("broadcast div_rn fdiv fma umulhi swizzle2d", EACH)
_define("rand rand4x randint randint4x randn randn4x", EACH)
_define("philox pair_uniform_to_normal uint_to_uniform_float", EACH)
_define("program_id num_programs", EACH, rules.program_number, SEES_GRID)
_define("inline_asm_elementwise map_elementwise", EACH, None, VISIBLE)
_define("assume device_assert device_print", EACH, None, VISIBLE)

# Shapes.
_define("full", FILLS, rules.full)
_define("broadcast_to", FILLS, rules.broadcast_to)
_define("expand_dims", MOVES, rules.expand_dims)
_define("reshape", MOVES, rules.reshape)
_define("trans", MOVES, rules.transpose)
_define("item", MOVES, rules.item, spelling=".item")
_define("flip permute ravel", MOVES)

# Functions of many lanes.
_define("sum", REDUCES, rules.total)
_define("max min", REDUCES, rules.greatest)
_define("argmax argmin reduce reduce_or xor_sum", REDUCES)
_define("arange", MIXES, rules.arange)
_define("dot", MIXES, rules.dot)
_define("sort", MIXES, rules.sort)
_define("associative_scan bitonic_merge cat cumprod cumsum dot_scaled gather histogram", MIXES)
_define("interleave join softmax split topk view", MIXES)
_define("max_constancy max_contiguous multiple_of", MIXES, None, VISIBLE)

# Memory, through pointers and descriptors.
_define("load", MIXES, None, READS)
_define("store", MIXES, None, WRITES)
for _name in "add and cas max min or xchg xor".split():  # noqa: SIM905
    _define(f"atomic_{_name}", MIXES, None, READS, WRITES)
_define("advance make_block_ptr make_tensor_descriptor", MIXES)
_define("descriptor_shape", MIXES, spelling="{}.shape[{}]")
_define("descriptor_strides", MIXES, spelling="{}.strides[{}]")
_define("load_tensor_descriptor", MIXES, None, READS)
_define("store_tensor_descriptor", MIXES, None, WRITES)
_define("debug_barrier", MIXES, rules.nothing, VISIBLE)

# The kernel's parameters. These stay abstract until a pass gives them addresses.
# The first five have the options `access` and `indices`.
_define("read", MIXES, None, READS, spelling=None)
_define("write", MIXES, None, WRITES, spelling=None)  # (value), and perhaps the option `mask`
_define("inside", MIXES, spelling=None)  # Which lanes of a `read` are not masked.
_define("offsets offsets_inside", MIXES, spelling=None)  # (dimension), which may be None
_define("size", MIXES, spelling=None)  # (expression), and the option `of_source`
_define("stride", MIXES, spelling=None)  # (parameter, dimension)
_define("data_ptr", MIXES, spelling=None)  # (parameter)
_define("scalar", EACH, spelling=None)  # (parameter)

# Control flow. Its effects are those of the operations inside.
# if (condition): two blocks, each of which yields the results.
# for (start, stop, step, *carried): the block takes a counter and the carried values, and yields
#     the next ones. The options are those of `tl.range`.
# while (*carried): the same with no counter. It goes on while the first carried value is true.
_define("if for while", EACH, spelling=None)
_define("call", MIXES, spelling=None)  # (function, *arguments), for a function that is pure


@functools.cache
def find(name: str) -> Definition:
    """`name` is in the table, or is spelt out: `libdevice.pow`, `tl.extra.cuda.smid`, `.load`."""
    if name in TABLE:
        return TABLE[name]
    if name.startswith("libdevice."):
        function = getattr(math, name.removeprefix("libdevice."), None)
        return Definition(name, name, EACH, on_numbers=function, needs_wide_floats=True)
    return Definition(name, name, MIXES, effects=frozenset(Effect))
