"""Finds sums of products of bytes, of which one instruction does four in each 32-bit lane.

It looks at the scalar code of a nest, where a short reduction is written out term by term. Four
terms make a *word* if the bytes of each side are neighbours in memory, and are unpacked alike.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ninetoothed._targets.cpu.instruction_sets import INT8_DOT
from ninetoothed._targets.cpu.ir import Block, Cloner, Operation, Type, Value, constant
from ninetoothed._targets.cpu.passes.dead_code import remove_dead_code
from ninetoothed._targets.cpu.passes.periodic import leading_to

_EACH_BYTE = 0x01010101
_SIGNED = -1
_MOST_WORDS = {"dot_nibbles": 8, "dot_bytes": 4}
"""Eight products of four bits by eight can be added up in pairs in 16 bits. AVX2 takes whole bytes
in two halves, so that four words fill as many registers."""


def find_byte_dots(kernel: Block) -> Block:
    if not any(each.name == "nest" and "fold" in each.attributes for each in kernel.walk()):
        return kernel
    kernel = remove_dead_code(_Finder(kernel).clone(kernel))
    for nest in (each for each in list(kernel.walk()) if "fold" in each.attributes):
        _start_all_sums_first(nest.regions[0].operations)
        if nest.attributes["fold"] != "summed":
            _halve_what_is_shared(nest.regions[0].operations)
    return kernel


def _halve_what_is_shared(operations: list[Operation]) -> None:
    """With one row, each word of the weights is used once, and those of the row by all lanes."""
    uses = Counter(value for each in operations for value in each.operands)
    for dot in (each for each in operations if each.name == "dot_bytes"):
        if all(uses[word] == 1 for word in dot.operands[1::2]):
            dot.name = "dot_bytes_by_halves"


def _start_all_sums_first(operations: list[Operation]) -> None:
    """Rows that share words use the first few before any uses the rest, so that they fit."""
    totals = (each.operands[0] for each in operations if each.name == "dot_bytes")
    early = leading_to((each for each in totals if each.operands_if("dot_bytes")), operations)
    operations.sort(key=lambda each: early.isdisjoint(each.results))


@dataclass(frozen=True)
class _Field:
    """`byte >> shift & mask`, where the byte is extended with its sign."""

    load: Operation
    shift: int
    mask: int


def _field(value: Value) -> _Field | None:
    source = value.source
    if source is None:
        return None
    if source.name in ("convert", "convert_unsigned") and source.operands[0].element == "i8":
        load = source.operands[0].source
        is_plain = load and load.name == "load" and load.operands[2].literal is not None
        mask = _SIGNED if source.name == "convert" else 255
        return _Field(load, 0, mask) if load and is_plain else None
    if source.name not in ("and", "lshr", "ashr"):
        return None
    field, number = _field(source.operands[0]), source.operands[1].literal
    if field is None or number is None or number < 0:
        return None
    if source.name == "and":
        mask = field.mask & number
        return replace(field, mask=mask) if mask << field.shift < 256 else None
    if number >= 8 or (source.name == "lshr" and field.mask == _SIGNED):
        return None
    return _Field(field.load, field.shift + number, field.mask >> number)


_Linear = tuple[frozenset[tuple[Value, int]], int]
"""The terms of a sum with their factors, and its constant."""


class _Finder(Cloner):
    def __init__(self, kernel: Block) -> None:
        super().__init__()
        self.uses = Counter(value for each in kernel.walk() for value in each.operands)
        self.inner_sums = {
            value
            for each in kernel.walk()
            for value in (each.operands if each.name == "add" else ())
            if self.uses[value] == 1 and value.operands_if("add")
        }
        self.in_fold: set[Operation] = set()
        self.words: dict[object, Value] = {}
        self.forms: dict[Value, _Linear] = {}

    def rewrite(self, operation: Operation, operands: list[Value]) -> Sequence[Value]:
        if operation.name == "nest":
            # Such a nest stores nothing, so a load can be moved within it.
            is_fold = "fold" in operation.attributes
            self.in_fold = set(operation.regions[0].operations if is_fold else ())
            self.words = {}
        elif operation.name == "add" and operation in self.in_fold:
            is_whole = operation.result.element == "i32" and operation.result not in self.inner_sums
            if is_whole and (total := self.sum_of(operation)):
                return [total]
        return super().rewrite(operation, operands)

    def sum_of(self, addition: Operation) -> Value | None:
        others, pending = [], list(addition.operands)
        alike: dict[object, list[tuple[int, Value, _Field, _Field]]] = defaultdict(list)
        while pending:
            term = pending.pop()
            if term in self.inner_sums and term.source in self.in_fold:
                pending += term.operands_if("add")
            elif factors := self.factors_of(term):
                (left, at), (right, other) = map(self.place_of, factors)
                alike[left, right, other - at].append((at, term, *factors))
            else:
                others.append(term)
        words: list[tuple[_Field, _Field]] = []
        for terms in alike.values():
            terms.sort(key=lambda each: each[0])
            while terms:
                is_word = [each[0] - terms[0][0] for each in terms[:4]] == [0, 1, 2, 3]
                if is_word:
                    words.append(terms[0][2:])
                else:
                    others.append(terms[0][1])
                del terms[: 4 if is_word else 1]
        if not words:
            return None
        total = constant(0, "i32")
        for term in others:
            total = self.builder.apply("add", total, self[term])
        return self.add_words(total, words)

    def factors_of(self, term: Value) -> tuple[_Field, _Field] | None:
        """The second is one that reads right as a signed byte."""
        fields = [field for each in term.operands_if("mul") if (field := _field(each))]
        if len(fields) != 2 or any(
            each.load not in self.in_fold or (each.mask == _SIGNED and each.shift)
            for each in fields
        ):
            return None
        a, b = sorted(fields, key=lambda each: (each.mask == _SIGNED, each.mask < 128))
        return (a, b) if b.mask < 128 else None

    def place_of(self, field: _Field) -> tuple[object, int]:
        """What neighbours have in common, and the offset that tells them apart."""
        address, mask, other = field.load.operands
        terms, offset = self.linear(address)
        return (terms, mask, other, field.shift, field.mask), offset

    def linear(self, value: Value) -> _Linear:
        """It takes an offset not to wrap between two bytes, which would put them 4 GiB apart."""
        if value not in self.forms:
            self.forms[value] = self.find_linear(value)
        return self.forms[value]

    def find_linear(self, value: Value) -> _Linear:
        if value.literal is not None:
            return frozenset(), value.literal
        parts = [(each, 1) for each in value.operands_if("add")]
        if (narrow := value.operands_if("convert")) and narrow[0].element == "i32":
            parts = [(narrow[0], 1)]
        elif (factors := value.operands_if("mul")) and factors[1].literal is not None:
            parts = [(factors[0], factors[1].literal)]
        if not parts or value.source not in self.in_fold:
            return frozenset([(value, 1)]), 0
        terms, offset = Counter[Value](), 0
        for part, factor in parts:
            inner, number = self.linear(part)
            terms.update({term: count * factor for term, count in inner})
            offset += number * factor
        return frozenset(terms.items()), offset

    def add_words(self, total: Value, words: list[tuple[_Field, _Field]]) -> Value:
        builder, signs = self.builder, constant(128 * _EACH_BYTE, "i32")
        groups: dict[str, list[Value]] = defaultdict(list)
        excess: list[Value] = []
        for a, b in words:
            left, right = self.word_of(a), self.word_of(b)
            if a.mask == _SIGNED:
                # One side must have no sign, so it gets 128 more, which is taken off again.
                left = builder.apply("xor", left, signs)
                excess += signs, right
            groups["dot_nibbles" if 0 <= a.mask < 16 else "dot_bytes"] += left, right
        if excess:
            total = builder.apply("sub", total, self.dot("dot_bytes", constant(0, "i32"), excess))
        for name, factors in groups.items():
            total = self.dot(name, total, factors)
        return total

    def dot(self, name: str, total: Value, factors: list[Value]) -> Value:
        for start in range(0, len(factors), 2 * _MOST_WORDS[name]):
            some = factors[start : start + 2 * _MOST_WORDS[name]]
            total = self.builder.apply(name, total, *some, instruction=INT8_DOT)
        return total

    def word_of(self, field: _Field) -> Value:
        builder, (address, mask, other) = self.builder, field.load.operands
        key = self.linear(address), mask, other
        if key not in self.words:
            operands = [
                self[address],
                self[mask],
                constant(other.literal % 256 * _EACH_BYTE, "i32"),
            ]
            builder.lines = field.load.lines
            load = builder.emit("load", operands, [Type("i32")], **field.load.attributes)
            self.words[key] = load.result
        word = self.words[key]
        if field.mask in (_SIGNED, 255):
            return word
        word = builder.apply("lshr", word, field.shift) if field.shift else word
        return builder.apply("and", word, field.mask * _EACH_BYTE)
