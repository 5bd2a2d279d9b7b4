"""What tells a tuning entry that its kernel was edited.

Only the author's own syntax counts: no comment, layout or generated text, and so no release of
ours or of Python, changes a hash. For that reason a function of our kernel library counts only by
its name.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ninetoothed._errors import KernelError
from ninetoothed._frontend.function import Function, is_from_triton
from ninetoothed._package.configs import Candidate
from ninetoothed._package.grid import show_values
from ninetoothed._package.user_code import is_kernel_code
from ninetoothed._tuning.store.tuning_file import Values, shown

_LIBRARY = "ninetoothed.kernels."
_USES_LIBRARY = "library-"


class _LibraryName(str):
    """The full name of a function of our kernel library."""


def hash_kernel(*functions: object) -> str:
    """Covers these, and the functions and plain constants that they lead to."""
    seen: set[object] = set()
    facts = [fact for function in functions for fact in _facts(function, seen)]
    uses_library = any(isinstance(fact, _LibraryName) for fact in facts)
    return (_USES_LIBRARY if uses_library else "") + _hash(facts)


def is_same_kernel(recorded: str | None, current: str) -> bool:
    """Whether an entry's hash shows that the kernel has not been edited since it was tuned."""
    if recorded and current.startswith(_USES_LIBRARY) and not recorded.startswith(_USES_LIBRARY):
        # The first release hashed the library's syntax too, and so gave no prefix. Such a hash
        # cannot tell the user's edits from ours, and is taken on trust.
        return True
    return recorded == current


def hash_candidates(candidates: Iterable[Values]) -> str:
    return _hash(sorted(sorted(shown(each).items()) for each in candidates))


def hash_configs(premake: object, configs: Sequence[Candidate]) -> str:
    """Covers the configs of `build` that share their keys, and their kernel."""
    # A lambda cannot be read, so it does not lead to the application.
    kernel = hash_kernel(premake, *(each.kernel.application.python for each in configs))
    return _hash([kernel, *(show_values(each.values) for each in configs)])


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
        if str(value.__module__).startswith(_LIBRARY):
            yield _LibraryName(f"{value.__module__}.{code.co_qualname}")
            return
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
