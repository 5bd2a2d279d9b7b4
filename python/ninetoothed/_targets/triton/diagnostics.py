"""Triton's errors, retold at the user's line."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ninetoothed._errors import KernelError, Origin, UserError
from ninetoothed._launch.source import KernelSource
from ninetoothed._targets.triton.advice import with_advice
from ninetoothed._targets.triton.environment import captured_diagnostics

FILE_NAME = "<ninetoothed kernel>"
"""What Python and MLIR call the text of a `KernelSource`."""


def first_origin(source: KernelSource, lines: Iterable[int]) -> Origin | None:
    """The first of these lines of the text that the user wrote."""
    return next(filter(None, map(source.origin_of, lines)), None)


def lines_in(location: str) -> list[int]:
    """The lines of the text that an MLIR location names, innermost call first."""
    return [int(line) for line in re.findall(rf'{FILE_NAME}"?:(\d+)', location)]


@contextlib.contextmanager
def retold_errors(source: KernelSource, namespace: Mapping[str, Any]) -> Iterator[None]:
    """Turn whatever Triton raises into a `KernelError`. `namespace` is the module of the text."""
    with captured_diagnostics() as read_diagnostics:
        try:
            yield
        except (UserError, MemoryError, OSError):
            raise
        except Exception as error:
            message, lines = _explain(error, namespace, read_diagnostics())
            origin = first_origin(source, lines)
            if origin is None and lines:
                text = source.text.splitlines()[lines[0] - 1].strip()
                message = f"{message}\n  In the generated line: {text}"
            raise KernelError(with_advice(message), origin) from None


def _explain(error: Any, namespace: Mapping[str, Any], log: str) -> tuple[str, list[int]]:
    from triton.compiler.errors import CompilationError

    if isinstance(error, SyntaxError):
        return error.msg, [error.lineno] if error.lineno else []
    if not isinstance(error, CompilationError):
        if report := re.search(r"^.*?\berror: (.+)$(\n(?!.*\berror: ).*){0,12}", log, re.MULTILINE):
            return f"Triton cannot compile this: {report[1]}", lines_in(report[0])
        return f"Triton cannot compile this: {_message_of(error)}", _lines_of_traceback(error)

    # Triton wraps an error once for each call that leads to it.
    first_lines = dict(_first_lines(namespace))
    lines: list[int] = []
    while True:
        if error.src in first_lines and hasattr(error.node, "lineno"):
            lines.insert(0, first_lines[error.src] + error.node.lineno - 1)
        cause = error.__cause__ or error.__context__
        if not isinstance(cause, CompilationError):
            break
        error = cause
    if cause is not None and error.error_message in (None, str(cause), repr(cause)):
        return _message_of(cause), lines
    return error.error_message or "A static assertion failed.", lines


def _message_of(error: BaseException) -> str:
    if text := str(error).strip():
        return text
    return f"Triton does not accept these operands ({type(error).__name__})."


def _first_lines(namespace: Mapping[str, Any]) -> Iterator[tuple[str, int]]:
    """For each `@triton.jit` function of the text, its source and the line of its `def`."""
    from triton.runtime.jit import JITFunction

    for function in namespace.values():
        if isinstance(function, JITFunction) and function.fn.__code__.co_filename == FILE_NAME:
            decorators = len(function.raw_src) - len(function.src.splitlines())
            yield function.src, function.starting_line_number + decorators


def _lines_of_traceback(error: BaseException) -> list[int]:
    lines: list[int] = []
    frame = error.__traceback__
    while frame is not None:
        if frame.tb_frame.f_code.co_filename == FILE_NAME:
            lines.insert(0, frame.tb_lineno)
        frame = frame.tb_next
    return lines
