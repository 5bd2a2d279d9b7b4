"""Runs Triton's front end on one expression, to learn the types of its results."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from triton.language import core

from ninetoothed._errors import KernelError, Origin
from ninetoothed._launch.source import KernelSource
from ninetoothed._targets.triton.front_end import LENIENT_ARCHITECTURE, front_end


class _Answer(BaseException):
    """Ends the compilation. Triton would wrap an `Exception` in an error of its own."""


def types_of(module: str, expression: str, operands: Mapping[str, Any]) -> list[Any]:
    """`module` has the imports and functions, and `operands` a Triton type for each other name."""

    @core.builtin  # type: ignore[untyped-decorator]
    def probe_operand(name: Any, _semantic: Any = None) -> Any:
        type, parts = operands[name.value], list[Any]()
        type._flatten_ir_types(_semantic.builder, parts)
        return type._unflatten_ir([_semantic.builder.create_poison(x) for x in parts], 0)[0]

    @core.builtin  # type: ignore[untyped-decorator]
    def probe_answer(value: Any, _semantic: Any = None) -> None:
        raise _Answer(value)

    lines = [*(f"{x} = probe_operand({x!r})" for x in operands), f"probe_answer({expression})"]
    text = f"{module}\n@triton.jit\ndef probe():\n" + "".join(f"    {line}\n" for line in lines)
    names = {"probe_operand": probe_operand, "probe_answer": probe_answer}
    # With an origin for each line, an error does not quote the line, which is not the user's.
    source = KernelSource("probe", text, (), origins=(Origin("", 0),) * text.count("\n"))
    try:
        with front_end(source, LENIENT_ARCHITECTURE, {}, names=names):
            raise AssertionError("the probe gave no answer")
    except _Answer as answer:
        value = core._unwrap_if_constexpr(answer.args[0])
    except KernelError as error:
        raise KernelError(error.message) from None
    values = list(value) if isinstance(value, tuple | core.tuple) else [value]
    values = [each for each in values if each is not None and getattr(each, "type", 0) != core.void]
    if any(isinstance(x, core.constexpr | core.tuple) or not hasattr(x, "type") for x in values):
        raise KernelError("its result is not a scalar, a block, or a flat tuple of those")
    return [each.type for each in values]
