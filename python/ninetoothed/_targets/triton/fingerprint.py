"""Which Triton is installed, found without importing it."""

from __future__ import annotations

import functools
import hashlib
import importlib.util
import os
import re
from pathlib import Path

from ninetoothed._errors import UserError
from ninetoothed._targets.triton.environment import TOOL_VARIABLES


@functools.cache
def triton_release() -> str | None:
    """Such as "3.6". Importing Triton to ask would add a fifth to a build with a warm cache."""
    spec = importlib.util.find_spec("triton")
    text = Path(spec.origin).read_text("utf-8") if spec and spec.origin else ""
    found = re.search(r"^__version__ = ['\"](\d+\.\d+)", text, re.MULTILINE)
    return found[1] if found else None


@functools.cache
def triton_fingerprint() -> str:
    """Changes with Triton, the tools it is told to use, and the way that we drive it."""
    spec = importlib.util.find_spec("triton")
    if spec is None or spec.origin is None:
        raise UserError("Compiling a kernel needs Triton. Install it with `pip install triton`.")
    digest = hashlib.sha256(_describe_installation(Path(spec.origin).parent).encode())
    for variable in TOOL_VARIABLES:
        if tool := os.environ.get(variable):
            digest.update(f"{variable} {_describe_file(Path(tool))}".encode())
    for module in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(module.read_bytes())
    return digest.hexdigest()


def _describe_installation(package: Path) -> str:
    # A wheel's record already holds a hash of each file, and is the same in any environment.
    lines = [
        line
        for record in package.parent.glob("*triton*.dist-info/RECORD")
        for line in record.read_text(encoding="utf-8").splitlines()
        if line.startswith("triton/") and ",sha256=" in line and "__pycache__" not in line
    ]
    if not lines:
        files = (path for path in package.rglob("*") if path.suffix in (".py", ".so"))
        lines = [_describe_file(path) for path in files]
    return "\n".join(sorted(lines))


def _describe_file(path: Path) -> str:
    if not path.exists():
        return str(path)
    status = path.stat()
    return f"{path} {status.st_size} {status.st_mtime_ns}"
