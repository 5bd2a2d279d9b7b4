"""Which of a kernel's pointers it reads through, and which it writes through."""

from __future__ import annotations

import functools
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ninetoothed._launch.source import KernelSource
from ninetoothed._targets.triton.mlir import Node, NodeBlock, NodeType
from ninetoothed._targets.triton.portable import gluon_ir, portable_ir

_READS = ("tt.load", "tt.atomic_load", "tt.atomic_poll", "tt.atomic_rmw", "tt.atomic_cas")
_WRITES = ("tt.store", "tt.atomic_store", "tt.atomic_rmw", "tt.atomic_cas")
# Nothing is known of what these do with an address.
_OPAQUE = ("tt.call", "tt.elementwise_inline_asm", "tt.extern_elementwise")
# Gluon's copies, by pointers or descriptors, that only read memory, and those that only write it.
_FETCH = re.compile(r"tt\w+\.async_\w*(global_to_local|gather)")
_SEND = re.compile(r"tt\w+\.async_\w*(local_to_global|scatter)")

_Value = tuple[int, str]
"""Its name is unique only within its region, which the number identifies."""


@dataclass(frozen=True)
class Accesses:
    """What a kernel may do with its arguments, which go by their positions."""

    read: frozenset[int]
    written: frozenset[int]
    offsets: Mapping[int, frozenset[int]]
    """For each pointer, the arguments that its addresses are worked out from."""
    in_blocks: frozenset[int]
    """Those that bear on the addresses or the mask of a whole block."""
    product_bytes: int
    """Of the two operands of its largest matrix product, which a GPU puts in shared memory."""


@functools.lru_cache(maxsize=1024)
def accesses(source: KernelSource) -> Accesses:
    flow = _Flow()
    functions = gluon_ir(source) if source.gluon_architecture else portable_ir(source)
    (body,) = functions[source.name].regions
    flow.visit(body, {}, None)
    positions = {(id(body), name): position for position, name in enumerate(body[0].arguments)}
    pointers = {at for at, kind in enumerate(body[0].arguments.values()) if _is_address(kind)}

    def arguments_behind(values: Sequence[_Value]) -> frozenset[int]:
        return frozenset(positions[each] for each in flow.sources_of(values) if each in positions)

    offsets: dict[int, frozenset[int]] = dict.fromkeys(pointers, frozenset())
    for address in {*flow.read, *flow.written}:
        sources = arguments_behind([address])
        for pointer in sources & pointers:
            offsets[pointer] |= sources
    read, written = (arguments_behind(used) & pointers for used in (flow.read, flow.written))
    return Accesses(read, written, offsets, arguments_behind(flow.in_blocks), flow.product_bytes)


