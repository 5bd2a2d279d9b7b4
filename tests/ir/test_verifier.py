"""The verifier, which the tests run after each pass, finds each kind of fault."""

import pytest

from ninetoothed._ir.builder import Builder
from ninetoothed._ir.types import BOOL, FLOAT32, INT32, Type
from ninetoothed._ir.verifier import InvalidBlockError, verify


def uses_a_value_after_its_branch(builder):
    inner = []
    builder.branch(builder.constant(1, BOOL), lambda: inner.append(builder.constant(1, INT32)))
    return inner[0] + 1


def assigns_twice(builder):
    builder.constant(1, INT32)
    builder.open_blocks[-1].operations *= 2


def yields_two_types(builder):
    sides = (lambda dtype=dtype: [builder.constant(1, dtype)] for dtype in (INT32, FLOAT32))
    builder.branch(builder.constant(1, BOOL), *sides)


def carries_another_shape(builder):
    builder.loop((0, 3, 1), [builder.constant(0, INT32)], lambda i, x: [builder.broadcast(x, (4,))])


def gives_a_wrong_type(builder):
    builder.emit("add", [builder.constant(1, INT32), 0.5], [Type(INT32)])


@pytest.mark.parametrize(
    ("write", "complaint"),
    [
        (uses_a_value_after_its_branch, "not defined"),
        (assigns_twice, "twice"),
        (yields_two_types, "`if` has results"),
        (carries_another_shape, "`for` has results"),
        (gives_a_wrong_type, "`add` has results"),
    ],
)
def test_a_fault(write, complaint):
    with (builder := Builder()).inside() as block:
        write(builder)
    with pytest.raises(InvalidBlockError, match=complaint):
        verify(block)
