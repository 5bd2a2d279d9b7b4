"""The kernel library at the shapes of real models, as CMake builds it, beside torch.

    python benchmarks/models rows images --device cuda

With `benchmarks` on `sys.path`, a script can take the same steps one by one:

    cases = models.select(["rows"], "cuda")
    library = models.build(cases, "cuda", Path("build"))
    models.show(list(models.measure(cases, library, "cuda", lock=contextlib.nullcontext)))
"""

from models.cases import Case, Operator, Problem
from models.families import FAMILIES, select
from models.library import build
from models.results import Result, load, save, show
from models.timing import measure

__all__ = [
    "FAMILIES",
    "Case",
    "Operator",
    "Problem",
    "Result",
    "build",
    "load",
    "measure",
    "save",
    "select",
    "show",
]