class _Flow:
    def __init__(self) -> None:
        self.read: list[_Value] = []
        self.written: list[_Value] = []
        self.in_blocks: list[_Value] = []
        self.product_bytes = 0
        self._made_from: defaultdict[_Value, list[_Value]] = defaultdict(list)

    def sources_of(self, values: Sequence[_Value]) -> set[_Value]:
        found, waiting = set(values), list(values)
        while waiting:
            more = set(self._made_from[waiting.pop()]) - found
            found |= more
            waiting += more
        return found

    def visit(
        self, region: list[NodeBlock], outer: Mapping[str, _Value], owner: list[_Value] | None
    ) -> Mapping[str, _Value]:
        """Returns the region's scope. `owner` holds what its yields are assigned to."""
        scope = {**outer, **{name: (id(region), name) for name in _names_in(region)}}
        blocks = {block.label: [scope[name] for name in block.arguments] for block in region}
        for node in (node for block in region for node in block.nodes):
            operands = [scope[name] for name in node.operands]
            results = [scope[name] for name in node.results]
            if node.name == "tt.dot":
                both = sum(map(_size_of, node.operand_types[:2]))
                self.product_bytes = max(self.product_bytes, both)
            if node.name in _READS + _WRITES and node.operand_types[0].shape:
                masks = (
                    x
                    for x, y in zip(operands, node.operand_types, strict=True)
                    if y.element == "i1"
                )
                self.in_blocks += [operands[0], *masks]
            if node.name in _READS + _WRITES + _OPAQUE and not _only_prefetches(node):
                addresses = operands if node.name in _OPAQUE else operands[:1]
                self.read += addresses * (node.name in _READS + _OPAQUE)
                self.written += addresses * (node.name in _WRITES + _OPAQUE)
            elif node.name == "ttg.warp_specialize":
                self._visit_partitions(node, scope, operands, results)
            elif node.name.startswith(("ttg.async_", "ttng.")):
                self._visit_copy(node, operands)
            elif node.name in ("scf.for", "scf.if", "scf.while"):
                self._visit_structured(node, scope, operands, results)
            elif node.name in ("scf.yield", "scf.condition", "ttg.warp_yield") and owner:
                self._assign(owner, operands[-len(owner) :])
            else:
                # Any result, or any argument of a block that it leads to, may be any operand.
                inner = [(id(each), name) for each in node.regions for name in each[0].arguments]
                targets = [x for label in node.successors for x in blocks[label]]
                for each in node.regions:
                    inside = self.visit(each, scope, None)
                    operands += [inside[name] for name in each[-1].nodes[-1].operands]
                for value in (*results, *inner, *targets):
                    self._made_from[value] += operands
        return scope

    def _visit_copy(self, node: Node, operands: list[_Value]) -> None:
        for operand, kind in zip(operands, node.operand_types, strict=True):
            if _is_address(kind):
                self.read += [operand] * (not _SEND.match(node.name))
                self.written += [operand] * (not _FETCH.match(node.name))
            if kind.shape and (_is_address(kind) or kind.element == "i1"):
                self.in_blocks.append(operand)

    def _visit_partitions(
        self, node: Node, scope: Mapping[str, _Value], operands: list[_Value], results: list[_Value]
    ) -> None:
        """The first group of warps sees the outer values. The others get them as arguments."""
        first, others = node.regions
        self.visit(first, scope, results)
        (holder,) = others[0].nodes
        # Triton's versions differ in which of the two operations lists the values.
        given = operands or [scope[name] for name in holder.operands]
        for region in holder.regions:
            self._assign([(id(region), name) for name in region[0].arguments], given)
            self.visit(region, scope, None)

    def _visit_structured(
        self, node: Node, scope: Mapping[str, _Value], operands: list[_Value], results: list[_Value]
    ) -> None:
        """A loop often carries an input's pointers beside an output's, so keep them apart."""
        regions = list(filter(None, node.regions))
        entries = [[(id(each), name) for name in each[0].arguments] for each in regions]
        owners = [results] * len(regions)
        if node.name == "scf.for":
            self._assign(results, operands[3:])
            self._assign(entries[0][1:], results)
            self._made_from[entries[0][0]] += (operands[0], operands[2])
        elif node.name == "scf.while":
            self._assign(entries[0], operands)
            self._assign(entries[1], results)
            owners[1] = entries[0]
        for region, owner in zip(regions, owners, strict=True):
            self.visit(region, scope, owner)

    def _assign(self, targets: Sequence[_Value], values: Sequence[_Value]) -> None:
        for target, value in zip(targets, values, strict=True):
            self._made_from[target].append(value)


def _is_address(kind: NodeType) -> bool:
    return kind.element.startswith(("!tt.ptr", "!tt.tensordesc"))


def _only_prefetches(node: Node) -> bool:
    if node.name != "tt.elementwise_inline_asm":
        return False
    rest, count = re.subn(r"\bprefetch\.[^;]*;", "", node.text("asm_string"))
    return count > 0 and "[" not in rest


def _size_of(block: NodeType) -> int:
    """In bytes. An element's type is such as `bf16` or `f8E5M2`."""
    return math.prod(block.shape) * int(re.findall(r"\d+", block.element)[0]) // 8


def _names_in(region: list[NodeBlock]) -> Iterator[str]:
    for block in region:
        yield from block.arguments
        for node in block.nodes:
            yield from node.results
