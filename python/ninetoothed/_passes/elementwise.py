"""Element-wise bodies: tells them from others, and frees them from their arrangement."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from ninetoothed._errors import Origin
from ninetoothed._ir import table
from ninetoothed._ir.builder import Builder
from ninetoothed._ir.nodes import Block, Lanes, Operation, Value, walk
from ninetoothed._ir.rewriter import Rewriter
from ninetoothed._ir.types import Shape
from ninetoothed._passes import effects

_REASONS = {
    "offsets": "this asks where its elements lie",
    "size": "this uses a size as a value",
    "stride": "this uses an array's stride",
    "data_ptr": "this uses an array's pointer",
    "expand_dims": "this subscripts a block",
}


def faults_of(body: Block, names: Sequence[str]) -> Iterator[tuple[str, Origin | None]]:
    """Why the result would change if the elements were grouped into other blocks."""
    operations = list(walk(body.operations))
    for operation in operations:
        definition = operation.definition
        works_alone = definition.lanes in (table.EACH, table.FILLS) or operation.name == "item"
        if effects.transfers([operation]):
            access = operation.access
            if access.in_source or not all(isinstance(x, Lanes) for x in access.subscripts):
                yield f"this subscripts `{names[access.parameter]}`", operation.origin
        elif not works_alone or table.SEES_GRID in definition.effects:
            name = operation.name.rpartition(".")[2]
            reason = _REASONS.get(name, f"`{name}` does not work on each element alone")
            yield reason, operation.origin
    blocks = _blocks_in(operations)
    for operation in operations:
        if operation.name == "item" or not blocks.isdisjoint(operation.deciding()):
            yield "this branches or loops on an element", operation.origin


def needed_inputs(body: Block) -> set[int]:
    """The arrays whose old values are needed."""
    needed: set[int] = set()
    written: set[int] = set()
    for outer in body.operations:
        for transfer in effects.transfers(walk([outer])):
            parameter = transfer.access.parameter
            # A store under a condition may leave the old value, which is then written back.
            if (transfer.name == "read" or transfer is not outer) and parameter not in written:
                needed.add(parameter)
            if transfer.name == "write":
                written.add(parameter)
    return needed


def hold_blocks(
    body: Block, builder: Builder, shape: Shape, held: Mapping[int, Value]
) -> dict[int, Value]:
    """Add the body's work, on blocks of any shape, with values in place of memory.

    `held` has each scalar and each needed input. The result has each output too.
    """
    holder = _Holder(builder, shape, held, _blocks_in(list(walk(body.operations))))
    holder.inline(body)
    return holder.held


def _blocks_in(operations: Sequence[Operation]) -> set[Value]:
    """The values that have a lane for each element, even if a program has only one element."""
    blocks = {x for each in operations for x in each.results if x.shape or each.name == "read"}
    count = -1
    while count < (count := len(blocks)):
        for operation in operations:
            keeps_lanes = not operation.blocks and operation.definition.lanes is not table.REDUCES
            if keeps_lanes and not blocks.isdisjoint(operation.inputs()):
                blocks.update(operation.results)
            for tie in operation.ties() if operation.blocks else ():
                # What flows in becomes a block on the way, but may stay a scalar itself.
                if not blocks.isdisjoint(tie.sources) or tie.result in blocks:
                    blocks.update(each for each in (tie.result, tie.parameter) if each)
    return blocks


class _Holder(Rewriter):
    def __init__(
        self, builder: Builder, shape: Shape, held: Mapping[int, Value], blocks: set[Value]
    ) -> None:
        super().__init__(builder)
        self.held = dict(held)
        self._shape, self._blocks = shape, blocks

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        if operation.name in ("read", "scalar"):
            return [
                self.held[
                    operation.operands[0] if operation.operands else operation.access.parameter
                ]
            ]
        if operation.name == "write":
            value = self.new(operation.operands[0])
            self.held[operation.access.parameter] = self.builder.broadcast(value, self._shape)
            return []
        if operation.blocks:
            return self._control(operation)
        # Only the binary operators reduce, to learn how many turns a whole block needs.
        if operation.definition.lanes is table.REDUCES:
            return self.copy(operation)
        is_scalar = operation.definition.lanes is table.FILLS and not operation.result.shape
        return self.copy_with_shape(operation, () if is_scalar else self._shape)

    def _control(self, operation: Operation) -> Sequence[Value]:
        """The arrays that a branch or a loop writes become more of its results."""
        builder, count = self.builder, len(operation.results)
        written = sorted(effects.parameters_in(walk([operation]), "write"))
        before = dict(self.held)

        def passed(values: Sequence[Value]) -> list[Value]:
            shapes = (self._shape if x in self._blocks else () for x in operation.results)
            return [*map(builder.broadcast, values, shapes), *(self.held[x] for x in written)]

        operands = self.new(operation.operands)
        fixed = len(operands) if operation.name == "if" else len(operands) - count
        firsts = [] if operation.name == "if" else passed(operands[fixed:])
        blocks = []
        for old in operation.blocks:
            with builder.inside() as block:
                counter = [
                    builder.value(x.type, x.name)
                    for x in old.parameters[: len(old.parameters) - count]
                ]
                block.parameters = [*counter, *(builder.value(x.type, x.name) for x in firsts)]
                own = len(old.parameters)
                self.held = before | dict(zip(written, block.parameters[own:], strict=False))
                block.yields = passed(self.inline(old, block.parameters[:own]))
            blocks.append(block)
        types = [value.type for value in blocks[0].yields]
        results = builder.emit(
            operation.name, [*operands[:fixed], *firsts], types, operation.options, blocks
        )
        self.held = before | dict(zip(written, results[count:], strict=True))
        return results[:count]
