"""Calls of Triton's functions, and attributes of blocks, with the liberties that we allow."""

from __future__ import annotations

import contextlib
import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

from ninetoothed._dtypes import DataType
from ninetoothed._frontend import operators, triton_objects
from ninetoothed._frontend.context import Context
from ninetoothed._frontend.meanings import (
    Extent,
    Items,
    Meaning,
    Method,
    Precise,
    Static,
    View,
    from_python,
    held,
    is_static,
    number_in,
    settled,
)
from ninetoothed._frontend.parameters import HiddenSide
from ninetoothed._frontend.reshaping import check_reshape
from ninetoothed._ir import rules, table
from ninetoothed._ir.nodes import Value
from ninetoothed._ir.probe import to_triton
from ninetoothed._ir.types import Foreign, Type, round_up_to_power_of_two

Keywords = dict[str, Meaning]

_SYNONYMS = {"sub": "subtract", "mul": "multiply", "to": "cast"}
# The arguments that Triton needs as constants, where a variable's known value will do.
_CONSTANT_KEYWORDS = frozenset(("axis", "dim", "dims", "k", "keep_dims", "descending", "reverse"))
# For a function that can return a tuple, the argument that is then a tuple too.
_SHAPES_THE_RESULT = {
    "associative_scan": (0, "input"),
    "inline_asm_elementwise": (3, "dtype"),
    "reduce": (0, "input"),
}


def call(context: Context, path: str, arguments: list[Meaning], keywords: Keywords) -> Meaning:
    """`path` is the function's name in generated code."""
    name = _SYNONYMS.get(short := path.removeprefix("tl."), short)
    if (special := _SPECIAL.get(name)) is not None:
        return call_checked(context, f"ntl.{name}", special, arguments, keywords)
    name = name if name in table.TABLE and table.TABLE[name].spelling else path
    definition = table.find(name)
    arguments, keywords = _by_rule(definition, arguments, keywords)
    keywords = {key: settled(x) if key in _CONSTANT_KEYWORDS else x for key, x in keywords.items()}
    if definition.lanes in (table.MOVES, table.REDUCES) or name in ("cumsum", "cumprod", "gather"):
        arguments[1:] = map(settled, arguments[1:])
    if name in ("sum", "max", "min") and len(arguments) == 1 and not keywords:
        # Triton cannot reduce a scalar, such as a total that no loop has made a block of yet.
        arguments[0] = block = held(context.loaded(arguments[0]))
        if not context.value(block).shape:
            arguments[0] = context.apply("expand_dims", block, Static(0))
    if definition.needs_wide_floats:
        arguments = [held(operators.widened(context, each)) for each in arguments]
    if (alone := _without_tuple_of_one(name, arguments, keywords)) is not None:
        return Items((call(context, path, *alone),))
    if any(triton_objects.users_function(x.value) for x in _statics(arguments, keywords)):
        return _call_with_function(context, name, arguments, keywords)
    if (
        len(arguments) == {"maximum": 2, "minimum": 2, "abs": 1}.get(name)
        and not keywords
        and not all(map(is_static, arguments))
    ):
        return operators.arithmetic(context, name, *arguments)
    return context.apply(name, *arguments, **keywords)


def call_checked(
    context: Context,
    name: str,
    handler: Callable[..., Meaning],
    arguments: list[Meaning],
    keywords: Keywords,
) -> Meaning:
    """Call the handler of a function, which takes the context and then the same arguments."""
    try:
        _signature(handler).bind(context, *arguments, **keywords)
    except TypeError as error:
        raise context.error(f"`{name}` cannot take these arguments: {error}") from None
    return handler(context, *arguments, **keywords)


def attribute(context: Context, owner: Meaning, name: str) -> Meaning:
    """Of a number or a block."""
    if name in ("to", "cast"):
        return Method(owner, name)
    position = len(context.operations)
    value = context.value(owner)
    if isinstance(value.dtype, Foreign) and (found := _of_descriptor(context, value, name)):
        return found
    if name == "T":
        return context.apply("trans", owner if isinstance(owner, Precise) else value)
    if name == "shape":
        return context.parameters.shape_of(value.shape)
    if name == "numel":
        sizes = context.parameters.shape_of(value.shape).items
        multiply = functools.partial(operators.binary, context, "multiply")
        return functools.reduce(multiply, sizes) if sizes else Static(1)
    if name == "ndim":
        return Static(len(value.shape))
    if name == "dtype":
        return (
            Static(value.dtype) if isinstance(value.dtype, DataType) else _triton(Type(value.dtype))
        )
    if name == "type":
        context.parameters.shows_block_sizes = True
        return _triton(value.type)
    if isinstance(value.dtype, Foreign) or _is_tensor_method(name):
        # A parameter is read when the method is called, in order with the arguments.
        del context.operations[position:]
        return Method(owner, name)
    raise context.error(
        f"a block has no `{name}`. It is not a torch tensor: use the functions of `ntl`, "
        "and `.to(ntl.float32)`"
    )


