"""What test_emulated_gpu.py runs in a process of its own: `emulated_calls.py FOLDER`."""

import itertools
import sys

import numpy as np

from support import binary_reference as reference
from support.binary_families import FAMILIES, check_layouts
from support.broadcast_layouts import dense
from support.emulated_gpu import EmulatedGpu


def check_family(gpu, family):
    """A whole block and a rest, on the kernel that is meant."""
    for call in FAMILIES[family]:
        check_layouts(gpu, call, [dense(2100)] * 3)
        assert gpu.launched[-1].startswith(f"binary_{family}_"), (call, gpu.launched[-1])


def check_values(gpu):
    generator = np.random.default_rng(0)

    def check(op, c_dtype, a, a_dtype, b, b_dtype):
        actual = gpu.apply(op, c_dtype, a, a_dtype, b, b_dtype)
        reference.assert_result(op, actual, c_dtype, a, a_dtype, b, b_dtype)

    for op, dtype in itertools.product(reference.OPERATORS, reference.DTYPES):
        if result := reference.result_type(op, dtype, dtype):
            pairs = np.meshgrid(*[reference.special_values(dtype)] * 2)
            a, b = (np.append(x, reference.random_values(generator, dtype, 1500)) for x in pairs)
            check(op, result, a, dtype, b, dtype)
    for op, c_dtype, *operands in reference.comparisons_across_signs():
        check(op, c_dtype, *operands)
    for op in reference.OPERATORS:
        for c_dtype, a_dtype, b_dtype in generator.choice(reference.DTYPES, (60, 3)).tolist():
            if reference.is_allowed(op, c_dtype, a_dtype, b_dtype):
                a, b = (reference.random_values(generator, x, 600) for x in (a_dtype, b_dtype))
                check(op, c_dtype, a, a_dtype, b, b_dtype)


if __name__ == "__main__":
    emulated = EmulatedGpu(sys.argv[1])
    for name in FAMILIES:
        check_family(emulated, name)
    check_values(emulated)
    print(f"{len(set(emulated.launched))} kernels ran")
