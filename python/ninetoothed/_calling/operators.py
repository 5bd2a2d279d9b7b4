"""Launch records as native callables, with code from a library or compiled on demand."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence

from ninetoothed import _native
from ninetoothed._calling.binding import Binding
from ninetoothed._calling.shared_library import open_library
from ninetoothed._errors import KernelError
from ninetoothed._launch.launch import Specialization, Variant
from ninetoothed._package.operator import Operator, Point
from ninetoothed._package.python_signature import python_parameters
from ninetoothed._package.record import Record, describe, record_text
from ninetoothed._targets.image import Image

Compiler = Callable[[Variant, int], int | Sequence[Image]]
"""Given a GPU's architecture (0 for the CPU), the variant's images, or the address of its
`NineToothedCpuKernel`. With no images, the variant is passed over."""


class BuiltOperator(Binding, _native.Operator):
    """An operator of a loaded library. It takes the arguments of `<op>_run`, less the stream."""

    _preload = _native.preload

    def __init__(self, record: Record, address: int, *, takes_constants: bool = False) -> None:
        parameters = python_parameters(record, takes_constants)
        super().__init__(record["name"], parameters, record_text(record), address)
        self._record = record
        self._address = address


class Launcher:
    """`launch_<op>` for Python: a value for each parameter of the application, and then every key.

    Shapes are not compared, but ranks and dtypes must be those of the point that the keys name.
    """

    def __init__(self, operator: BuiltOperator) -> None:
        record = operator._record
        unchecked = record | {
            "grid": [parameter | {"open": True} for parameter in record["grid"]],
            "specializations": [
                each if "paths" in each else each | {"checks": []}
                for each in record["specializations"]
            ],
        }
        self._operator = BuiltOperator(unchecked, operator._address, takes_constants=True)

    def __call__(self, *arguments: object) -> None:
        try:
            self._operator(*arguments)
        except (TypeError, ValueError) as error:
            if len(arguments) != len(self._operator._parameters):
                raise
            raise RuntimeError(str(error)) from None


def compile_variant(variant: Variant, architecture: int) -> int | Sequence[Image]:
    """Through the cache. An optional variant that does not compile has no code."""
    from ninetoothed._compile import compile, jobs
    from ninetoothed._targets import cpu, cuda

    source, optional = variant.kernel, variant.optional
    if variant.device == "cuda":
        target = cuda.target_for_gpu(architecture)
        (images,) = compile.run_jobs([jobs.CudaJob(source, target, optional)])
        return () if isinstance(images, KernelError) else images
    (library,) = compile.run_jobs([compile.host_library_job(source, optional)])
    if isinstance(library, KernelError):
        return ()
    cpu.explain_if_asked(source, variant.name)
    loaded = open_library(str(compile.cpu_library(source)))
    return ctypes.addressof(ctypes.c_char.in_dll(loaded, jobs.LIBRARY_SYMBOL))


def just_in_time(
    name: str,
    specialization: Specialization,
    compiler: Compiler = compile_variant,
    *,
    takes_constants: bool = True,
) -> _native.Operator:
    """A callable that takes one value for each parameter, by default with the constants.

    A variant is compiled when a call first satisfies its guards. A kernel's shapes are not
    compared, but an operator function's are, since its paths rest on them.
    """
    # Only the record's own name has to be a C identifier.
    point = Point((), specialization)
    record = describe(Operator("kernel", (), (point,), unchecked_shapes=not specialization.paths))
    record["name"] = name
    variants: dict[tuple[str, str], Variant] = {}
    for variant in specialization.all_variants():
        key = (variant.device, variant.kernel.digest)
        if key not in variants or not variant.optional:
            variants[key] = variant
    by_kernel = [variants[row["device"], row["digest"]] for row in record["kernels"]]

    def code(
        kernel: int, architecture: int
    ) -> int | list[tuple[bytes, str, bool, int, int, int, int]]:
        compiled = compiler(by_kernel[kernel], architecture)
        if isinstance(compiled, int):
            return compiled
        return [
            (
                each.data,
                each.entry,
                each.kind == "ptx",
                each.architecture,
                each.threads,
                each.shared_memory,
                each.program_scratch,
            )
            for each in compiled
        ]

    roles = [(each["name"], each["role"]) for each in python_parameters(record, takes_constants)]
    return _native.Operator(name, roles, record_text(record), code)
