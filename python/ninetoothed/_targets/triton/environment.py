"""The state of the process while Triton compiles."""

from __future__ import annotations

import contextlib
import io
import os
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator

TOOL_VARIABLES = ("TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH", "TRITON_LIBDEVICE_PATH")
"""These are obeyed, and are part of the fingerprint."""

_HIDDEN_PREFIXES = ("TRITON_", "MLIR_", "LLVM_", "NVPTX_")
_HIDDEN_NAMES = (
    "ALLOW_LHS_TMEM_LAYOUT_CONVERSION",
    "DISABLE_FAST_REDUCTION",
    "DISABLE_LLVM_OPT",
    "DISABLE_MMA_V3",
    "DISABLE_MMA_V5",
    "DISABLE_PTXAS_OPT",
    "ENABLE_LHS_TO_TMEM",
    "PTXAS_OPTIONS",
    "STORE_TMEM_TO_GLOBAL_BYPASS_SMEM",
    "USE_IR_LOC",
)

# The environment and the standard error belong to the whole process.
_lock = threading.RLock()


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)


@contextlib.contextmanager
def pinned_environment(**settings: str) -> Iterator[None]:
    """Hide each variable that would change what Triton makes, and set the given ones."""
    with _lock:
        hidden = {
            name: os.environ.pop(name)
            for name in list(os.environ)
            if (name.startswith(_HIDDEN_PREFIXES) or name in _HIDDEN_NAMES)
            and name not in TOOL_VARIABLES
        }
        os.environ.update(settings)
        try:
            yield
        finally:
            for name in settings:
                os.environ.pop(name, None)
            os.environ.update(hidden)


@contextlib.contextmanager
def captured_diagnostics() -> Iterator[Callable[[], str]]:
    """Collect what MLIR writes to the standard error, where alone it says why it failed.

    Yields a function that reads the text. If nothing fails, the output is passed on.
    """
    with _lock, tempfile.TemporaryFile() as log:

        def read() -> str:
            size = os.fstat(log.fileno()).st_size
            return os.pread(log.fileno(), size, 0).decode(errors="replace")

        original = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            # On a failure Triton also prints the whole module.
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                yield read
        finally:
            os.dup2(original, 2)
            os.close(original)
        for stream, text in ((sys.stdout, printed.getvalue()), (sys.stderr, read())):
            if text:
                stream.write(text)
