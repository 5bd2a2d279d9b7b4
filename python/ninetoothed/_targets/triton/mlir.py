"""A parser for MLIR's generic text form, as far as Triton uses it."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from ninetoothed._errors import UserError
from ninetoothed._targets.triton.diagnostics import lines_in

SORT_MARKER = "sort"
"""The first word of the symbol of a `tt.extern_elementwise` that stands for a sort."""


@dataclass(frozen=True)
class NodeType:
    element: str
    """Such as `f32` or `!tt.ptr<f16>`."""
    shape: tuple[int, ...]


@dataclass
class NodeBlock:
    label: str
    arguments: dict[str, NodeType]
    nodes: list[Node] = field(default_factory=list)


@dataclass
class Node:
    """One operation. Values go by their names in the text."""

    name: str
    results: list[str]
    operands: list[str]
    successors: list[str]
    properties: dict[str, str]
    regions: list[list[NodeBlock]]
    operand_types: list[NodeType]
    result_types: list[NodeType]
    lines: tuple[int, ...]
    """In the kernel's text, innermost call first."""

    def integer(self, name: str) -> int:
        return int(self.properties[name].partition(" :")[0])

    def integers(self, name: str) -> list[int]:
        """Read an `array<i32: 1, 0>`."""
        return [int(item) for item in re.findall(r"-?\d+", self.properties[name].partition(":")[2])]

    def text(self, name: str) -> str:
        """Read a string or a symbol."""
        escaped = self.properties[name].removeprefix("@").removeprefix('"').removesuffix('"')
        return re.sub(rb"\\(\\|[0-9A-F]{2})", _unescape, escaped.encode()).decode()


_HEAD = re.compile(r'(?:(.*?) = )?"([\w.]+)"\(([^)]*)\)(?:\[([^\]]*)\])?(.*)')
_SIGNATURE = re.compile(r" : \(([^()]*)\) -> (?:\(([^()]*)\)|(.*?)) loc\((.*)\)$")
_PUNCTUATION = re.compile(r'"(?:\\.|[^"\\])*"|->|[<>()\[\]{},]')


def parse_functions(text: str) -> dict[str, Node]:
    try:
        if '"builtin.module"()' not in text:
            raise ValueError("it is not in the generic form")
        parser = _Parser(text)
        module = parser.node(next(parser.rows))
        return {function.text("sym_name"): function for function in module.regions[0][0].nodes}
    except (ValueError, LookupError, StopIteration, RecursionError) as error:
        raise UserError(
            f"Triton's IR cannot be read: {error!r}. "
            "Install a version of Triton that this release supports."
        ) from None


class _Parser:
    def __init__(self, text: str) -> None:
        self.locations = dict(re.findall(r"^(#loc\d*) = (.*)$", text, re.MULTILINE))
        rows = (row.strip() for row in text.splitlines())
        self.rows: Iterator[str] = (row for row in rows if row and not row.startswith("#"))

    def node(self, row: str) -> Node:
        head = _match(_HEAD.fullmatch(row), row)
        results, name, operands, successors, rest = head.groups("")
        properties, rest = _take_properties(rest)
        regions = []
        while rest.endswith("{"):
            blocks, rest = self.region()
            regions.append(blocks)
        inputs, outputs, output, location = _match(_SIGNATURE.search(rest), rest).groups("")
        return Node(
            name,
            [each for group in _split(results) for each in _expand_results(group)],
            _split(operands),
            _split(successors),
            {key: value for key, _, value in (p.partition(" = ") for p in _split(properties))},
            regions,
            [_parse_type(each) for each in _split(inputs)],
            [_parse_type(each) for each in _split(outputs or output)],
            tuple(lines_in(self.expand(location))),
        )

    def region(self) -> tuple[list[NodeBlock], str]:
        """Read up to the closing brace, and return its row too."""
        blocks: list[NodeBlock] = []
        while not (row := next(self.rows)).startswith("}"):
            if header := re.fullmatch(r"(\^\w+)(?:\((.*)\))?:\s*(?://.*)?", row):
                pairs = (each.split(" loc(")[0].split(": ", 1) for each in _split(header[2] or ""))
                blocks.append(NodeBlock(header[1], {name: _parse_type(t) for name, t in pairs}))
                continue
            if not blocks:
                blocks.append(NodeBlock("^bb0", {}))
            blocks[-1].nodes.append(self.node(row))
        return blocks, row

    def expand(self, location: str) -> str:
        return re.sub(r"#loc\d*", lambda alias: self.expand(self.locations[alias[0]]), location)


def _match(match: re.Match[str] | None, row: str) -> re.Match[str]:
    if match is None:
        raise ValueError(row)
    return match


def _take_properties(text: str) -> tuple[str, str]:
    """What is inside a leading ` <{...}>`, and the rest. Gluon's types have such brackets too."""
    depth = 0
    for token in _PUNCTUATION.finditer(text) if text.startswith(" <{") else ():
        depth += (token[0] in "<([{") - (token[0] in ">)]}")
        if depth == 0:
            return text[3 : token.start() - 1], text[token.end() :]
    return "", text


def _split(text: str) -> list[str]:
    """Split at the commas that are outside all brackets and strings."""
    parts, depth, start = [], 0, 0
    for token in _PUNCTUATION.finditer(text):
        depth += (token[0] in "<([{") - (token[0] in ">)]}")
        if token[0] == "," and depth == 0:
            parts.append(text[start : token.start()].strip())
            start = token.end()
    return [*parts, text[start:].strip()] if text else []


def _expand_results(group: str) -> list[str]:
    name, _, count = group.partition(":")
    return [f"{name}#{index}" for index in range(int(count))] if count else [name]


@functools.cache
def _parse_type(text: str) -> NodeType:
    if tensor := re.fullmatch(r"tensor<((?:\d+x)*)(.*)>", text):
        # In Gluon, a layout follows the element's type.
        return NodeType(_split(tensor[2])[0], tuple(map(int, tensor[1].split("x")[:-1])))
    return NodeType(text, ())


def _unescape(escape: re.Match[bytes]) -> bytes:
    return b"\\" if escape[1] == b"\\" else bytes.fromhex(escape[1].decode())
