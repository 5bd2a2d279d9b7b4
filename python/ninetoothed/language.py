"""The functions of an application's body: `import ninetoothed.language as ntl`.

`ntl.<name>` is `triton.language.<name>`, or failing that `libdevice.<name>`. Triton is imported
when the first name is asked for.
"""

from __future__ import annotations

from typing import Any


def __getattr__(name: str) -> Any:
    if not name.startswith("__"):
        import triton.language
        from triton.language.extra import libdevice

        if name == "libdevice":
            return libdevice
        for module in (triton.language, libdevice):
            if hasattr(module, name):
                return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    import triton.language

    return [*triton.language.__all__, *dir(__getattr__("libdevice")), "libdevice"]
