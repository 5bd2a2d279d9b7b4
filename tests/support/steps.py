"""Operator functions written by hand as paths, to test the launcher apart from the tracer."""

import dataclasses
import functools

from ninetoothed import Tensor
from ninetoothed._dtypes import find_data_type
from ninetoothed._frontend.kernel import make_kernel
from ninetoothed._launch.launch import Check, Guard, Specialization
from ninetoothed._launch.steps import Path, Processors, Real, Scratch, Step, View
from ninetoothed._symbolic.expression import (
    as_expression,
    constant,
    equal,
    less,
    modulo,
    multiply,
    variable,
)
from ninetoothed._variants.elementwise import specialize_with_broadcasting
from ninetoothed._variants.specialize import settle_ahead_of_time, specialize_ahead_of_time
from support import operators as op

FLOAT32 = find_data_type("float32")
PROCESSORS = variable(Processors(), 1)


def _arrangement(a, alpha, b, out):
    return a.tile((256,)), alpha, b.tile((256,)), out.tile((256,))


def _application(a, alpha, b, out):
    out = a * alpha + b


@functools.cache
def axpy(device, broadcasts=False):
    """out = a * alpha + b, on vectors."""
    tensors = [Tensor(rank, dtype="float32") for rank in (1, 0, 1, 1)]
    kernel = make_kernel(_arrangement, _application, tensors, name="axpy")
    if broadcasts:
        return specialize_with_broadcasting(settle_ahead_of_time(kernel), [device])
    return specialize_ahead_of_time(kernel, devices=(device,))


def vector(base, size, stride=1, offset=0):
    """`offset` is in elements."""
    return View(
        base, FLOAT32, multiply(4, offset), (as_expression(size),), (as_expression(stride),)
    )


def whole(parameter):
    return vector(parameter, op.size(parameter), op.stride(parameter))


def number(value):
    return Real("constant", value=value)


def step(device, *arguments, broadcasts=False):
    return Step("axpy", axpy(device, broadcasts), arguments)


def function(parameters, paths, checks=()):
    return Specialization(tuple(parameters), tuple(checks), constant(1), (), paths=tuple(paths))


def result(name):
    return dataclasses.replace(op.array(name, read=False, written=True), returned=True)


UNLUCKY, SHORT = 13, 4


def chain(device):
    """Five steps on four scratch arrays, of which two are alive at once. See `chain_reference`."""
    x, out, size = whole(0), whole(2), op.size(0)
    alpha = Real("scalar", value=1)
    first, second, third, fourth = (vector(base, size) for base in range(3, 7))
    steps = (
        step(device, x, alpha, x, first),
        step(device, first, Real("negate", (alpha,)), x, second),
        step(device, second, number(2.0), x, third),
        step(device, third, modulo(size, 3), x, fourth),
        step(device, fourth, number(-1.0), x, out),
    )
    paths = (
        Path(
            device,
            (Guard(equal(size, UNLUCKY), "x is unlucky"),),
            refusal=Check(constant(0), "{} is unlucky", (size,)),
        ),
        Path(
            device, (Guard(less(size, SHORT), "x is short"),), (), (step(device, x, alpha, x, out),)
        ),
        Path(
            device, (), tuple(Scratch(f"scratch_{n}", multiply(4, size)) for n in range(4)), steps
        ),
    )
    sizes = size, op.size(2)
    check = Check(equal(*sizes), "{} is not {}", sizes, compares_shapes=True)
    return function([op.array("x"), op.scalar("alpha", "float64"), result("out")], paths, [check])


def chain_reference(x, alpha):
    first = x * alpha + x
    if len(x) < SHORT:
        return first
    return -(((first * -alpha + x) * 2 + x) * (len(x) % 3) + x) + x