def _of_descriptor(context: Context, value: Value, name: str) -> Meaning | None:
    block = getattr(to_triton(value.type), "block_type", None)
    if block is None:
        return None
    if name in ("shape", "strides"):
        call = functools.partial(context.builder.call, f"descriptor_{name}", value)
        return Items(tuple(map(call, range(len(block.shape)))))
    known = {"block_type": block, "block_shape": block.shape, "dtype": block.scalar}
    return from_python(known[name]) if name in known else None


def call_method(
    context: Context, owner: Meaning, name: str, arguments: list[Meaning], keywords: Keywords
) -> Meaning:
    if isinstance(owner, Value) and isinstance(owner.dtype, Foreign) and name != "to":
        return context.apply(f".{name}", owner, *arguments, **keywords)
    if name in ("logical_and", "logical_or"):
        return operators.join(context, name.removeprefix("logical_"), [owner, *arguments])
    return call(context, f"tl.{name}", [owner, *arguments], keywords)


_signature = functools.cache(inspect.signature)


def _is_tensor_method(name: str) -> bool:
    import triton.language

    return not name.startswith("_") and hasattr(triton.language.tensor, name)


def _triton(type: Type) -> Meaning:
    return from_python(to_triton(type))


def _statics(arguments: list[Meaning], keywords: Keywords) -> list[Static]:
    return [each for each in (*arguments, *keywords.values()) if isinstance(each, Static)]


def _by_rule(
    definition: table.Definition, arguments: list[Meaning], keywords: Keywords
) -> tuple[list[Meaning], Keywords]:
    """One form for each call, for the passes: what has a default goes by keyword."""
    if definition.rule is not None:
        signature = _signature(definition.rule)
        # Triton may know more arguments than the rule does.
        with contextlib.suppress(TypeError):
            bound = signature.bind(*arguments, **keywords).arguments
            required = [x.name for x in signature.parameters.values() if x.default is x.empty]
            return [bound.pop(name) for name in required], dict(bound)
    return arguments, keywords


def _without_tuple_of_one(
    name: str, arguments: list[Meaning], keywords: Keywords
) -> tuple[list[Meaning], Keywords] | None:
    """Given one, Triton returns one, but an operation's single result is never a tuple."""
    position, keyword = _SHAPES_THE_RESULT.get(name, (len(arguments), ""))
    match arguments[position] if position < len(arguments) else keywords.get(keyword):
        case Items([item]) if keyword in keywords:
            return arguments, keywords | {keyword: item}
        case Items([item]):
            return [*arguments[:position], item, *arguments[position + 1 :]], keywords
    return None


def _call_with_function(
    context: Context, name: str, arguments: list[Meaning], keywords: Keywords
) -> Meaning:
    """Triton calls the function on single elements: two of each block, to combine them."""
    arguments = [context.loaded(each) for each in arguments]
    if name == "map_elementwise":
        pack = context.integer(keywords.get("pack", Static(1)), "`pack`")
        blocks = [each for each in arguments[1:] for _ in range(pack)]
    elif name in ("reduce", "associative_scan"):
        first = arguments[0] if arguments else keywords.get("input", Static(None))
        blocks = list(first.items if isinstance(first, Items) else [first]) * 2
    else:
        raise context.error(f"`{name}` cannot be given a function of yours: call it yourself")
    types = [Type(context.value(block).dtype) for block in blocks]

    def operand(meaning: Meaning) -> Any:
        python = isinstance(meaning, Static) and triton_objects.users_function(meaning.value)
        return context.function(python, types) if python else context.operand(meaning)

    options = {keyword: operand(each) for keyword, each in keywords.items()}
    results = context.builder.emit(name, list(map(operand, arguments)), None, options)
    is_tuple = len(results) > 1 or (name != "map_elementwise" and isinstance(first, Items))
    return Items(results) if is_tuple else results[0]


