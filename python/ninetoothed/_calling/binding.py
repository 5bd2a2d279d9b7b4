"""What a built operator offers in Python, besides being called.

An extension module that `ninetoothed_add_python_module` makes carries this text, and runs it where
NineToothed is not installed. So it imports nothing of ours.
"""

from __future__ import annotations

import enum
import numbers
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import inspect

_TORCH_TYPES = {"array": "Tensor", "dtype": "ScalarType"}
# torch.compile passes an op's arguments by name, through functions that have these of their own.
_TORCH_NAMES = ("ctx", "mode", "op", "self")


class Binding:
    """It goes before the native `Operator` among a class's bases."""

    _preload: Any
    """The native function, which takes the operator and a stream."""

    def __init__(
        self, name: str, parameters: Sequence[Mapping[str, Any]], record: str, address: int
    ) -> None:
        """`parameters` are those of `python_parameters`."""
        roles = [(each["name"], each["role"]) for each in parameters]
        super().__init__(name, roles, record, address)  # type: ignore[call-arg]
        self.__name__ = name
        self._parameters = {each["name"]: each for each in parameters if each["role"] != "omitted"}

    @property
    def __signature__(self) -> inspect.Signature:
        import inspect

        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        return inspect.Signature([inspect.Parameter(name, kind) for name in self._parameters])

    def __repr__(self) -> str:
        return f"<operator {self.__name__}({', '.join(self._parameters)})>"

    def preload(self, stream: int = 0) -> None:
        """Load the GPU code now, so that the first call does not."""
        type(self)._preload(self, stream)

    def register_torch(self, name: str) -> Any:
        """Make this the `torch.library` custom op `name`, such as "mine::swiglu", and return it.

        The op takes the same arguments, writes to the same ones, and returns nothing.
        """
        import torch

        namespace, separator, short_name = name.partition("::")
        if not (separator and namespace.isidentifier() and short_name.isidentifier()):
            raise ValueError(f'{name!r} cannot name a torch op: write "mine::{self.__name__}"')
        declarations, written = [], []
        for each in self._parameters.values():
            kind = _TORCH_TYPES.get(each["type"], each["type"])
            word = each["name"]
            while word in _TORCH_NAMES or (word != each["name"] and word in self._parameters):
                word += "_"
            if each["role"] == "written":
                written.append(word)
                kind = f"Tensor(a{len(written)}!)"
            elif kind == "int":
                kind = "SymInt"
            declarations.append(f"{kind} {word}")

        # torch reads a function's source file and attributes, which this object does not have.
        def run(*arguments: object) -> None:
            self(*arguments)  # type: ignore[operator]

        schema = f"({', '.join(declarations)}) -> ()"
        operator = torch.library.custom_op(name, run, mutates_args=written, schema=schema)
        operator.register_fake(lambda *arguments: None)
        return operator

    def _encode_key(self, name: str, value: Any) -> int:
        parameter = self._parameters[name]
        keys = parameter["keys"]
        if isinstance(value, enum.Enum):
            value = value.value if isinstance(value.value, int) else value.name
        if value is None and parameter["type"] in ("int", "bool"):
            return 0
        if parameter["role"] == "float_key" and isinstance(value, numbers.Real):
            # 2 and 2.0 are one value, whichever the grid has.
            alternatives = [_spell(float(value)), _spell(float(value)).removesuffix("p0")]
        elif parameter["role"] == "key" and hasattr(type(value), "__index__"):
            return int(value.__index__())
        else:
            dtype = str(getattr(value, "__name__", value)).lower().rpartition(".")[2]
            alternatives = [parameter["dtypes"].get(dtype)]
        for spelling in (_spell(value), *alternatives):
            if spelling in keys:
                return int(keys[spelling])
        raise NotImplementedError(
            f"{self.__name__} was not built for {name}={value!r}, only for {', '.join(keys)}"
        )


def _spell(value: object) -> str:
    """As `_package.grid.spell` does."""
    if isinstance(value, tuple | list):
        return "x".join(map(_spell, value)) or "empty"
    text = str(getattr(value, "__name__", value))
    if value is None or isinstance(value, numbers.Real):
        return text.lower().replace("-", "m").replace(".", "p").replace("+", "")
    text = re.sub(r"[^\x00-\x7f]", lambda letter: f"u{ord(letter[0]):04x}", text)
    return re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_") or "empty"
