"""Lets the operands of `dot` stay as narrow as they were. The importer has widened them all."""

from __future__ import annotations

from collections.abc import Sequence

from ninetoothed._targets.cpu.ir import Block, Cloner, Operation, Value
from ninetoothed._targets.cpu.passes.dead_code import remove_dead_code

_WIDENINGS = {("widen_bf16", "i16"): "bf16", ("widen_f16", "i16"): "f16", ("convert", "i8"): "i8"}


def narrow_products(kernel: Block) -> Block:
    return remove_dead_code(_Narrower().clone(kernel))


def _is_loaded(value: Value) -> bool:
    return bool((value.operands_if("view") or [value])[0].operands_if("load"))


class _Narrower(Cloner):
    def rewrite(self, operation: Operation, operands: list[Value]) -> Sequence[Value]:
        if operation.name != "dot":
            return super().rewrite(operation, operands)
        given = operation.attributes.get("narrow")
        (a, a_format), (b, b_format) = (self.narrowest(each, given) for each in operands[:2])
        attributes = {**operation.attributes, "formats": (a_format, b_format)}
        types = [operation.result.type]
        return self.builder.emit("dot", [a, b, operands[2]], types, **attributes).results

    def narrowest(self, value: Value, given: str | None) -> tuple[Value, str]:
        """An operand and its format. `given` is the format that it must have, if any.

        Otherwise only a load is narrowed, since what is computed would have to be widened twice.
        """
        source, apply = value.source, self.builder.apply
        if source and source.name == "view":
            beneath, format = self.narrowest(source.operands[0], given)
            return self.builder.view(beneath, value.shape, source.attributes["axes"]), format
        if source and len(source.operands) == 1:
            (operand,) = source.operands
            found = _WIDENINGS.get((source.name, operand.element))
            if found and (found == given if given else _is_loaded(operand)):
                return operand, found
        if given == "bf16":
            (unrounded,) = value.operands_if("round_bf16") or [value]
            return apply("narrow_bf16", unrounded, to="i16"), given
        return (apply("convert", value, to=given), given) if given else (value, value.element)
