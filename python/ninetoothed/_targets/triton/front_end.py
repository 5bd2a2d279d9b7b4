"""From the text of a kernel to Triton's IR, with no GPU, no files and no cache."""

from __future__ import annotations

import contextlib
import linecache
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ninetoothed._errors import UserError
from ninetoothed._launch.source import KernelSource
from ninetoothed._targets.triton import gluon
from ninetoothed._targets.triton.diagnostics import FILE_NAME, retold_errors
from ninetoothed._targets.triton.environment import pinned_environment

LENIENT_ARCHITECTURE = 89
"""It has every dtype of the language, and needs no feature of one chip."""


@dataclass(frozen=True)
class Lowering:
    """Triton's own objects, once the front end has run."""

    module: Any
    backend: Any
    options: Any
    language: Any


def preload() -> None:
    """Import all of Triton that compiling needs. Call it before forking workers."""
    with pinned_environment():
        import triton.compiler.code_generator
        import triton.language.extra.cuda
        import triton.language.extra.libdevice

    if not isinstance(triton.language.cdiv, triton.JITFunction):
        raise UserError(
            "Triton was imported with TRITON_INTERPRET set, and cannot compile. Unset it: "
            "kernels run on the CPU without it."
        )


def check(source: KernelSource) -> None:
    """Raise a `KernelError` if the kernel breaks the rules of Triton's language."""
    with front_end(source, source.gluon_architecture or LENIENT_ARCHITECTURE, {}):
        pass


@contextlib.contextmanager
def front_end(
    source: KernelSource,
    architecture: int,
    options: Mapping[str, Any],
    modules: Mapping[str, Any] | None = None,
    names: Mapping[str, Any] | None = None,
) -> Iterator[Lowering]:
    """Run the front end. An error in the body of the `with` is reported like one of its own.

    `modules` maps the name of a module to what the kernel is to find in its place.
    `names` holds globals that the text does not define.
    """
    backend, parsed = backend_for(source, architecture, options)
    from triton._C.libtriton import ir

    namespace: dict[str, Any] = {"__name__": "kernel", **(names or {})}
    with pinned_environment():
        modules = {**backend.get_module_map(), **(modules or {})}
        with retold_errors(source, namespace):
            tree = _ast_source(source, namespace)
            context = ir.context()
            ir.load_dialects(context)
            backend.load_dialects(context)
            functions = backend.get_codegen_implementation(parsed)
            module = tree.make_ir(backend.target, parsed, functions, modules, context)
            yield Lowering(module, backend, parsed, tree.language)


def backend_for(
    source: KernelSource, architecture: int, options: Mapping[str, Any]
) -> tuple[Any, Any]:
    """Triton's back end, and all its options for this kernel."""
    preload()
    from triton.backends.compiler import GPUTarget
    from triton.backends.nvidia.compiler import CUDABackend

    with pinned_environment():
        backend = CUDABackend(GPUTarget("cuda", architecture, 32))
        return backend, _parse_options(backend, source, options)


def _parse_options(backend: Any, source: KernelSource, extra: Mapping[str, Any]) -> Any:
    from triton.backends.nvidia.compiler import CUDAOptions

    # Triton would ignore a misspelt option.
    if unknown := sorted(extra.keys() - CUDAOptions.__dataclass_fields__.keys()):
        raise UserError(f"Triton has no option named {', '.join(unknown)}.")
    if source.num_warps not in (1, 2, 4, 8, 16, 32):
        raise UserError(f"num_warps is {source.num_warps}; it must be 1, 2, 4, 8, 16 or 32.")
    return backend.parse_options(
        {
            "arch": f"sm{backend.target.arch}",
            "num_warps": source.num_warps,
            "num_stages": source.num_stages,
            "maxnreg": source.max_registers,
            "enable_fp_fusion": not source.exact_arithmetic,
            "enable_reflect_ftz": not source.exact_arithmetic,
            # Its checks exist only in debug mode; elsewhere it builds IR that is thrown away.
            "sanitize_overflow": False,
            "ptx_options": "",
            **extra,
        }
    )


def _ast_source(source: KernelSource, namespace: dict[str, Any]) -> Any:
    from triton.compiler import ASTSource

    # `triton.jit` reads a function's text through the line cache.
    lines = source.text.splitlines(keepends=True)
    linecache.cache[FILE_NAME] = (len(source.text), None, lines, FILE_NAME)
    try:
        exec(compile(source.text, FILE_NAME, "exec", dont_inherit=True), namespace)
    finally:
        linecache.cache.pop(FILE_NAME, None)

    function = namespace[source.name]
    names = [argument.name for argument in source.arguments]
    if names != function.arg_names:
        raise UserError(
            f"{source.name} takes ({', '.join(function.arg_names)}), "
            f"but its signature lists ({', '.join(names)})."
        )
    hints = {
        (position,): [["tt.divisibility", argument.divisibility]]
        for position, argument in enumerate(source.arguments)
        if argument.divisibility > 1
    }
    signature = {argument.name: argument.type for argument in source.arguments}
    kind = gluon.source_class() if gluon.is_gluon(function) else ASTSource
    return kind(function, signature, {}, hints)
