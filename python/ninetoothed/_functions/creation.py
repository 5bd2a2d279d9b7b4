"""New arrays in an operator function, from `empty_like` and from torch's functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ninetoothed._functions import arrays, views
from ninetoothed._functions.arrays import Array
from ninetoothed._functions.refusals import cannot_compile
from ninetoothed._functions.sizes import is_integer, is_number, python_type_of
from ninetoothed._functions.trace import refuse


def of_shape(shape: Any, dtype: Any, value: Any = None) -> Array:
    return arrays.new([shape], dtype, value)


def like(model: Any, dtype: Any = None, value: Any = None, memory_format: Any = None) -> Array:
    place = arrays.place_of(model)
    if not isinstance(model, Array):
        refuse(f"a new array can only be like one of the function's arrays, not {model!r}")
    strides = views.strides_for(place, memory_format)
    return arrays.new(model.shape, dtype or place.dtype, value, strides)


def torch_functions(torch: Any) -> dict[str, Callable[..., Any]]:
    """By name. The device is always the call's, and the other keywords do not bear on values."""

    def of_sizes(value: Any) -> Callable[..., Array]:
        def create(*sizes: Any, size: Any = None, dtype: Any = None, **rest: Any) -> Array:
            array = arrays.new(sizes if size is None else size, dtype or torch.get_default_dtype())
            if "channels_last" in str(rest.get("memory_format")):
                return like(array, None, value, rest["memory_format"])
            return array if value is None else array.fill_(value)

        return create

    def of_model(value: Any) -> Callable[..., Array]:
        def create(input: Any, *, dtype: Any = None, memory_format: Any = None, **_: Any) -> Array:
            return like(input, dtype, value, memory_format)

        return create

    def full(size: Any, fill_value: Any, *, dtype: Any = None, **_: Any) -> Array:
        own = python_type_of(fill_value) if is_integer(fill_value) else torch.get_default_dtype()
        return arrays.new(size, dtype or own, fill_value)

    def full_like(input: Any, fill_value: Any, **keywords: Any) -> Array:
        return of_model(fill_value)(input, **keywords)

    def tensor(data: Any, **keywords: Any) -> Array:
        if is_number(data):
            return full((), data, **keywords)
        if not (isinstance(data, list | tuple) and all(map(is_number, data))):
            cannot_compile("torch.tensor")
        example = next((each for each in data if not is_integer(each)), data[0] if data else 0.0)
        own = python_type_of(example) if is_integer(example) else torch.get_default_dtype()
        array = arrays.new([len(data)], keywords.get("dtype") or own)
        for position, value in enumerate(data):
            array[position] = value
        return array

    def refusing(name: str) -> Callable[..., Any]:
        return lambda *_, **__: cannot_compile(f"torch.{name}")

    values = {"empty": None, "zeros": 0, "ones": 1}
    others = ("arange", "eye", "linspace", "rand", "randint", "randn", "randperm", "empty_strided")
    return {
        **{name: of_sizes(value) for name, value in values.items()},
        **{f"{name}_like": of_model(value) for name, value in values.items()},
        **{name: refusing(name) for name in others},
        "full": full,
        "full_like": full_like,
        "tensor": tensor,
    }
