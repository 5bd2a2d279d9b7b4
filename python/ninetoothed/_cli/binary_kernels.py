"""Compile the GPU kernels of the binary operators. The build of libninetoothed runs this."""

from argparse import ArgumentParser, Namespace
from importlib.util import find_spec
from pathlib import Path

from ninetoothed._compile.cache import Cache
from ninetoothed._compile.progress import ProgressLine
from ninetoothed._errors import UserError
from ninetoothed._files import write_if_changed
from ninetoothed._package.compiled import compile_operator
from ninetoothed._package.manifest import Manifest
from ninetoothed._targets import cuda


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--fallback-cache", type=Path, required=True)
    parser.add_argument("architectures", nargs="+")


def run(arguments: Namespace) -> None:
    if find_spec("triton") is None:
        raise UserError(
            "Building the GPU kernels of the binary operators needs Triton. Install it, or set "
            "the CMake variable NINETOOTHED_CUDA_ARCHITECTURES to OFF."
        )
    from ninetoothed._binary_kernels import binary_operator

    manifest = Manifest.of(binary_operator(), cuda.parse_architectures(arguments.architectures), ())
    progress = ProgressLine("binary operators")
    try:
        compiled = compile_operator(manifest, Cache.default(arguments.fallback_cache), progress)
    finally:
        progress.clear()
    write_if_changed(arguments.output, compiled.source_text())
    progress.summarize()