def _shape(context: Context, sizes: Sequence[Meaning]) -> Any:
    """Sizes are rounded up as the blocks of parameters are, so that `zeros(x.shape)` fits `x`."""
    is_tuple = len(sizes) == 1 and isinstance(sizes[0], Items)
    rounded = []
    for size in sizes[0].items if is_tuple and isinstance(sizes[0], Items) else sizes:
        if isinstance(size, Extent) and isinstance(size.size.value, HiddenSide):
            size = Static(size.size.value.size)
        elif isinstance(size, Extent):
            if size.size.upper == math.inf:
                raise context.error(
                    "this shape is only known at run time, and a block's must be constant. "
                    "For a parameter with several levels, use `.dtype.shape` or `[0].shape`"
                )
            size = Static(int(size.size.upper))
        known = context.constant(size, "the shape of a block")
        is_size = isinstance(known, int) and known >= 0
        rounded.append(round_up_to_power_of_two(known) if is_size else known)
    return tuple(rounded)


def _full(context: Context, shape: Meaning, value: Meaning, dtype: Meaning) -> Meaning:
    if not isinstance(shape, Items):
        raise context.error("A shape is a tuple, as in `(16,)`")
    sizes, element = _shape(context, [shape]), context.operand(dtype)
    rules.full(sizes, 0, element)
    if (number := number_in(value)) is not None:
        return context.builder.constant(number, element, sizes)
    scalar = context.converted(context.loaded(value), element)
    return context.builder.broadcast(
        context.builder.call("item", scalar) if scalar.shape else scalar, sizes
    )


def _zeros(context: Context, shape: Meaning, dtype: Meaning) -> Meaning:
    return _full(context, shape, Static(0), dtype)


def _zeros_like(context: Context, input: Meaning) -> Meaning:
    value = context.value(input)
    return context.builder.constant(0, value.dtype, value.shape)


def _broadcast_to(context: Context, input: Meaning, *sizes: Meaning, shape: Any = None) -> Meaning:
    wanted = _shape(context, sizes or [shape])
    if isinstance(input, Precise):
        return Precise(context.builder.broadcast(input.value, wanted))
    return context.builder.broadcast(context.value(input), wanted)


def _reshape(
    context: Context, input: Meaning, *sizes: Meaning, shape: Any = None, **options: Meaning
) -> Meaning:
    sizes = sizes or (shape,)
    before = context.parameters.unpadded_shape(input) if isinstance(input, View) else None
    input = context.loaded(input)
    check_reshape(context.value(input).shape, before, Items(sizes))
    return context.apply("reshape", held(input), from_python(_shape(context, sizes)), **options)


def _arange(context: Context, start: Meaning, end: Meaning) -> Meaning:
    bounds = (context.constant(each, "a bound of `arange`") for each in (start, end))
    return context.builder.call("arange", *bounds)


def _cast(
    context: Context, input: Meaning, dtype: Meaning, *rest: Meaning, **options: Meaning
) -> Meaning:
    options |= zip(("fp_downcast_rounding", "bitcast"), rest, strict=False)
    options = {name: each for name, each in options.items() if context.constant(each, f"`{name}`")}
    input = held(context.loaded(input))
    if not options and isinstance(input, Value) and input.dtype == context.operand(dtype):
        return input
    return context.apply("cast", input, dtype, **options)


def _ceiling_division(context: Context, x: Meaning, div: Meaning) -> Meaning:
    binary = functools.partial(operators.binary, context)
    x, div = context.loaded(x), context.loaded(div)
    return held(binary("floor_divide", binary("add", x, binary("subtract", div, Static(1))), div))


def _static_assert(context: Context, cond: Meaning, msg: Meaning | None = None) -> Meaning:
    if not context.constant(cond, "the condition of `static_assert`"):
        said = f": {context.constant(msg, 'the message')}" if msg else ""
        raise context.error(f"assertion failed{said}")
    return Static(None)


def _static_print(context: Context, *values: Meaning, **options: Meaning) -> Meaning:
    def shown(meaning: Meaning) -> Any:
        is_known = is_static(settled(meaning))
        return context.constant(meaning, "this") if is_known else context.value(meaning).type

    print(*map(shown, values), **{name: shown(each) for name, each in options.items()})
    return Static(None)


_SPECIAL: dict[str, Callable[..., Meaning]] = {
    "arange": _arange,
    "broadcast_to": _broadcast_to,
    "cast": _cast,
    "cdiv": _ceiling_division,
    "full": _full,
    "reshape": _reshape,
    "static_assert": _static_assert,
    "static_print": _static_print,
    "zeros": _zeros,
    "zeros_like": _zeros_like,
}
