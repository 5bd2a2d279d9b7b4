"""Element-wise kernels, which run on the planner's walk instead of their own arrangement.

The launcher broadcasts the arrays, sorts and merges their axes together, and copies any input that
overlaps an output. A few tilings then serve every rank and layout.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ninetoothed._launch.launch import Device, Specialization, Variant
from ninetoothed._passes.program import Program
from ninetoothed._variants.elementwise import linear, tilings
from ninetoothed._variants.elementwise.application import Application, require_elementwise
from ninetoothed._variants.elementwise.copies import with_copies
from ninetoothed._variants.elementwise.tiling import COUNT


def specialize_with_broadcasting(program: Program, devices: Iterable[Device]) -> Specialization:
    """Refuses a kernel that is not element-wise."""
    require_elementwise(program)
    application = Application.of(program)
    variants: list[Variant] = []
    for device in devices:
        variants += with_copies(application, device, _ladder(application, device))
    return specialization_of(application, variants)


def specialization_of(application: Application, variants: Iterable[Variant]) -> Specialization:
    return Specialization(application.parameters, (), COUNT, tuple(variants), broadcasts=True)


def _ladder(application: Application, device: Device) -> Iterator[Variant]:
    yield from (gpu_ladder if device == "cuda" else cpu_ladder)(application)
    yield tilings.general(application, device)


def cpu_ladder(application: Application) -> Iterator[Variant]:
    """All but the general variant, fastest first."""
    yield tilings.contiguous(application)
    yield tilings.transposed(application, "cpu", aligned=False)
    yield tilings.rows(application)


def gpu_ladder(application: Application) -> Iterator[Variant]:
    """All but the general variant, fastest first."""
    yield linear.flat(application)
    if linear.can_shift(application):
        yield linear.shifted(application)
    yield linear.stretched(application)
    yield tilings.transposed(application, "cuda", aligned=True)
    yield tilings.transposed(application, "cuda", aligned=False)
    yield linear.gathered(application)
