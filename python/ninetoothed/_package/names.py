"""An operator's name, and the C names that its launch record gives rise to."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from ninetoothed._errors import UserError

_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")

# Keywords of C and C++, lower-case macros of compilers and standard headers, and our own words.
_RESERVED = re.compile(
    r"""alignas|alignof|and_eq|asm|auto|bitand|bitor|bool|case|catch|char|compl|concept|const
    |consteval|constexpr|constinit|const_cast|co_await|co_return|co_yield|decltype|default|delete
    |do|double|dynamic_cast|enum|explicit|export|extern|false|float|friend|goto|inline|int|long
    |mutable|namespace|new|noexcept|not_eq|nullptr|operator|or_eq|private|protected|public|register
    |reinterpret_cast|requires|restrict|short|signed|sizeof|static|static_assert|static_cast|struct
    |switch|template|this|thread_local|throw|true|typedef|typeid|typename|typeof|typeof_unqual
    |union|unsigned|using|virtual|void|volatile|xor|xor_eq|and|or|not|if|else|for|while|break
    |continue|return|class|try|complex|imaginary|noreturn|errno|stdin|stdout|stderr|linux|unix
    |stream|\w+_t|NineToothed\w*|_[A-Z_]\w*|[A-Z0-9_]+""",
    re.VERBOSE,
)

_SYSTEM_HEADERS = """alloca assert complex ctype cuda dlfcn endian errno fcntl features fenv float
    inttypes limits locale malloc math omp pthread sched setjmp signal stdarg stdbool stddef stdint
    stdio stdlib string strings threads time unistd wchar wctype"""


def check_name(name: str) -> str:
    """Refuse a name that cannot prefix C names, or whose header would hide another."""
    if not _IDENTIFIER.fullmatch(name):
        raise UserError(
            f"{name!r} cannot name an operator, since C names are made of it. "
            "Use ASCII letters, digits and underscores, and do not start with a digit."
        )
    if name in _SYSTEM_HEADERS.split() or name in ("ninetoothed", "ninetoothed_operator"):
        raise UserError(
            f"{name!r} cannot name an operator, since its header or its functions would hide "
            f"those of the C library or the runtime. Choose another name, such as {name}_op."
        )
    return name


def exported_names(record: Mapping[str, Any]) -> list[str]:
    """Every symbol that `<op>.c` defines."""
    name = record["name"]
    launchers = [f"launch_{name}", *(point for point, _ in named_points(record))]
    return [
        f"{name}_run",
        f"{name}_run_in",
        f"{name}_workspace_size",
        f"{name}_preload",
        descriptor_name(record),
        *(f"{launcher}{suffix}" for launcher in launchers for suffix in ("", "_cpu")),
    ]


def descriptor_name(record: Mapping[str, Any]) -> str:
    """The function that gives the operator's tables to a language binding."""
    return f"{record['name']}_operator"


def named_points(record: Mapping[str, Any]) -> list[tuple[str, list[int]]]:
    """The name and the keys of each point. Without a grid, `launch_<op>` is the only point."""
    spellings = [
        {value["key"]: value["spelling"] for value in parameter["values"]}
        for parameter in record["grid"]
    ]
    points = []
    for point in record["points"] if spellings else ():
        parts = [by_key[key] for by_key, key in zip(spellings, point["keys"], strict=True)]
        points.append(("_".join(["launch", record["name"], *parts]), point["keys"]))
    return points


def named_keys(record: Mapping[str, Any]) -> list[tuple[str, int]]:
    """The macros for keys that are only positions in a list."""
    return [
        (f"{record['name']}_{parameter['name']}_{value['spelling']}".upper(), value["key"])
        for parameter in record["grid"]
        for value in parameter["values"]
        if value["named"]
    ]


def parameter_names(record: Mapping[str, Any]) -> tuple[list[str], list[str]]:
    """Names that are safe in C and C++ for the application's parameters, and for the keys."""
    taken: set[str] = set()

    def claim(name: str) -> str:
        name = name if _IDENTIFIER.fullmatch(name) else "argument"
        while name in taken:
            name += "_"
        taken.add(name)
        return name

    arguments = [slot["name"] for slot in record["parameters"]]
    return (
        [claim(f"{name}_" if _RESERVED.fullmatch(name) else name) for name in arguments],
        [claim(f"{parameter['name']}_") for parameter in record["grid"]],
    )


def refuse_clashes(record: Mapping[str, Any]) -> None:
    """Raise unless the operator's names are distinct C identifiers, and its keys fit an int."""
    operator = record["name"]
    if not _IDENTIFIER.fullmatch(operator):
        raise UserError(f"the operator's name {operator!r} is not a C identifier")
    for keys in _repeated(tuple(point["keys"]) for point in record["points"]):
        raise UserError(f"two points of {operator} have the same keys, {list(keys)}")
    for parameter in record["grid"]:
        for value in parameter["values"]:
            if not -(2**31) <= value["key"] < 2**31:
                raise UserError(
                    f"{parameter['name']}={value['key']} in the grid of {operator} does not fit "
                    "in an int, as a key must"
                )
    names = [*exported_names(record), *(name for name, _ in named_keys(record))]
    for name in names:
        if not _IDENTIFIER.fullmatch(name):
            raise UserError(
                f"the grid of {operator} gives the name {name!r}, which is not a C identifier. "
                "Use only ASCII letters, digits and underscores."
            )
    for name in _repeated(names):
        raise UserError(f"the grid of {operator} gives the name {name} twice. Rename a value.")


def _repeated(values: Iterable[Any]) -> list[Any]:
    return [value for value, count in Counter(values).items() if count > 1]
