"""From Triton IR to C++, and from there to machine code. See docs/cpu.md."""

from ninetoothed._targets.cpu.explanation import explain_if_asked
from ninetoothed._targets.cpu.instruction_sets import (
    host_level,
    level_position,
    levels,
    parse_level,
)
from ninetoothed._targets.cpu.toolchain import (
    Toolchain,
    ToolchainError,
    backend_fingerprint,
    compile_library,
    compile_object,
)
from ninetoothed._targets.cpu.translation import Note, Translation, translate

__all__ = [
    "Note",
    "Toolchain",
    "ToolchainError",
    "Translation",
    "backend_fingerprint",
    "compile_library",
    "compile_object",
    "explain_if_asked",
    "host_level",
    "level_position",
    "levels",
    "parse_level",
    "translate",
]
