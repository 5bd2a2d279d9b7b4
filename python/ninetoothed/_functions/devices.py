"""What a traced function may ask about its device, answered with no GPU at hand."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ninetoothed._functions.sizes import integer
from ninetoothed._functions.trace import current
from ninetoothed._launch.steps import Processors
from ninetoothed._symbolic.expression import variable
from ninetoothed._targets.cuda.architectures import SHARED_MEMORY

_CPU_AS_ARCHITECTURE = 80
"""For a function that asks regardless. It has every dtype, and no feature that the CPU lacks."""

_NAMES = {80: "A100", 86: "A10", 89: "L40", 90: "H100", 100: "B200"}


@dataclass(frozen=True)
class Device:
    """`x.device`, where torch has not been imported."""

    type: str
    index: int | None

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"


def device() -> Any:
    kind = current().setting.device
    torch = sys.modules.get("torch")
    return (torch.device if torch else Device)(kind, 0 if kind == "cuda" else None)


def is_gpu() -> bool:
    trace = current()
    trace.asked_for_gpu = True
    return trace.setting.device == "cuda" or trace.setting.poses_as_gpu


def architecture() -> int:
    trace = current()
    return trace.choose_architecture() if trace.setting.device == "cuda" else _CPU_AS_ARCHITECTURE


def capability(*_: object, **__: object) -> tuple[int, int]:
    return divmod(architecture(), 10)


def name(*_: object, **__: object) -> str:
    """That of the best known GPU of the architecture."""
    if current().setting.device == "cpu":
        return "CPU"
    return f"NVIDIA {_NAMES.get(architecture(), f'sm_{architecture()}')}"


def _shared_memory() -> int:
    return SHARED_MEMORY.get(architecture(), min(SHARED_MEMORY.values()))


def _processors() -> Any:
    return integer(variable(Processors(), 1))


_PROPERTIES: dict[str, Callable[[], Any]] = {
    "multi_processor_count": _processors,
    "multiprocessor_count": _processors,
    "major": lambda: capability()[0],
    "minor": lambda: capability()[1],
    "name": name,
    "gcnArchName": name,
    "warp_size": lambda: 32,
    "warpSize": lambda: 32,
    "max_num_regs": lambda: 2**16,
    "regs_per_multiprocessor": lambda: 2**16,
    "max_threads_per_block": lambda: 1024,
    "max_threads_per_multi_processor": lambda: 2048 if architecture() % 10 == 0 else 1536,
    "max_shared_mem": _shared_memory,
    "shared_memory_per_block": lambda: 48 * 1024,
    "shared_memory_per_block_optin": _shared_memory,
    "shared_memory_per_multiprocessor": lambda: _shared_memory() + 1024,
}


class Properties:
    """As torch gives them, and as Triton does. Only what is read can add paths."""

    def __init__(self, *_: object, **__: object) -> None:
        pass

    def __getitem__(self, key: str) -> Any:
        if key not in _PROPERTIES:
            raise AttributeError(
                f"the device's `{key}` is not known while building. Its architecture and its "
                "number of multiprocessors are."
            )
        return _PROPERTIES[key]()

    def __getattr__(self, key: str) -> Any:
        return self[key]

    def get(self, key: str, default: object = None) -> Any:
        return self[key] if key in _PROPERTIES else default


class TritonDriver:
    """`triton.runtime.driver.active`. It also serves as its own `utils`, and as its target."""

    backend, warp_size = "cuda", 32
    get_device_properties = Properties
    get_device_capability = staticmethod(capability)
    get_active_torch_device = staticmethod(device)

    @property
    def arch(self) -> int:
        return architecture()

    @property
    def utils(self) -> TritonDriver:
        return self

    def get_current_target(self) -> TritonDriver:
        return self

    def get_current_device(self) -> int:
        return 0
