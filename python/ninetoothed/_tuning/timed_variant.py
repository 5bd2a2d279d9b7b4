"""Which variant a tuning entry was timed on, worked out while a project is configured.

The tuner asks the launcher. A build cannot: under `add_subdirectory`, the launcher is compiled only
after configuring. A wrong answer here would cost only speed, since every call checks the guards.
"""

from __future__ import annotations

import math

from ninetoothed._launch import launch
from ninetoothed._launch.source import TENSOR_MAP_ARCHITECTURE
from ninetoothed._symbolic.expression import Expression, substitute
from ninetoothed._tuning.store.tuning_file import Shapes

_ADDRESS = 2**20


def timed_variant(
    specialization: launch.Specialization, shapes: Shapes, architecture: int
) -> launch.Variant | None:
    """The first whose guards hold for row-major, aligned arrays, which is how tuning makes them."""
    call = _Call(specialization, shapes)
    for variant in specialization.variants:
        if suits_architecture(variant, architecture) and all(
            call(guard.condition) != 0 for guard in variant.guards
        ):
            return variant
    return None


def result_shapes(specialization: launch.Specialization, shapes: Shapes) -> Shapes:
    """Those of what an operator function returns, on the first path that takes such arrays."""
    call = _Call(specialization, shapes)
    names = [parameter.name for parameter in specialization.parameters if parameter.returned]
    if not names:
        return {}
    for path in specialization.paths:
        if path.refusal is None and all(call(guard.condition) != 0 for guard in path.guards):
            found = [[call(size) for size in shape] for shape in path.result_shapes]
            if not all(size.is_constant for shape in found for size in shape):
                raise ValueError(
                    "the shapes of the results depend on more than those of the inputs"
                )
            return {
                name: tuple(x.value for x in shape)
                for name, shape in zip(names, found, strict=True)
            }
    raise ValueError("the function refuses these shapes")


def suits_architecture(variant: launch.Variant, architecture: int) -> bool:
    return not variant.kernel.tensor_maps or architecture == TENSOR_MAP_ARCHITECTURE


class _Call:
    def __init__(self, specialization: launch.Specialization, shapes: Shapes) -> None:
        self._shapes = [shapes.get(parameter.name, ()) for parameter in specialization.parameters]
        pairs = zip(self._shapes, specialization.parameters, strict=True)
        walked = {tuple(shape) for shape, each in pairs if each.read or each.written}
        # Row-major arrays of one shape merge to one axis. Others have no walk.
        self._walk_count = math.prod(walked.pop()) if len(walked) == 1 else 0

    def __call__(self, expression: Expression) -> Expression:
        """A constant, unless it depends on more than the shapes."""
        values = {key: self._value(key) for key in expression.variables}
        return substitute(expression, {key: x for key, x in values.items() if x is not None})

    def _value(self, key: object) -> int | None:
        match key:
            case launch.Size(parameter, dimension):
                return self._shapes[parameter][dimension]
            case launch.Stride(parameter, dimension):
                return self._stride(parameter, dimension)
            case launch.Address():
                return _ADDRESS
            case launch.GroupRank(group):
                return len(self._collapse(group))
            case launch.GroupSize(group, position):
                return dict(enumerate(self._collapse(group))).get(position, (1, 0))[0]
            case launch.GroupStride(group, position):
                return dict(enumerate(self._collapse(group))).get(position, (1, 0))[1]
            case launch.WalkCount() | launch.WalkAxis("size", 0):
                return self._walk_count
            case launch.WalkRank() | launch.WalkAxis("size", _):
                return 1
            case launch.WalkStride(_, position):
                return int(position == 0)
        return None

    def _stride(self, parameter: int, dimension: int) -> int:
        return math.prod(self._shapes[parameter][dimension + 1 :])

    def _collapse(self, group: launch.Group) -> list[tuple[int, int]]:
        """Sizes and strides, innermost first."""
        axes: list[tuple[int, int]] = []
        for dimension in reversed(group.dimensions):
            size = self._shapes[group.parameter][dimension]
            stride = self._stride(group.parameter, dimension)
            if axes and stride == math.prod(axes[-1]):
                axes[-1] = (size * axes[-1][0], axes[-1][1])
            elif size != 1:
                axes.append((size, stride))
        return axes or [(1, 1)]
