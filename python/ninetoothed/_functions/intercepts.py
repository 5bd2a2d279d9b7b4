"""Which functions of Python, torch and Triton are replaced while a function is traced."""

from __future__ import annotations

import builtins
import contextlib
import functools
import importlib
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ninetoothed._functions import arithmetic, arrays, creation, devices, launches, sizes
from ninetoothed._functions.caches import Caches
from ninetoothed._functions.data_types import data_type_of, promoted
from ninetoothed._functions.measures import Shape
from ninetoothed._functions.shadows import Shadows
from ninetoothed._functions.trace import is_users, running
from ninetoothed._targets.triton import gluon, jit
from ninetoothed._targets.triton.front_end import preload


@contextlib.contextmanager
def intercepting(function: Callable[..., Any]) -> Iterator[Caches]:
    preload()
    conversions = {"int": _int, "float": _float, "len": _len, "range": _range}
    with Shadows(conversions) as shadows:
        # A module that the function imports must get real arrays and real answers.
        for owner, name in ((builtins, "__import__"), (importlib, "import_module")):
            shadows.replace(owner, name, functools.partial(_untraced, getattr(owner, name)))
        _replace_math(shadows)
        _replace_triton(shadows)
        if torch := sys.modules.get("torch"):
            _replace_torch(shadows, torch)
        if binary := sys.modules.get("ninetoothed.binary"):
            shadows.replace(binary, "_apply", _binary)
        modules = (getattr(each, "__dict__", {}) for each in list(sys.modules.values()))
        namespaces = list(filter(is_users, (*modules, getattr(function, "__globals__", {}))))
        for namespace in namespaces:
            shadows.follow_imports(namespace)
        for kind in _wrapper_classes(namespaces):
            shadows.replace(kind, "__getitem__", _subscript)
        caches = Caches()
        try:
            yield caches
        finally:
            caches.forget()


def need_intercepting(modules: Iterable[str]) -> bool:
    """Whether these, which the function has just imported, hold anything that we replace."""
    return any(
        name in ("torch", "ninetoothed.binary", gluon.DESCRIPTOR_MODULE)
        or is_users(getattr(sys.modules[name], "__dict__", {}))
        for name in modules
    )


def _wrapper_classes(namespaces: Iterable[dict[str, Any]]) -> Iterator[type]:
    """The user's that hold a Triton kernel as `.fn`."""
    examples = {type(value): value for each in namespaces for value in list(each.values())}
    for kind, value in examples.items():
        is_subscripted = hasattr(kind, "__getitem__") and not kind.__module__.startswith("triton.")
        if (
            is_subscripted
            and kind.__dictoffset__
            and "fn" in vars(value)
            and jit.read_kernel(value)
        ):
            yield kind


