"""The parts that the kernels of an operator library share, in the style of existing libraries."""

import functools

import ninetoothed
from ninetoothed.utils import calculate_default_configs


def small_block():
    """A tuned size with two candidates, so that tuning on a GPU is quick."""
    return ninetoothed.block_size(lower_bound=16, upper_bound=32)


@functools.cache
def made(premake, *arguments, **keywords):
    num_warps, _ = calculate_default_configs()
    parts = premake(*arguments, **keywords)
    return ninetoothed.make(*parts, num_warps=num_warps, num_stages=None, max_num_configs=2)
