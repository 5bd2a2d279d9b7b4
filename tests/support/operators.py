"""Operators written by hand, to test the launcher apart from the generator."""

import itertools

from ninetoothed._dtypes import find_data_type
from ninetoothed._launch import launch
from ninetoothed._launch.source import KernelSource
from ninetoothed._package.operator import GridParameter, GridValue, Operator, Point
from ninetoothed._symbolic.expression import as_expression, variable


def array(name, dtype="float32", shape=(None,), *, read=True, written=False):
    return launch.Parameter(name, "array", find_data_type(dtype), tuple(shape), read, written)


def scalar(name, dtype="float32"):
    return launch.Parameter(name, "scalar", find_data_type(dtype))


def constant(name):
    return launch.Parameter(name, "constant", None)


def size(parameter, dimension=0):
    return variable(launch.Size(parameter, dimension))


def stride(parameter, dimension=0):
    return variable(launch.Stride(parameter, dimension))


def address(parameter):
    return variable(launch.Address(parameter))


def scalar_value(parameter):
    return variable(launch.ScalarValue(parameter))


def variant(name, arguments=(), guards=(), device="cuda"):
    """`guards` maps descriptions to conditions."""
    return launch.Variant(
        name,
        device,
        KernelSource(name, "", ()),
        tuple(map(as_expression, arguments)),
        tuple(launch.Guard(condition, text) for text, condition in dict(guards).items()),
    )


def specialization(parameters, variants=None, programs=1, checks=()):
    variants = [variant("general")] if variants is None else variants
    return launch.Specialization(
        tuple(parameters), tuple(checks), as_expression(programs), tuple(variants)
    )


def grid_value(value):
    if isinstance(value, GridValue):
        return value
    if dtype := find_data_type(value):
        return GridValue(value, dtype.code, dtype.short_name)
    return GridValue(value, value, str(value).replace("-", "m"))


def sweep(name, make, unchecked_shapes=False, **grid):
    """An operator with the specialization `make(**point)` at each point of the grid."""
    parameters = [GridParameter(key, tuple(map(grid_value, grid[key]))) for key in grid]
    points = [
        Point(values, make(**{key: each.value for key, each in zip(grid, values, strict=True)}))
        for values in itertools.product(*(parameter.values for parameter in parameters))
    ]
    return Operator(name, tuple(parameters), tuple(points), unchecked_shapes)
