"""Finds the results of products of which only a corner is stored, so that the rest is left out.

Otherwise one row would pay for clearing, and finishing, a whole tile.
"""

from __future__ import annotations

from collections import Counter

from ninetoothed._targets.cpu.ir import ELEMENTWISE, Block, Operation, Value

Stores = frozenset[Operation]

_PURE = {*ELEMENTWISE, "iota", "view", "program_id", "program_count"}


def find_corners(kernel: Block) -> dict[Value, Stores]:
    """The matrices that matter only within the masks of some stores, and those stores.

    The masks can be worked out before anything else in the kernel.
    """
    finder = _Finder(kernel)
    finder.follow(kernel)
    found = {value: stores for value, stores in finder.wanted.items() if stores}
    products = (x for value, x in found.items() if value.source and value.source.name == "dot")
    useful = frozenset().union(*products)
    return {value: stores for value, stores in found.items() if stores <= useful}


def operations_behind(value: Value) -> list[Operation]:
    """All that go into it, each after those that it uses."""
    order: dict[Operation, None] = {}
    pending = [value.source] if value.source else []
    while pending:
        sources = (each.source for each in pending[-1].operands)
        if missing := [each for each in sources if each and each not in order]:
            pending += missing
        else:
            order[pending.pop()] = None
    return list(order)


def _is_one_product(operation: Operation) -> bool:
    return operation.name == "dot" and operation.attributes["sizes"][0] == 1


class _Finder:
    def __init__(self, kernel: Block) -> None:
        self.wanted: dict[Value, Stores | None] = {}
        """None if the whole of a value is."""
        self.uses = Counter(value for each in kernel.walk() for value in each.operands)
        regions = (region for each in kernel.walk() for region in each.regions)
        self.carried = {argument for region in regions for argument in region.arguments}

    def want(self, value: Value, stores: Stores | None) -> None:
        before = self.wanted.get(value, frozenset())
        is_whole = before is None or stores is None or len(value.shape) != 2
        self.wanted[value] = None if is_whole else frozenset().union(before or (), stores or ())

    def follow(self, block: Block) -> None:
        for operation in reversed(block.operations[:-1]):
            name, operands = operation.name, operation.operands
            passed: dict[int, Stores | None] = {}
            if name == "store" and len(operands[1].shape) == 2 and self.is_early(operands[2]):
                passed[1] = frozenset([operation])
            elif name in ELEMENTWISE or _is_one_product(operation):
                positions = [2] if name == "dot" else range(len(operands))
                passed = dict.fromkeys(positions, self.wanted.get(operation.result))
            elif name == "for":
                passed = self.follow_loop(operation)
            elif name == "if":
                for region in operation.regions:
                    for value, result in zip(region.yielded, operation.results, strict=True):
                        self.want(value, self.wanted.get(result))
                    self.follow(region)
            elif name != "load":
                self.want_all_inside(operation)
                self.wanted.update(dict.fromkeys(operation.results))
            for position, operand in enumerate(operands):
                self.want(operand, passed.get(position))

    def follow_loop(self, loop: Operation) -> dict[int, Stores | None]:
        """A corner goes back through a loop that only adds products to it."""
        self.want_all_inside(loop)
        body, passed = loop.regions[0], {}
        for position, (old, new) in enumerate(zip(body.arguments[1:], body.yielded, strict=True)):
            sums = [new]
            while self.uses[sums[-1]] == 1 and (dot := sums[-1].source) and _is_one_product(dot):
                sums.append(dot.operands[2])
            if sums[-1] is old and self.uses[old] == 1:
                passed[3 + position] = stores = self.wanted.get(loop.results[position])
                self.wanted.update(dict.fromkeys(sums, stores))
            else:
                self.wanted[loop.results[position]] = None
        return passed

    def want_all_inside(self, operation: Operation) -> None:
        for inner in (each for region in operation.regions for each in region.walk()):
            self.wanted.update(dict.fromkeys(inner.operands))

    def is_early(self, mask: Value) -> bool:
        return mask not in self.carried and all(
            each.name in _PURE and self.carried.isdisjoint(each.operands)
            for each in operations_behind(mask)
        )
