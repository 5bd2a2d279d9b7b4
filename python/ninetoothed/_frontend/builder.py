"""Collects the statements of a body, and gives out the names in them."""

from __future__ import annotations

import contextlib
import itertools
import keyword
import re
from collections.abc import Iterable, Iterator

from ninetoothed._errors import KernelError, Origin
from ninetoothed._frontend.body import Body, Line, Statement, Suite
from ninetoothed._frontend.values import Code

MAX_STEPS = 20_000
"""How many statements, and items of comprehensions, a kernel may unroll and inline into."""

# Python's parser, which Triton uses, takes no more.
_MOST_NESTED_PARENTHESES = 200

# What generated code refers to by name, besides its own variables.
_RESERVED = frozenset(
    ("tl", "triton", "libdevice", "float", "int", "len", "max", "min", "print", "range")
) | frozenset(keyword.kwlist)


class Names:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken = {*_RESERVED, *taken}
        self._counts: dict[str, int] = {}

    def fresh(self, wish: str) -> str:
        """A new ASCII identifier, as close to `wish` as can be."""
        stem = re.sub(r"\W+", "_", wish, flags=re.ASCII).lstrip("_0123456789") or "value"
        name = stem
        while name in self.taken:
            self._counts[stem] = count = self._counts.get(stem, 0) + 1
            name = f"{stem}_{count}"
        self.taken.add(name)
        return name


class Builder:
    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        """The user's line that is being translated."""
        self.names = Names()
        self.statements: list[Statement] = []
        self.functions: list[Statement] = []
        self.triton_calls: set[str] = set()
        self._helpers: dict[str, str] = {}
        self._steps = 0

    def error(self, message: str) -> KernelError:
        return KernelError(message, self.origin)

    def count_step(self) -> None:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise self.too_long()

    def too_long(self) -> KernelError:
        return self.error(
            f"unrolled and inlined, the kernel goes past the limit of {MAX_STEPS:,} statements "
            "here: loop with `range`, and keep `return` out of nested run-time branches"
        )

    def too_deep(self) -> KernelError:
        return self.error("this is nested too deeply: split it up")

    def line(self, text: str) -> None:
        self._check_nesting(text)
        self.statements.append(Line(self.origin, text))

    def suite(self, header: str, statements: list[Statement], *, is_loop: bool = False) -> None:
        self._check_nesting(header)
        self.statements.append(Suite(self.origin, header, statements, is_loop))

    def keep(self, code: Code, wish: str = "value") -> Code:
        """Evaluate an expression now, into a variable that is never assigned again."""
        name = self.names.fresh(wish)
        self.line(f"{name}{': tl.constexpr' if code.is_constexpr else ''} = {code.text}")
        return Code(name, code.is_constexpr, code.known, code.below)

    def require(self, condition: str, complaint: str) -> None:
        """Check what only Triton knows, such as the shape or the type of a value."""
        self.line(f"tl.static_assert({condition}, {complaint!a})")

    def helper(self, wish: str, parameters: str, *lines: str) -> str:
        """The name of a small Triton function, which is defined on first use."""
        if wish not in self._helpers:
            self._helpers[wish] = name = self.names.fresh(wish)
            self.define(f"{name}({parameters})", [Line(None, line) for line in lines], None)
        return self._helpers[wish]

    def define(self, signature: str, statements: list[Statement], origin: Origin | None) -> None:
        self.functions += (Line(None, ""), Line(origin, "@triton.jit"))
        self.functions.append(Suite(origin, f"def {signature}", statements))

    @contextlib.contextmanager
    def nested(self) -> Iterator[list[Statement]]:
        """Collect statements aside, to become the body of a suite."""
        outer, origin = self.statements, self.origin
        self.statements = []
        yield self.statements
        self.statements, self.origin = outer, origin

    def finish(self) -> Body:
        return Body(
            self.statements,
            self.functions,
            frozenset(self.names.taken),
            frozenset(self.triton_calls),
        )

    def _check_nesting(self, text: str) -> None:
        if text.count("(") > _MOST_NESTED_PARENTHESES:
            depths = itertools.accumulate((x == "(") - (x == ")") for x in text)
            if max(depths) > _MOST_NESTED_PARENTHESES:
                raise self.too_deep()
