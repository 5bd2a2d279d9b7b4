"""Element-wise operators for tests, compiled as they are first needed."""

import dataclasses

from ninetoothed import Tensor
from ninetoothed._calling.operators import just_in_time
from ninetoothed._frontend.kernel import make_kernel
from ninetoothed._variants.elementwise import specialize_with_broadcasting
from ninetoothed._variants.specialize import settle_for_broadcasting


def flatten_and_tile(*tensors):
    return tuple(x.flatten().tile((64,)) if x.ndim else x for x in tensors)


def specialization(application, *dtypes, arrangement=flatten_and_tile, devices=("cpu", "cuda")):
    """A dtype in a list is that of a scalar."""
    tensors = [Tensor(0, dtype=x[0]) if isinstance(x, list) else Tensor(2, dtype=x) for x in dtypes]
    program = settle_for_broadcasting(make_kernel(arrangement, application, tensors))
    return specialize_with_broadcasting(program, devices)


def operator(application, *dtypes):
    return just_in_time(application.__name__, specialization(application, *dtypes))


def gpu_tilings_on_the_cpu(application, *dtypes):
    """The CPU's back end compiles the very source that the GPU runs."""
    made = specialization(application, *dtypes, devices=("cuda",))
    variants = tuple(dataclasses.replace(variant, device="cpu") for variant in made.variants)
    return just_in_time(application.__name__, dataclasses.replace(made, variants=variants))
