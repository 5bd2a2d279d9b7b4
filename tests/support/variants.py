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
from ninetoothed._launch.launch import Variant
from ninetoothed._passes.assumptions import Parts
from ninetoothed._passes.lowering import Lowering
from ninetoothed._passes.pipeline import lower
from ninetoothed._passes.rows.geometry import row_of
from ninetoothed._symbolic.expression import constant, divide_up
from ninetoothed._targets import cpu, triton
from ninetoothed._targets.cpu.toolchain import SUPPORT_DIRECTORY
from ninetoothed._variants.elementwise import planned
from ninetoothed._variants.ladder import ladder
from ninetoothed._variants.rows import row_variants
from ninetoothed._variants.specialize import settle, specialize

MARGIN = 64


class Variants:
    def __init__(self, arrangement, application, tensors, written_for="cuda"):
        kernel = make_kernel(arrangement, application, tensors)
        dtypes = [find_data_type(layout.dtype) for layout in kernel.layouts]
        self.program = settle(kernel, dtypes, {}, {})
        # The GPU's choices are then the same on any device.
        with mock.patch("ninetoothed._variants.rows.gpu._PROCESSORS", constant(132)):
            self.specialization = specialize(self.program, (written_for,), on_demand=True)
        self.by_name = {variant.name: variant for variant in self.specialization.variants}
        self.shortcuts = {_name_of(path): path for path in self.specialization.shortcuts}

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
            names += self.shortcuts
        taken = []

        def compile(variant, architecture):
            code = operators.compile_variant(variant, architecture)
            if code:
                taken.append(variant.name)
            return code

        variants = (self.by_name[x] for x in (*names, "general") if x in self.by_name)
        only = dataclasses.replace(
            self.specialization,
            variants=tuple(dataclasses.replace(x, device=device) for x in variants),
            shortcuts=tuple(
                moved_to(x, device) for name, x in self.shortcuts.items() if name in names
            ),
        )
        operators.just_in_time("kernel", only, compile)(*arguments)
        return taken[-1].partition(", round")[0]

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


def _name_of(shortcut):
    return shortcut.steps[0].name.partition(", round")[0]


def moved_to(shortcut, device):
    """The same steps, for another device."""

    def move(step):
        variants = tuple(
            dataclasses.replace(x, device=device) for x in step.specialization.variants
        )
        moved = dataclasses.replace(step.specialization, variants=variants)
        return dataclasses.replace(step, specialization=moved)

    return dataclasses.replace(shortcut, device=device, steps=tuple(map(move, shortcut.steps)))


def read_kernel(arrangement, application, tensors):
    """What `make` does before any call."""
    return make_kernel(arrangement, application, tensors)


def forced_variants(kernel, dtypes, constants, device, on_demand):
    """Each variant that `device` can run. `constants` has the constexpr scalars, by position."""
    program = settle(kernel, [x and find_data_type(x) for x in dtypes], constants, {})
    targets = ("cuda", "cpu") if device == "cpu" else ("cuda",)
    with (
        mock.patch.object(planned, "FEWEST_ELEMENTS", 1),
        mock.patch("ninetoothed._variants.ladder.row_variants", _row_variants_for_small_arrays),
    ):
        specialization = specialize(program, targets, on_demand=on_demand)
    variants = (x for x in specialization.variants if device == "cuda" or not x.kernel.tensor_maps)
    ways = (*specialization.shortcuts, *variants)
    return [ForcedVariant(specialization, way, device) for way in ways]


def _row_variants_for_small_arrays(program, device, on_demand):
    """A few hundred elements then take several turns, parts and programs, as a million would."""
    for assumptions in row_variants(program, device, on_demand=on_demand):
        pieces = assumptions.pieces
        changes = {"guards": (), "rows": min(pieces.rows, 4)}
        if pieces.streamed:
            changes["widths"] = (32,)
        if pieces.parts:
            turns = 1 if pieces.parts.turns == 1 else 2
            count = divide_up(row_of(program).length, 32 * turns)
            changes["parts"] = Parts(0, count, constant(turns), 2)
        yield dataclasses.replace(assumptions, pieces=dataclasses.replace(pieces, **changes))


class _PassedOverError(Exception):
    pass


class ForcedVariant:
    """One variant or shortcut, called through the launcher, so that its guards are tested too."""

    def __init__(self, specialization, way, device):
        self.target = way.device
        self.addresses = {}
        """Of its code on the CPU, from `compile_together`, for each key of `translate`."""
        self._specialization, self._device = specialization, device
        if isinstance(way, Variant):
            self.name, self.may_be_dropped = way.name, way.optional
            self._variants = (dataclasses.replace(way, device=device, optional=False),)
            self._shortcuts = ()
        else:
            self.name, self.may_be_dropped = _name_of(way), True
            self._variants, self._shortcuts = (), (moved_to(way, device),)

    @property
    def kernels(self):
        """Those with one key have the same code on the CPU, which ignores hints."""
        steps = (step.specialization for path in self._shortcuts for step in path.steps)
        variants = (*self._variants, *(each for step in steps for each in step.variants))
        return {_key_of(each.kernel): each.kernel for each in variants}

    def translate(self, key):
        """The C++. A `ValueError` says why there is none."""
        return cpu.translate(self.kernels[key]).text

    def call(self, *arguments):
        """Whether the guards took these arguments. If not, nothing has run."""
        try:
            self._operator(*arguments)
        except _PassedOverError:
            return False
        return True

    @functools.cached_property
    def _operator(self):
        # The launcher asks for the code of this stand-in when it has passed the variant over.
        general = [x for x in self._specialization.variants if not x.optional][-1]
        kernel = dataclasses.replace(general.kernel, name="stand_in")
        last = dataclasses.replace(general, device=self._device, kernel=kernel)

        def compile(asked, architecture):
            if asked is last:
                raise _PassedOverError
            required = dataclasses.replace(asked, optional=False)
            address = self.addresses.get(_key_of(asked.kernel))
            return address or operators.compile_variant(required, architecture)

        only = dataclasses.replace(
            self._specialization, variants=(*self._variants, last), shortcuts=self._shortcuts
        )
        return operators.just_in_time("kernel", only, compile)


def _key_of(kernel):
    return kernel.text, tuple(x.type for x in kernel.arguments)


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
