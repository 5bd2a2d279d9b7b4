"""A generated program: its source, its parameters, and the calls to make."""

import ast
from dataclasses import dataclass, field

from fuzz.tilings import Tiling

_IMPORTS = "import math\n\nimport ninetoothed.language as ntl\nfrom ninetoothed import Tensor"


@dataclass(frozen=True)
class Parameter:
    name: str
    dtype: str | None
    """None for a constexpr scalar."""
    tiling: Tiling | None = None
    """None for a scalar."""
    shape: tuple = ()
    """As it is declared, with None for any size."""
    other: float = 0
    is_shared: bool = False
    """Whether all programs update it with atomics."""

    def declaration(self):
        if self.tiling is None:
            return "Tensor(0)" if self.dtype else "Tensor(0, constexpr=True)"
        other = f'float("{self.other}")' if isinstance(self.other, float) else self.other
        shape = self.shape if any(self.shape) else len(self.shape)
        return f"Tensor({shape}, other={other})" if self.other else f"Tensor({shape})"


@dataclass(frozen=True)
class Program:
    seed: int
    kind: str
    text: str
    """Global constants, helpers and the application."""
    parameters: tuple
    calls: tuple = field(repr=False)
    """For each call, its arguments by name."""
    tags: frozenset = frozenset()
    """Those of the forms that it was made from."""
    on_demand: bool = False
    """Whether it gets the variants of a just-in-time kernel, or the fewer of a built one."""
    is_called_publicly: bool = False
    """Whether it is also called as a user would, which costs as much as ten forced variants."""

    def module(self):
        """A file that can be given to `ninetoothed.make`."""
        names = ", ".join(x.name for x in self.parameters)
        steps = [line for x in self.parameters if x.tiling for line in x.tiling.source(x.name)]
        arrangement = "\n    ".join([f"def arrangement({names}):", *steps, f"return [{names}]"])
        tensors = "".join(
            f"    {x.declaration()},  # {x.name}: {x.dtype or self.calls[0][x.name]}\n"
            for x in self.parameters
        )
        return f"{_IMPORTS}\n\n{self.text}\n\n{arrangement}\n\ntensors = [\n{tensors}]\n"


def without_unused(text, parameters):
    """Drop the helpers, constants and parameters that the application has no use for."""
    *definitions, application = ast.parse(text).body
    kept, used = [application], _names(application)
    for node in reversed(definitions):
        if (node.name if isinstance(node, ast.FunctionDef) else node.targets[0].id) in used:
            kept.insert(0, node)
            used |= _names(node)
    # The first parameter sets the number of programs.
    own = _names(application) | {parameters[0].name}
    parameters = tuple(x for x in parameters if x.name in own)
    application.args.args = [ast.arg(x.name) for x in parameters]
    return ast.unparse(ast.Module(kept, [])), parameters


def _names(node):
    return {x.id for x in ast.walk(node) if isinstance(x, ast.Name)}
