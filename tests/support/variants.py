"""Calls the variants of a kernel one at a time. The CPU runs the very source of the GPU's."""

import ctypes
import dataclasses
import functools
import re
import shutil
import tempfile
from pathlib import Path
from unittest import mock

from ninetoothed._calling import operators
from ninetoothed._dtypes import find_data_type
from ninetoothed._frontend.kernel import make_kernel
from ninetoothed._ir.nodes import walk
from ninetoothed._passes.lowering import Lowering
from ninetoothed._passes.pipeline import lower
from ninetoothed._targets import cpu, triton
from ninetoothed._targets.cpu.toolchain import SUPPORT_DIRECTORY
from ninetoothed._variants.elementwise import planned
from ninetoothed._variants.ladder import ladder
from ninetoothed._variants.specialize import settle, specialize

MARGIN = 64


class Variants:
    def __init__(self, arrangement, application, tensors, written_for="cuda"):
        kernel = make_kernel(arrangement, application, tensors)
        dtypes = [find_data_type(layout.dtype) for layout in kernel.layouts]
        self.program = settle(kernel, dtypes, {}, {})
        self.specialization = specialize(self.program, (written_for,), on_demand=True)
        self.by_name = {variant.name: variant for variant in self.specialization.variants}

    def lowered(self, name):
        """The operations of one of the GPU's variants, after its passes."""
        (assumptions,) = [x for x in ladder(self.program, "cuda", on_demand=True) if x.name == name]
        body = lower(self.program.body, Lowering(self.program, assumptions, "cuda"))
        return list(walk(body.operations))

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
        import torch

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


def read_kernel(arrangement, application, tensors):
    """What `make` does before any call."""
    return make_kernel(arrangement, application, tensors)


def forced_variants(kernel, dtypes, constants, device, on_demand):
    """Each variant that `device` can run. `constants` has the constexpr scalars, by position."""
    program = settle(kernel, [x and find_data_type(x) for x in dtypes], constants, {})
    targets = ("cuda", "cpu") if device == "cpu" else ("cuda",)
    with mock.patch.object(planned, "FEWEST_ELEMENTS", 1):
        specialization = specialize(program, targets, on_demand=on_demand)
    return [
        ForcedVariant(specialization, variant, device)
        for variant in specialization.variants
        if device == "cuda" or not variant.kernel.tensor_maps
    ]


class _PassedOverError(Exception):
    pass


class ForcedVariant:
    """One variant, called through the launcher, so that its guards and arguments are tested too."""

    def __init__(self, specialization, variant, device):
        self.name, self.target, self.source = variant.name, variant.device, variant.kernel.text
        self.may_be_dropped = variant.optional
        self.address = None
        """Of its code on the CPU, from `compile_together`."""
        self._specialization = specialization
        self._variant = dataclasses.replace(variant, device=device, optional=False)

    @property
    def code_key(self):
        """Variants that agree in this have the same code on the CPU, which ignores hints."""
        kernel = self._variant.kernel
        return kernel.text, tuple(x.type for x in kernel.arguments)

    def translate(self):
        """The C++. A `ValueError` says why there is none."""
        return cpu.translate(self._variant.kernel).text

    def call(self, *arguments):
        """Whether the guards took these arguments. If not, nothing has run."""
        try:
            self._operator(*arguments)
        except _PassedOverError:
            return False
        return True

    @functools.cached_property
    def _operator(self):
        variant = self._variant
        # The launcher asks for the code of this stand-in when it has passed the variant over.
        general = [x for x in self._specialization.variants if not x.optional][-1]
        kernel = dataclasses.replace(general.kernel, name="stand_in")
        last = dataclasses.replace(general, device=variant.device, kernel=kernel)

        def compile(asked, architecture):
            if asked is last:
                raise _PassedOverError
            return self.address or operators.compile_variant(variant, architecture)

        only = dataclasses.replace(self._specialization, variants=(variant, last))
        return operators.just_in_time("kernel", only, compile)


def compile_together(texts):
    """The address of each translated kernel. One unoptimised library takes a tenth of the time."""
    includes = sorted({line for text in texts for line in re.findall("#include .*", text)})
    units = [
        f"#undef NINETOOTHED_SYMBOL\n#define NINETOOTHED_SYMBOL kernel_{number}\n"
        f"namespace unit_{number} {{\n{re.sub('#include .*', '', text)}}}"
        for number, text in enumerate(texts)
    ]
    # Without optimisation, Clang is more than twice as quick as GCC.
    toolchain = cpu.Toolchain(("clang++",)) if shutil.which("clang++") else cpu.Toolchain.default()
    flags = "-std=gnu++17 -O0 -pipe -fPIC -shared -w -fwrapv -fno-exceptions -Dalways_inline=unused"
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "kernels.so"))
        options = (*flags.split(), "-iquote", str(SUPPORT_DIRECTORY), "-x", "c++", "-", "-o", path)
        toolchain.run(*options, "-lm", text="\n".join(includes + units))
        library = ctypes.CDLL(path)
    return [
        ctypes.addressof(ctypes.c_char.in_dll(library, f"kernel_{number}"))
        for number in range(len(texts))
    ]


def import_triton():
    """Call this before forking workers, so that they need not."""
    triton.preload()
