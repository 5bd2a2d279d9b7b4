"""Gives each group of warps its job."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from ninetoothed.kernels._attention.hopper.loading import load
from ninetoothed.kernels._attention.hopper.multiplying import multiply
from ninetoothed.kernels._attention.hopper.rings import make_shared


@gluon.jit
def start_jobs(
    queries, keys, values, table, scale, targets, plan: gl.constexpr, work, GROUPS: gl.constexpr
):
    """`table` is empty if the keys are not in pages. Decoding has one group, and prefill more."""
    # While decoding, a third stage would only keep the next kernel from starting early.
    STAGES: gl.constexpr = 3 if GROUPS > 1 and queries.block_type.shape[3] == 64 else 2
    PAGED: gl.constexpr = len(table) > 0
    shared = make_shared(queries, GROUPS, STAGES)
    # After the jobs come the warps and the registers of all but the first.
    if GROUPS == 1:
        gl.warp_specialize(
            [
                (multiply, (targets, shared, scale, PAGED, 0)),
                (load, (keys, queries, table, shared, PAGED, True)),
                (load, (values, queries, table, shared, PAGED, False)),
                (call, (plan, shared, work)),
            ],
            [1, 1, 1],
            [56, 56, 56],
        )
    elif GROUPS == 2:
        gl.warp_specialize(
            [
                (multiply, (targets, shared, scale, PAGED, 0)),
                (multiply, (targets, shared, scale, PAGED, 1)),
                (load, (keys, queries, table, shared, PAGED, True)),
                (load, (values, queries, table, shared, PAGED, False)),
                (call, (plan, shared, work)),
            ],
            [4, 1, 1, 1],
            [224, 56, 56, 56],
        )
    else:
        gl.warp_specialize(
            [
                (multiply, (targets, shared, scale, PAGED, 0)),
                (multiply, (targets, shared, scale, PAGED, 1)),
                (multiply, (targets, shared, scale, PAGED, 2)),
                (load, (keys, queries, table, shared, PAGED, True)),
                (load, (values, queries, table, shared, PAGED, False)),
                (call, (plan, shared, work)),
            ],
            [4, 4, 1, 1, 1],
            [160, 160, 32, 32, 32],
        )


@gluon.jit
def call(function: gl.constexpr, shared, work):
    """A job must be a function that is named, and not a parameter."""
    function(shared, work)
