"""The stand-in for an array. It has no data, and is measured and used as a torch tensor is."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NoReturn

from ninetoothed._dtypes import DataType, find_data_type
from ninetoothed._functions import arithmetic, devices, elementwise, shadows, sums, views
from ninetoothed._functions import strides as rules
from ninetoothed._functions.data_types import BY_NAME, data_type_of, dtype_for
from ninetoothed._functions.measures import Pointer, Shape, sizes_of
from ninetoothed._functions.refusals import cannot_compile
from ninetoothed._functions.sizes import expression_of, integer, is_integer, is_number, value_of
from ninetoothed._functions.strides import Sizes
from ninetoothed._functions.trace import current, refuse
from ninetoothed._functions.views import Place
from ninetoothed._launch.steps import View
from ninetoothed._symbolic.expression import at_most, constant


def view_of(array: Array) -> View:
    """What a step takes for it."""
    return array.place


def wrap(place: Place) -> Array:
    torch = sys.modules.get("torch")
    if torch is None:
        array = Array()
    else:
        # Nothing of ours accepts a complex tensor, so it cannot be taken for one with data.
        husk = torch.Tensor.new_empty(_husk(), 0)
        array = torch.Tensor._make_subclass(_torch_array(), husk)
    array.place = place
    return array


@functools.cache
def _husk() -> Any:
    torch = sys.modules["torch"]
    return torch.scalar_tensor(0, dtype=torch.complex64, device="cpu")


@functools.cache
def _torch_array() -> type:
    """A real subclass, since wrappers test `isinstance(x, torch.Tensor)`."""
    return type("Array", (Array, sys.modules["torch"].Tensor), {})


def place_of(value: Any) -> Any:
    """Numbers pass through."""
    if isinstance(value, Array):
        return value.place
    if hasattr(value, "__dlpack__") and not is_number(value):
        refuse(
            "this array has data, which cannot be built into the operator. Make it a parameter "
            "of the function."
        )
    return value


def _operators(name: str) -> tuple[Any, Any, Any]:
    """`a + b`, `b + a` and `a += b`."""

    def apply(a: Any, b: Any, out: Array | None = None) -> Any:
        if not all(is_number(each) or hasattr(each, "__dlpack__") for each in (a, b)):
            return NotImplemented
        place = arithmetic.combine(name, place_of(a), place_of(b), place_of(out), as_torch=True)
        return wrap(place) if out is None else out

    return (lambda a, b: apply(a, b)), (lambda b, a: apply(a, b)), (lambda a, b: apply(a, b, a))


def _converter(name: str) -> Callable[[Array], Array]:
    return lambda self: self.to(BY_NAME[name])


def _creator(value: float | None) -> Callable[..., Array]:
    def create(self: Array, *sizes: Any, size: Any = None, dtype: Any = None, **_: Any) -> Array:
        return new(sizes if size is None else size, dtype or self.data_type, value)

    return create


def new(shape: Sequence[Any], dtype: Any, value: Any = None, strides: Sizes | None = None) -> Array:
    """It is filled with the value, unless that is None."""
    place = views.allocate(sizes_of(shape), data_type_of(dtype), strides)
    if value is not None:
        elementwise.fill(place, place_of(value))
    return wrap(place)


class Array:
    place: Place

    requires_grad = is_nested = is_sparse = is_meta = is_xpu = is_mps = is_quantized = False
    grad = grad_fn = None
    __array_ufunc__ = None

    # Measuring.

    @property
    def data_type(self) -> DataType:
        return self.place.dtype

    @property
    def dtype(self) -> Any:
        return dtype_for(self.place.dtype, sys._getframe(1))

    @property
    def shape(self) -> Shape:
        return Shape(map(integer, self.place.shape))

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[self.place.axis(dim)]

    def stride(self, dim: int | None = None) -> Any:
        strides = tuple(map(integer, self.place.strides))
        return strides if dim is None else strides[self.place.axis(dim)]

    def dim(self) -> int:
        return len(self.place.shape)

    def numel(self) -> Any:
        return integer(self.place.count)

    def element_size(self) -> int:
        return self.place.dtype.size

    def is_floating_point(self) -> bool:
        return self.place.dtype.is_float

    def is_complex(self) -> bool:
        return False

    def is_contiguous(self, memory_format: object = "contiguous_format") -> Any:
        place = self.place
        return integer(
            rules.are_same(place.shape, place.strides, views.strides_for(place, memory_format)),
            True,
        )

    def storage_offset(self) -> Any:
        return integer(self.place.offset // self.place.dtype.size)

    def data_ptr(self) -> Pointer:
        return Pointer(self.place)

    def get_device(self) -> int:
        return 0 if current().setting.device == "cuda" else -1

    ndimension, nelement = dim, numel
    ndim, itemsize = property(dim), property(element_size)
    nbytes = property(lambda self: self.numel() * self.element_size())
    device = property(lambda self: devices.device())
    is_cuda = property(lambda self: devices.is_gpu())
    is_cpu = property(lambda self: not devices.is_gpu())

    def __len__(self) -> int:
        shadows.notice(sys._getframe(1), "len")
        return int(value_of(self.size(0), "`len`"))

    # Views.

    def view(self, *shape: Any, dtype: Any = None, size: Any = None) -> Array:
        if dtype is not None or (len(shape) == 1 and find_data_type(shape[0])):
            return wrap(views.reinterpret(self.place, data_type_of(dtype or shape[0])))
        return wrap(views.view(self.place, sizes_of(shape or size or ())))

    def view_as(self, other: Array) -> Array:
        return self.view(other.shape)

    def reshape(self, *sizes: Any, shape: Any = ()) -> Array:
        return wrap(elementwise.reshape(self.place, sizes_of(sizes or shape)))

    def reshape_as(self, other: Array) -> Array:
        return self.reshape(other.shape)

    def flatten(self, start_dim: int = 0, end_dim: int = -1) -> Array:
        start, end, shape = self.place.axis(start_dim), self.place.axis(end_dim) + 1, self.shape
        if start >= end:
            refuse("`flatten` needs `start_dim` to come before `end_dim`")
        return self.reshape(*shape[:start], shape[start:end].numel(), *shape[end:])

    def ravel(self) -> Array:
        return self.contiguous().flatten()

    def unflatten(self, dim: int, sizes: Sequence[Any]) -> Array:
        axis = self.place.axis(dim)
        part = replace(self.place, shape=self.place.shape[axis : axis + 1])
        middle = map(integer, views.settled_shape(part, sizes_of(sizes)))
        return self.view(*self.shape[:axis], *middle, *self.shape[axis + 1 :])

    def permute(self, *order: Any, dims: Any = ()) -> Array:
        order = tuple(order[0]) if len(order) == 1 and isinstance(order[0], Sequence) else order
        return wrap(views.permute(self.place, order or dims))

    def transpose(self, dim0: int, dim1: int) -> Array:
        a, b = self.place.axis(dim0), self.place.axis(dim1)
        return self.permute([{a: b, b: a}.get(x, x) for x in range(self.dim())])

    def movedim(self, source: int, destination: int) -> Array:
        order = [x for x in range(self.dim()) if x != self.place.axis(source)]
        order.insert(self.place.axis(destination), self.place.axis(source))
        return self.permute(order)

    def t(self) -> Array:
        return self.permute(range(self.dim())[::-1])

    swapaxes = swapdims = transpose
    T = property(t)
    mT = property(lambda self: self.transpose(-2, -1))

    def expand(self, *sizes: Any, size: Any = ()) -> Array:
        return wrap(views.expand(self.place, sizes_of(sizes or size)))

    def expand_as(self, other: Array) -> Array:
        return self.expand(other.shape)

    broadcast_to = expand

    def squeeze(self, dim: Any = None) -> Array:
        chosen = range(self.dim()) if dim is None else dim if isinstance(dim, Sequence) else [dim]
        return wrap(views.squeeze(self.place, chosen))

    def unsqueeze(self, dim: int) -> Array:
        return wrap(views.unsqueeze(self.place, dim))

    def narrow(self, dim: int, start: Any, length: Any) -> Array:
        axis = self.place.axis(dim)
        rest = self[(slice(None),) * axis + (slice(start, None),)].place
        size = expression_of(length)
        for condition in (at_most(0, size), at_most(size, rest.shape[axis])):
            current().require(condition, f"`narrow` reaches past the end of {rest.name}")
        return wrap(views.narrow(rest, axis, constant(0), size))

    def select(self, dim: int, index: Any) -> Array:
        return self[(slice(None),) * self.place.axis(dim) + (index,)]

    def unbind(self, dim: int = 0) -> tuple[Array, ...]:
        return tuple(self.select(dim, x) for x in range(value_of(self.size(dim), "`unbind`")))

    def chunk(self, chunks: int, dim: int = 0) -> tuple[Array, ...]:
        return tuple(map(wrap, views.chunk(self.place, value_of(chunks, "`chunk`"), dim)))

    def split(self, split_size: Any, dim: int = 0) -> tuple[Array, ...]:
        return tuple(map(wrap, views.split(self.place, split_size, dim)))

    def detach(self) -> Array:
        return wrap(self.place)

    data = property(detach)

    def requires_grad_(self, requires_grad: bool = True) -> Array:
        return self

    def __getitem__(self, key: Any) -> Array:
        return wrap(views.index(self.place, key))

    def __iter__(self) -> Iterator[Array]:
        return iter(self.unbind())

    # Steps.

    def contiguous(self, memory_format: object = "contiguous_format") -> Array:
        if "contiguous" not in str(memory_format):
            is_so = self.is_contiguous(memory_format)
            return self if is_so else self.clone(memory_format=memory_format)
        place = elementwise.contiguous(self.place)
        return self if place == self.place else wrap(place)

    def clone(self, *, memory_format: object = None) -> Array:
        return self.to(copy=True, memory_format=memory_format)

    def copy_(self, src: Any, non_blocking: bool = False) -> Array:
        if is_number(src):
            return self.fill_(src)
        if place_of(src) != self.place:
            elementwise.copy(src.place, self.place)
        return self

    def to(
        self, *targets: Any, copy: bool = False, memory_format: Any = None, **named: Any
    ) -> Array:
        data_type = self.place.dtype
        for target in (*targets, named.get("dtype"), named.get("device")):
            if isinstance(target, Array):
                data_type = target.data_type
            elif str(target).startswith(("cpu", "cuda")):
                if str(target).startswith("cpu") and current().setting.device != "cpu":
                    cannot_compile("cpu")
            elif target is not None and not is_integer(target):
                data_type = data_type_of(target)
        if data_type == self.place.dtype and not copy:
            keeps = memory_format is None or "preserve" in str(memory_format)
            return self if keeps else self.contiguous(memory_format)
        strides = views.strides_for(self.place, memory_format)
        return wrap(elementwise.cloned(self.place, data_type, strides))

    def type(self, dtype: Any, non_blocking: bool = False) -> Array:
        return self.to(dtype)

    def type_as(self, other: Array) -> Array:
        return self.to(other)

    def cuda(self, *_: Any, **__: Any) -> Array:
        return self

    def fill_(self, value: Any) -> Array:
        elementwise.fill(self.place, place_of(value))
        return self

    def zero_(self) -> Array:
        return self.fill_(0)

    def __setitem__(self, key: Any, value: Any) -> None:
        self[key].copy_(value)

    def sum(
        self, dim: Any = None, keepdim: bool = False, *, dtype: Any = None, **named: Any
    ) -> Array:
        dim, keepdim = named.pop("axis", dim), named.pop("keepdims", keepdim)
        if named:
            cannot_compile(f"sum({next(iter(named))}=...)")
        listed = [] if dim is None else dim if isinstance(dim, Sequence) else [dim]
        axes = {self.place.axis(each) for each in listed}
        chosen = [x for x in range(self.dim()) if x in axes or not axes]
        return wrap(sums.total(self.place, chosen, keepdim, dtype and data_type_of(dtype)))

    new_empty, new_zeros, new_ones = _creator(None), _creator(0), _creator(1)

    def new_full(self, size: Any, fill_value: Any, *, dtype: Any = None, **_: Any) -> Array:
        return new(size, dtype or self.data_type, fill_value)

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("sub")
    __mul__, __rmul__, __imul__ = _operators("mul")
    __truediv__, __rtruediv__, __itruediv__ = _operators("div")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_div")
    __mod__, __rmod__, __imod__ = _operators("mod")
    __pow__, __rpow__, __ipow__ = _operators("pow")
    __and__, __rand__, __iand__ = _operators("and_")
    __or__, __ror__, __ior__ = _operators("or_")
    __xor__, __rxor__, __ixor__ = _operators("xor")
    __eq__, __ne__, __lt__ = _operators("eq")[0], _operators("ne")[0], _operators("lt")[0]
    __le__, __gt__, __ge__ = _operators("le")[0], _operators("gt")[0], _operators("ge")[0]
    add, sub, mul, div = __add__, __sub__, __mul__, __truediv__
    add_, sub_, mul_, div_ = __iadd__, __isub__, __imul__, __itruediv__
    __hash__ = object.__hash__

    def __neg__(self) -> Any:
        return self * -1

    # What cannot be compiled.

    def __bool__(self) -> NoReturn:
        refuse(
            "this needs an array's data, and the function is traced while building, with none. "
            "Keep the value in an array, and read it in a kernel."
        )

    __int__ = __float__ = __index__ = __bool__

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        cannot_compile("numpy")

    def __dlpack__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(
            "this cannot be called from an operator function, whose arrays have no data"
        )

    __dlpack_device__ = __dlpack__

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or sys.modules.get("torch") or name in ("fn", "place", "value"):
            raise AttributeError(f"an array of an operator function has no `{name}`")
        cannot_compile(name)

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, arguments: Sequence[Any] = (), keywords: Any = None
    ) -> Any:
        """`torch.sum(x)` is `x.sum()`, and so on."""
        name, keywords = getattr(function, "__name__", str(function)), dict(keywords or {})
        if name == "__get__":
            name = function.__self__.__name__
        if not arguments and "input" in keywords:
            arguments = [keywords.pop("input")]
        for each in arguments:
            place_of(each)
        # It imports this module.
        from ninetoothed._functions.creation import torch_functions

        method = vars(Array).get(name) or torch_functions(sys.modules["torch"]).get(name)
        if not (callable(method) and arguments and isinstance(arguments[0], Array)):
            cannot_compile(name)
        out = keywords.pop("out", None)
        result = method(*arguments, **keywords)
        return result if out is None else out.copy_(result)

    def __format__(self, specification: str) -> str:
        return repr(self)

    def __repr__(self) -> str:
        return f"<array of {self.place.dtype.name}, of shape {views.show(self.place.shape)}>"


# They are added last, since `float`, `int` and `bool` would hide the types inside the class.
for _method, _name in {
    "half": "float16",
    "bfloat16": "bfloat16",
    "float": "float32",
    "double": "float64",
    "bool": "bool",
    "byte": "uint8",
    "char": "int8",
    "short": "int16",
    "int": "int32",
    "long": "int64",
}.items():
    setattr(Array, _method, _converter(_name))
