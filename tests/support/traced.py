"""Operator functions in tests: tracing one, and following its paths without compiling anything."""

import torch

import ninetoothed
from ninetoothed import Symbol, Tensor
from ninetoothed._functions.operator_function import OperatorFunction
from ninetoothed._functions.paths import specialize_function
from ninetoothed._launch.launch import Size, Stride
from ninetoothed._launch.steps import Apart, Processors
from ninetoothed._symbolic.expression import substitute


def array(*sizes, dtype="float32"):
    return Tensor([Symbol(x) if isinstance(x, str) else x for x in sizes], dtype=dtype)


def trace(function, *tensors, devices=("cpu",), architectures=(80, 90)):
    return specialize_function(OperatorFunction.of((function, tensors)), devices, architectures, {})


def running_paths(specialization):
    return [path for path in specialization.paths if path.refusal is None]


class Call:
    """The values that the launcher would read from these torch tensors."""

    def __init__(self, *tensors):
        self._values = {Processors(): 6}
        for position, tensor in enumerate(tensors):
            self._values[Apart(position)] = 1
            for axis in range(tensor.dim()):
                self._values[Size(position, axis)] = tensor.shape[axis]
                self._values[Stride(position, axis)] = tensor.stride(axis)

    def __call__(self, expression):
        """None if it depends on more."""
        if isinstance(expression, tuple):
            return tuple(map(self, expression))
        value = substitute(expression, self._values)
        return value.value if value.is_constant else None

    def path(self, specialization):
        """The one that it takes, or None if it is refused."""
        if any(self(check.condition) == 0 for check in specialization.checks):
            return None
        (path,) = (x for x in specialization.paths if all(self(y.condition) for y in x.guards))
        is_refused = path.refusal or any(self(check.condition) == 0 for check in path.checks)
        return None if is_refused else path


def layouts(x):
    """Arrays with the values of `x`: contiguous, with its axes reversed, and with gaps."""
    reverse = tuple(range(x.dim()))[::-1]
    yield x.clone()
    yield x.permute(reverse).contiguous().permute(reverse).clone()
    yield x.new_zeros((*x.shape, 2))[..., 1].copy_(x)


def agrees(function, *tensors):
    """A check that the compiled function does what it does in torch, to its inputs too."""
    compiled = ninetoothed.make(function, tensors)

    def check(*arguments, layout=0, reference=function, **tolerances):
        def twin(x):
            return x.new_empty_strided(x.shape, x.stride()).copy_(x) if torch.is_tensor(x) else x

        copies = list(map(twin, arguments))
        expected = reference(*copies)
        expected = [expected] if torch.is_tensor(expected) else list(expected or ())
        outputs = [list(layouts(torch.full_like(x, 77)))[layout] for x in expected]
        compiled(*arguments, *outputs)
        torch.testing.assert_close([*outputs, *arguments], [*expected, *copies], **tolerances)

    check.compiled = compiled
    return check
