"""What an operator function may ask about the device that it will run on."""

from __future__ import annotations

from typing import Any


class DeviceProperties:
    """Only what is read can add paths to the function."""

    def __init__(self) -> None:
        from ninetoothed._functions import devices, trace

        if trace.running.get() is None:
            raise RuntimeError(
                "`ninetoothed.device_properties` only works in an operator function that is being "
                "traced, such as one given to `make` or `with_shortcut`."
            )
        self.type: str = trace.current().setting.device
        """Either "cpu" or "cuda"."""
        self._answers = devices.Properties()

    @property
    def architecture(self) -> int:
        """90 for sm_90, and 0 for the CPU."""
        return 0 if self.type == "cpu" else int(10 * self._answers.major + self._answers.minor)

    @property
    def processors(self) -> Any:
        """A size that the call supplies: the GPU's multiprocessors, or the CPU's threads."""
        return self._answers.multi_processor_count

    @property
    def shared_memory(self) -> int:
        """The most bytes that one program can have, and 0 on the CPU."""
        return 0 if self.type == "cpu" else int(self._answers.max_shared_mem)


def device_properties() -> DeviceProperties:
    """Those of the device that the running operator function is being traced for."""
    return DeviceProperties()
