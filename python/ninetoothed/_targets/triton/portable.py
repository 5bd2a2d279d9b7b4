"""Triton's IR before anything in it is specific to a GPU, as plain data."""

from __future__ import annotations

from typing import Any

from ninetoothed._launch.source import KernelSource
from ninetoothed._targets.triton.front_end import LENIENT_ARCHITECTURE, front_end, preload
from ninetoothed._targets.triton.mlir import Node, parse_functions


def portable_ir(source: KernelSource) -> dict[str, Node]:
    """The kernel, and the functions that Triton could not inline into it, by name."""
    preload()
    from triton._C.libtriton import ir, passes

    from ninetoothed._targets.triton.markers import MODULES

    with front_end(source, LENIENT_ARCHITECTURE, {}, MODULES) as lowering:
        module = lowering.module
        manager = ir.pass_manager(module.context)
        passes.common.add_inliner(manager)
        # From 3.7 on, the front end expands block pointers itself.
        if hasattr(passes.ttir, "add_rewrite_tensor_pointer"):
            passes.ttir.add_rewrite_tensor_pointer(manager)
        passes.ttir.add_rewrite_tensor_descriptor_to_pointer(manager)
        passes.common.add_canonicalizer(manager)
        passes.common.add_cse(manager)
        passes.common.add_symbol_dce(manager)
        manager.run(module, "portable_ir")
        return _functions_of(module)


def gluon_ir(source: KernelSource) -> dict[str, Node]:
    """The same for a Gluon kernel, whose IR is specific to its GPU from the start."""
    preload()
    from triton._C.libtriton import ir, passes

    assert source.gluon_architecture is not None
    with front_end(source, source.gluon_architecture, {}) as lowering:
        manager = ir.pass_manager(lowering.module.context)
        passes.gluon.add_inliner(manager)
        passes.common.add_symbol_dce(manager)
        manager.run(lowering.module, "gluon_ir")
        return _functions_of(lowering.module)


def _functions_of(module: Any) -> dict[str, Node]:
    from triton._C.libtriton import ir

    # The bindings cannot read every attribute, so we parse text. MLIR prints its regular,
    # generic form only for an invalid module: a function without a return makes it one.
    builder = ir.builder(module.context)
    signature = builder.get_function_ty([], [])
    invalid = builder.get_or_insert_function(module, "in.valid", signature, "private", False)
    module.push_back(invalid)
    invalid.add_entry_block()
    functions = parse_functions(str(module))
    del functions["in.valid"]
    return functions
