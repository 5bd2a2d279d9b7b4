"""Finding a kernel's module, its `premake` and its grid, for the commands that start from one."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from ninetoothed._errors import UserError
from ninetoothed._package import user_code
from ninetoothed._package.grid import make_grid
from ninetoothed._package.grid_text import find_readings
from ninetoothed._package.operator import GridParameter
from ninetoothed._package.string_uses import StringUses
from ninetoothed._package.sweep import Premake, choose_readings


def import_file_or_module(name: str, search_path: Sequence[Path] = ()) -> ModuleType:
    """`name` is what a user typed: a path, or the dotted name of a module."""
    if not name.endswith(".py") and "/" not in name:
        return user_code.import_module(name, search_path)
    if not Path(name).is_file():
        raise UserError(f"There is no file {name}. Name the kernel's Python file.")
    return user_code.import_source(Path(name).absolute(), search_path)


def find_grid(
    module: ModuleType, premake: Premake, text: str | None, dtype_keys: str = "ninetoothed"
) -> tuple[GridParameter, ...]:
    """The grid that `text` gives, else the module's own."""
    dtype_keys = dtype_keys.lower()
    if text is None:
        with user_code.blamed_on_user():
            return make_grid(getattr(module, "constexpr_param_grid", {}), dtype_keys)
    readings = find_readings(text, StringUses.of_module(module))
    return make_grid(choose_readings(premake, readings), dtype_keys)


def find_premake(module: ModuleType, name: str, kernel: str | None = None) -> Premake:
    """With `kernel`, one that gives the traced launch of that plain Triton kernel."""
    if kernel is not None:
        from ninetoothed._functions.lone_kernel import traced_premake

        return traced_premake(module, kernel, name)
    premake: Premake | None = getattr(module, name, None)
    if callable(premake):
        return premake
    functions = [
        key
        for key, value in vars(module).items()
        if callable(value) and getattr(value, "__module__", None) == module.__name__
    ]
    raise UserError(
        f"{getattr(module, '__file__', None) or module.__name__} has no function named {name}. "
        "Define one that returns (arrangement, application, tensors) or (function, tensors), "
        "or name one with PREMAKE. "
        f"The module defines: {', '.join(functions) or 'nothing'}."
    )
