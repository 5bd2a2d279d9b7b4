"""Calls the variants of a kernel one at a time. The CPU runs the very source of the GPU's."""

import dataclasses

import torch

from ninetoothed._calling import operators
from ninetoothed._dtypes import find_data_type
from ninetoothed._frontend.kernel import make_kernel
from ninetoothed._specialize.specialize import settle, specialize

MARGIN = 64


class Variants:
    def __init__(self, arrangement, application, tensors, written_for="cuda"):
        kernel = make_kernel(arrangement, application, tensors)
        dtypes = [find_data_type(layout.dtype) for layout in kernel.layouts]
        self.program = settle(kernel, dtypes, {}, {})
        self.specialization = specialize(self.program, (written_for,), on_demand=True)
        self.by_name = {variant.name: variant for variant in self.specialization.variants}

    def run(self, device, *arguments, names=None):
        """Call the kernel with only these variants before the general one, and name the one taken.

        By default those are all that the device can run.
        """
        if names is None:
            names = [x for x in self.by_name if device == "cuda" or "descriptors" not in x]
        taken = []

        def compile(variant, architecture):
            code = operators.compile_variant(variant, architecture)
            if code:
                taken.append(variant.name)
            return code

        variants = tuple(
            dataclasses.replace(self.by_name[x], device=device) for x in (*names, "general")
        )
        only = dataclasses.replace(self.specialization, variants=variants)
        operators.just_in_time("kernel", only, compile)(*arguments)
        return taken[-1]

    def compare(self, *inputs, output, names=None, tolerance=2e-3):
        """Check a call against the general variant, and name the variant that it took.

        `output` only gives a layout. All the memory around it is compared too.
        """
        device, results, taken = output.device.type, [], []
        for allowed in names, []:
            size = output.untyped_storage().nbytes() // output.element_size()
            memory = output.new_full((size + 2 * MARGIN,), 111)
            view = memory.as_strided(
                output.shape, output.stride(), output.storage_offset() + MARGIN
            )
            taken.append(self.run(device, *inputs, view, names=allowed))
            results.append(memory)
        relative = (
            max(tolerance, 2 * torch.finfo(output.dtype).eps) if output.is_floating_point() else 0
        )
        torch.testing.assert_close(*results, rtol=relative, atol=tolerance, equal_nan=True)
        return taken[0]
