"""Launch records as native callables, with code from a library or compiled on demand."""

from __future__ import annotations

import ctypes
import inspect
from collections.abc import Callable, Sequence
from keyword import iskeyword

from ninetoothed import _native
from ninetoothed._backends.image import Image
from ninetoothed._dtypes import DATA_TYPES, find_data_type
from ninetoothed._emit.operator import Operator, Point
from ninetoothed._emit.record import Record, describe, record_text
from ninetoothed._errors import KernelError
from ninetoothed._specialize.launch import Specialization, Variant

Compiler = Callable[[Variant, int], int | Sequence[Image]]
"""Given a GPU's architecture (0 for the CPU), the variant's images, or the address of its
`NineToothedCpuKernel`. With no images, the variant is passed over."""


class BuiltOperator(_native.Operator):
    """An operator of a loaded library. It takes the arguments of `<op>_run`, less the stream."""

    def __init__(self, record: Record, address: int, *, takes_constants: bool = False) -> None:
        parameters = _parameters(record, takes_constants)
        super().__init__(record["name"], parameters, record_text(record), address)
        self.__name__: str = record["name"]
        self._record = record
        self._address = address
        self._names = [name for name, role in parameters if role != "omitted"]

    @property
    def __signature__(self) -> inspect.Signature:
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        names = (f"{name}_" if iskeyword(name) else name for name in self._names)
        return inspect.Signature([inspect.Parameter(name, kind) for name in names])

    def __repr__(self) -> str:
        return f"<operator {self.__name__}({', '.join(self._names)})>"

    def preload(self, stream: int = 0) -> None:
        """Load the GPU code now, so that the first call does not."""
        _native.preload(self, stream)

    def _encode_key(self, name: str, value: object) -> int:
        opened = [parameter for parameter in self._record["grid"] if parameter["open"]]
        parameter = opened[self._names.index(name) - len(self._names)]
        keys: dict[str, int] = {each["spelling"]: each["key"] for each in parameter["values"]}
        value = getattr(value, "value", value)
        if value is None:
            return 0
        if hasattr(value, "__index__") and not isinstance(value, type):
            return int(value.__index__())
        dtype = find_data_type(value)
        spellings = (str(value), str(value).replace(".", "p").replace("-", "m"))
        for spelling in (*spellings, dtype and dtype.short_name):
            if spelling in keys:
                return keys[spelling]
        raise NotImplementedError(
            f"{self.__name__} was not built for {name}={value!r}, only for {', '.join(keys)}"
        )


class Launcher:
    """`launch_<op>` for Python: a value for each parameter of the application, and then every key.

    Shapes are not compared, but ranks and dtypes must be those of the point that the keys name.
    """

    def __init__(self, operator: BuiltOperator) -> None:
        record = operator._record
        unchecked = record | {
            "grid": [parameter | {"open": True} for parameter in record["grid"]],
            "specializations": [each | {"checks": []} for each in record["specializations"]],
        }
        self._operator = BuiltOperator(unchecked, operator._address, takes_constants=True)

    def __call__(self, *arguments: object) -> None:
        try:
            self._operator(*arguments)
        except (TypeError, ValueError) as error:
            if len(arguments) != len(self._operator._names):
                raise
            raise RuntimeError(str(error)) from None


def compile_variant(variant: Variant, architecture: int) -> int | Sequence[Image]:
    """Through the cache. An optional variant that does not compile has no code."""
    from ninetoothed._backends import cpu, cuda
    from ninetoothed._emit import compile, jobs

    source, optional = variant.kernel, variant.optional
    if variant.device == "cuda":
        (images,) = compile.run_jobs([jobs.CudaJob(source, cuda.Target(architecture), optional)])
        return () if isinstance(images, KernelError) else images
    (library,) = compile.run_jobs([compile.host_library_job(source, optional)])
    if isinstance(library, KernelError):
        return ()
    cpu.explain_if_asked(source, variant.name)
    # ctypes never closes a library, so the address stays good.
    loaded = ctypes.CDLL(str(compile.cpu_library(source)))
    return ctypes.addressof(ctypes.c_char.in_dll(loaded, jobs.LIBRARY_SYMBOL))


def just_in_time(
    name: str, specialization: Specialization, compiler: Compiler = compile_variant
) -> _native.Operator:
    """A callable that takes one value for each parameter, constants included.

    A variant is compiled when a call first satisfies its guards. Shapes are not compared.
    """
    # Only the record's own name has to be a C identifier.
    operator = Operator("kernel", (), (Point((), specialization),), unchecked_shapes=True)
    record = describe(operator)
    record["name"] = name
    variants: dict[int, Variant] = {}
    rows = record["specializations"][0]["variants"]
    for row, variant in zip(rows, specialization.variants, strict=True):
        if row["kernel"] not in variants or not variant.optional:
            variants[row["kernel"]] = variant

    def code(kernel: int, architecture: int) -> int | list[tuple[bytes, str, bool, int, int, int]]:
        compiled = compiler(variants[kernel], architecture)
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
            )
            for each in compiled
        ]

    return _native.Operator(name, _parameters(record, True), record_text(record), code)


def _parameters(record: Record, takes_constants: bool) -> list[tuple[str, str]]:
    parameters = []
    for index, slot in enumerate(record["parameters"]):
        column = [each["parameters"][index] for each in record["specializations"]]
        role = slot["type"]
        if role == "array":
            uses = (use for use in ("written", "read") if any(each[use] for each in column))
            role = next(uses, "measured")
        elif role == "omitted" and takes_constants:
            role = "ignored"
        elif role == "int64":
            dtypes = {DATA_TYPES[each["dtype"]].name for each in column if each["kind"] == "scalar"}
            role = "uint64" if dtypes == {"uint64"} else role
        parameters.append((slot["name"], role))
    for parameter in record["grid"]:
        if parameter["open"]:
            name = parameter["name"]
            while name in dict(parameters):
                name += "_"
            parameters.append((name, "key"))
    return parameters
