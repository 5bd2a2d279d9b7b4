"""What tells a tuning entry that its kernel was edited.

Only the author's own syntax counts: no comment, layout or generated text, and so no release of
ours or of Python, changes a hash.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from ninetoothed._errors import KernelError
from ninetoothed._frontend.function import Function, is_from_triton
from ninetoothed._package.user_code import is_kernel_code
from ninetoothed._tuning.file import Values, shown


def hash_kernel(*functions: object) -> str:
    """Covers these, and the functions and plain constants that they lead to."""
    seen: set[object] = set()
    return _hash(fact for function in functions for fact in _facts(function, seen))


def hash_candidates(candidates: Iterable[Values]) -> str:
    return _hash(sorted(sorted(shown(each).items()) for each in candidates))


def _hash(facts: Iterable[object]) -> str:
    return hashlib.sha256(ascii(list(facts)).encode()).hexdigest()[:12]


def _facts(value: object, seen: set[object]) -> Iterator[object]:
    if type(value) in (bool, int, float, str):
        yield value
    elif isinstance(value, functools.partial):
        for part in (value.func, *value.args, *value.keywords.values()):
            yield from _facts(part, seen)
    elif is_from_triton(type(value)) and hasattr(value, "fn"):
        yield from _facts(value.fn, seen)
    elif (code := getattr(value, "__code__", None)) and code not in seen:
        seen.add(code)
        # A function with no source to read goes unnoticed.
        with contextlib.suppress(KernelError):
            if is_kernel_code(Path(code.co_filename)):
                function = Function(value)
                yield _syntax(function.definition)
                for reference in function.references():
                    yield from _facts(reference, seen)


def _syntax(node: ast.AST) -> list[object]:
    """Unlike `ast.dump`, this leaves out the empty fields that each Python adds."""
    words = (getattr(node, field, None) for field in ("id", "attr", "arg", "value"))
    children = (
        child
        for child in ast.iter_child_nodes(node)
        if not (isinstance(child, ast.Expr) and isinstance(child.value, ast.Constant))
    )
    plain = [word for word in words if word is not None and not isinstance(word, ast.AST)]
    return [type(node).__name__, *plain, *map(_syntax, children)]
