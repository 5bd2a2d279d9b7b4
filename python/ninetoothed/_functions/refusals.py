"""What an exception in a traced function means: a call to refuse, or a function to mend."""

from __future__ import annotations

import ast
import dis
import functools
import linecache
import traceback
from types import FrameType
from typing import NoReturn

from ninetoothed._errors import KernelError, Origin, UserError
from ninetoothed._functions.trace import RefusalError, is_users, refuse

_NEEDS_DATA = ("item", "tolist", "numpy", "cpu", "nonzero")

_MISTAKES = (AttributeError, ImportError, NameError, OverflowError, RecursionError, TypeError)
"""Unless the function raises one itself, no size is to blame for it."""


def cannot_compile(name: str) -> NoReturn:
    if name in _NEEDS_DATA:
        refuse(
            f"`{name}` needs an array's data, and the function is traced while building, with "
            "none. Keep the value in an array, and read it in a kernel."
        )
    refuse(
        f"`{name}` cannot be compiled. An operator function may launch kernels, make arrays, take "
        "views, and copy, fill, convert, sum and do arithmetic on them. Do the rest in a kernel."
    )


def origin_of(error: BaseException) -> Origin | None:
    """The innermost line of the user's that led to it."""
    frames = [x for x in traceback.walk_tb(error.__traceback__) if is_users(x[0].f_globals)]
    return Origin(frames[-1][0].f_code.co_filename, frames[-1][1]) if frames else None


def as_mistake(error: Exception) -> UserError:
    if isinstance(error, UserError):
        error.origin = error.origin or origin_of(error)
        return error
    if isinstance(error, OverflowError | RecursionError):
        message = "the formulas of sizes grow past any limit. A loop here may never end."
        return KernelError(f"{type(error).__name__}: {message}", origin_of(error))
    kind = "" if isinstance(error, RefusalError) else f"{type(error).__name__}: "
    mistake = KernelError(f"{kind}{message_of(error)}", origin_of(error))
    mistake.__cause__ = error
    return mistake


def refuses_the_call(error: Exception) -> bool:
    if isinstance(error, RefusalError | UserError):
        return isinstance(error, RefusalError)
    frame, offset = _innermost(error)
    is_raised = dis.opname[frame.f_code.co_code[offset]] == "RAISE_VARARGS"
    return is_users(frame.f_globals) and (is_raised or not isinstance(error, _MISTAKES))


def message_of(error: Exception) -> str:
    origin = origin_of(error)
    if isinstance(error, AssertionError) and origin and is_users(_innermost(error)[0].f_globals):
        text = "".join(linecache.getlines(origin.file))
        if test := _assertions_in(text).get(origin.line):
            need = f"the kernel needs {test}"
            return f"{error} ({need})" if error.args else need
    if isinstance(error, KeyError):
        return f"the function has no entry for {error}"
    return str(error) or type(error).__name__


def _innermost(error: BaseException) -> tuple[FrameType, int]:
    entry = error.__traceback__
    assert entry is not None
    while entry.tb_next:
        entry = entry.tb_next
    return entry.tb_frame, entry.tb_lasti


@functools.lru_cache(maxsize=16)
def _assertions_in(text: str) -> dict[int, str]:
    """What is asserted, by line."""
    return {
        line: ast.unparse(node.test)
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Assert)
        for line in range(node.lineno, (node.end_lineno or 0) + 1)
    }