def _untraced(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    token = running.set(None)
    try:
        return function(*arguments, **keywords)
    finally:
        running.reset(token)


def _float(value: Any = 0.0) -> Any:
    return sizes.to_float(value)


def _int(*arguments: Any, **keywords: Any) -> Any:
    if len(arguments) == 1 and type(arguments[0]) in (sizes.Integer, sizes.Float):
        return math.trunc(arguments[0]) + 0
    return int(*arguments, **keywords)


def _len(value: Any) -> Any:
    return value.size(0) if isinstance(value, arrays.Array) else len(value)


def _range(*limits: Any) -> Any:
    """Only the number of turns needs a path of its own."""
    if not any(type(each) is sizes.Integer for each in limits):
        return range(*limits)
    start, stop, step = (0, *limits, 1) if len(limits) == 1 else (*limits, 1)[:3]
    turns = (stop - start + step - 1) // step if step > 0 else (start - stop - step - 1) // -step
    count = sizes.value_of(turns, "the loop") if turns > 0 else 0
    return [start + turn * step for turn in range(count)]


def _replace_math(shadows: Shadows) -> None:
    formulas: dict[str, Callable[..., Any]] = {
        **{x: functools.partial(sizes.apply, x) for x in ("sqrt", "exp", "log2")},
        "log": lambda x, base=None: _logarithm(x, base),
        "log10": lambda x: _logarithm(x, 10),
        "pow": functools.partial(sizes.apply, "power"),
        "fabs": functools.partial(sizes.apply, "absolute"),
    }

    def either(original: Any, formula: Any, *operands: Any) -> Any:
        is_known = not any(type(each) in (sizes.Integer, sizes.Float) for each in operands)
        return (original if is_known else formula)(*operands)

    for name, formula in formulas.items():
        shadows.replace(math, name, functools.partial(either, getattr(math, name), formula))


def _logarithm(value: Any, base: Any) -> Any:
    if base is None or base == 2:
        return sizes.apply("log2" if base else "log", value)
    return sizes.apply("log", value) / sizes.apply("log", base)


def _binary(code: int, a: Any, b: Any, out: Any) -> Any:
    place = arithmetic.combine(arithmetic.NAMES[code], *map(arrays.place_of, (a, b, out)))
    return arrays.wrap(place) if out is None else out


def _subscript(kernel: Any, grid: Any) -> Callable[..., None]:
    return lambda *arguments, **keywords: launches.launch(kernel, grid, arguments, keywords)


def _run(kernel: Any, *arguments: Any, grid: Any, warmup: bool = False, **keywords: Any) -> None:
    if not warmup:
        launches.launch(kernel, grid, arguments, keywords)


def _replace_triton(shadows: Shadows) -> None:
    import triton
    from triton.runtime import Autotuner, Heuristics, JITFunction, KernelInterface, driver
    from triton.tools.tensor_descriptor import TensorDescriptor

    shadows.replace(KernelInterface, "__getitem__", _subscript)
    for kind in (Autotuner, Heuristics, JITFunction):
        shadows.replace(kind, "run", _run)
    # It would check the address. Where that is not aligned, the kernel uses plain loads instead.
    # Gluon's needs it aligned, which is then a guard.
    for descriptor in filter(None, (TensorDescriptor, gluon.descriptor_class())):
        shadows.replace(descriptor, "__post_init__", lambda descriptor: None)
    shadows.replace(triton, "set_allocator", lambda allocator: None)
    real = vars(type(driver))["active"]
    active = property(lambda self: devices.TritonDriver() if running.get() else real.__get__(self))
    shadows.set(type(driver), "active", active)


def _replace_torch(shadows: Shadows, torch: Any) -> None:
    for name, function in creation.torch_functions(torch).items():
        shadows.replace(torch, name, function)

    def own(dtype: Any) -> Any:
        return getattr(torch, data_type_of(dtype).name)

    finfo, iinfo, cuda = torch.finfo, torch.iinfo, torch.cuda
    shadows.replace(torch, "finfo", lambda dtype=torch.float32: finfo(own(dtype)))
    shadows.replace(torch, "iinfo", lambda dtype: iinfo(own(dtype)))
    shadows.replace(torch, "promote_types", lambda a, b: own(promoted(*map(data_type_of, (a, b)))))
    shadows.replace(torch, "Size", Shape)
    # A custom op is the Python function that it was made of.
    if custom_op := getattr(torch.library, "CustomOpDef", None):
        shadows.replace(
            custom_op, "__call__", lambda op, *given, **named: op._init_fn(*given, **named)
        )
    # torch would read the sizes and dtypes among their arguments before it asked the array.
    methods = ("reshape", "narrow", "select", "split", "sum", "broadcast_to", "unflatten")
    for name in methods:
        shadows.replace(torch, name, functools.partial(_as_method, name))
    answers: dict[str, Any] = {
        "is_available": devices.is_gpu,
        "device_count": lambda: int(devices.is_gpu()),
        "current_device": lambda: 0,
        "set_device": lambda device: None,
        "synchronize": lambda device=None: None,
        "device": lambda device: contextlib.nullcontext(),
        "device_of": lambda array: contextlib.nullcontext(),
        "get_device_properties": devices.Properties,
        "get_device_capability": devices.capability,
        "get_device_name": devices.name,
        "is_bf16_supported": lambda *_, **__: True,
        "is_current_stream_capturing": lambda: False,
    }
    for name, answer in answers.items():
        shadows.replace(cuda, name, answer)


def _as_method(name: str, input: Any, *arguments: Any, out: Any = None, **keywords: Any) -> Any:
    arrays.place_of(input)
    result = getattr(input, name)(*arguments, **keywords)
    return result if out is None else out.copy_(result)
