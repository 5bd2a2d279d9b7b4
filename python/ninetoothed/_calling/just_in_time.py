"""A kernel that compiles itself for each kind of arguments that it is called with."""

from __future__ import annotations

import collections
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from ninetoothed import _native
from ninetoothed._calling import arguments, operators
from ninetoothed._calling.devices import ArrayDescription, describe_array, gpu_properties
from ninetoothed._calling.uneven_calls import watched
from ninetoothed._dtypes import DataType
from ninetoothed._frontend.kernel import Kernel
from ninetoothed._functions.shortcuts import add_shortcuts, identity_of
from ninetoothed._functions.trace import running
from ninetoothed._launch.launch import Device, Specialization
from ninetoothed._passes.program import Program
from ninetoothed._variants.fingerprint import fingerprint_of
from ninetoothed._variants.specialize import settle, specialize

# Programs often call `make` again for each call, and this spares them the work of the first.
_RECENT_LIMIT = 1024
_recent: collections.OrderedDict[object, _native.Operator] = collections.OrderedDict()


class Candidate(NamedTuple):
    """A value for each parameter that changes only speed."""

    meta_values: tuple[int, ...]
    num_warps: int | None
    num_stages: int | None


class Chooser(Protocol):
    may_be_several: bool
    """If so, each new shape and stride is given a choice of its own."""

    def choose(self, call: Call) -> Candidate: ...

    def defaults(self, known: Mapping[str, int], device: Device) -> Mapping[str, int]:
        """The meta symbols' values, where nothing is timed."""

    def for_step(self, program: Program, device: Device) -> Specialization:
        """The kernel as a step of an operator function."""


class JustInTimeKernel(_native.Dispatcher):
    """Call it with one argument for each parameter, and each constexpr Symbol by keyword."""

    def __init__(self, kernel: Kernel, candidates: Chooser) -> None:
        parameters = arguments.dispatcher_parameters(kernel)
        super().__init__(kernel.name, parameters, key_layouts=candidates.may_be_several)
        self.__name__ = kernel.name
        self._kernel = kernel
        self._candidates = candidates
        self._operators: dict[object, _native.Operator] = {}

    def __repr__(self) -> str:
        return f"<kernel {self.__name__}({', '.join(self._kernel.parameters)})>"

    def _normalize(self, /, *positional: Any, **keywords: Any) -> list[Any] | None:
        """None if the call is an operator function's, and has become one of its steps."""
        if running.get() is None:
            return arguments.normalize(self._kernel, positional, keywords)
        from ninetoothed._functions.kernel_calls import call_kernel

        values = arguments.bind(self._kernel, positional, keywords)
        call_kernel(self._kernel, values, self._candidates.defaults, self._candidates.for_step)
        return None

    def _specialize(self, *values: Any) -> _native.Operator:
        call = Call(self._kernel, values)
        candidate = self._candidates.choose(call)
        architectures = call.architectures() if self._kernel.shortcuts else ()
        key = (
            call.device,
            architectures,
            call.dtypes,
            repr(call.constants),
            repr(call.known),
            candidate,
        )
        if key not in self._operators:
            program = call.settle(candidate)
            self._operators[key] = _operator(program, call.device, architectures, candidate)
        return self._operators[key]


def _operator(
    program: Program, device: Device, architectures: tuple[int, ...], candidate: Candidate
) -> _native.Operator:
    options = (candidate.num_warps, candidate.num_stages)
    # Errors point at lines, so a kernel that moved is not the same one.
    key = (fingerprint_of(program), program.kernel.application.origin, device, options)
    shortcuts = (*map(identity_of, program.kernel.shortcuts), *architectures)
    operator = _recent.pop((key, shortcuts), None)
    if operator is None:
        specialization = specialize(program, (device,), *options, on_demand=True)
        specialization = add_shortcuts(specialization, program, architectures)
        operator = operators.just_in_time(program.kernel.name, *watched(program, specialization))
    _recent[key, shortcuts] = operator
    if len(_recent) > _RECENT_LIMIT:
        _recent.popitem(last=False)
    return operator


class Call:
    """What one call tells the compiler."""

    def __init__(self, kernel: Kernel, values: Sequence[Any]) -> None:
        self._kernel = kernel
        count = len(values) - len(kernel.keywords)
        self.values = values[:count]
        self.arrays: dict[int, ArrayDescription] = {}
        self.constants: dict[int, Any] = {}
        dtypes: list[DataType | None] = []
        for position, layout in enumerate(kernel.layouts):
            if not layout.is_scalar:
                dtypes.append(self._describe(position).dtype)
            elif layout.constexpr:
                self.constants[position] = values[position]
                dtypes.append(None)
            else:
                dtypes.append(arguments.scalar_type(values[position]))
        self.dtypes = tuple(dtypes)
        self.known = dict(zip(map(str, kernel.keywords.values()), values[count:], strict=True))
        for name, (position, dimension) in kernel.constexpr_sizes.items():
            self.known[name] = self.arrays[position].shape[dimension]
        self.device = self._common_device()

    def architectures(self) -> tuple[int, ...]:
        """That of the call's GPU, if it has one."""
        gpus = [each.device_index for each in self.arrays.values() if each.device == "cuda"]
        return tuple(gpu_properties(index).architecture for index in gpus[:1])

    def settle(self, candidate: Candidate) -> Program:
        names = map(str, self._kernel.meta_symbols)
        values = self.known | dict(zip(names, candidate.meta_values, strict=True))
        floats = [
            position for position, value in enumerate(self.values) if isinstance(value, float)
        ]
        return settle(self._kernel, self.dtypes, self.constants, values, python_floats=floats)

    def _describe(self, position: int) -> ArrayDescription:
        name, rank = self._kernel.parameters[position], len(self._kernel.layouts[position].source)
        array = self.arrays[position] = describe_array(self.values[position], name)
        if len(array.shape) != rank:
            raise arguments.mistake(
                self._kernel,
                ValueError,
                f"`{name}` is declared with {rank} dimensions, but has the shape {array.shape}: "
                f"reshape it, or make the kernel with `Tensor({len(array.shape)})`",
            )
        return array

    def _common_device(self) -> Device:
        places = {
            f"{array.device}:{array.device_index}".replace("cpu:0", "cpu"): position
            for position, array in reversed(self.arrays.items())
            if array.device != "meta"
        }
        if len(places) > 1:
            names = self._kernel.parameters
            found = " and ".join(f"`{names[i]}` is on {place}" for place, i in places.items())
            raise arguments.mistake(self._kernel, ValueError, f"{found}: move them to one device")
        return "cuda" if any(place.startswith("cuda") for place in places) else "cpu"
