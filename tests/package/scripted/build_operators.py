"""A build script of the kind that projects such as InfiniCore wrote for the original NineToothed.

It makes each point of a grid in a process pool, and writes a dispatcher of its own over them.
"""

import inspect
import itertools
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import their_kernels

import ninetoothed
from ninetoothed.aot import _HEADER_PATH

DTYPE_KEYS = {ninetoothed.float16: 12, ninetoothed.float32: 13}
NO_SUCH_POINT = 2


def make_point(name, premake, point, folder):
    """Returns the point's header, the tensors' names, and the dispatcher's branch for it."""
    arrangement, application, tensors = premake(**point)
    keys = {key: DTYPE_KEYS.get(value, value) for key, value in point.items()}
    kernel_name = "_".join([name, *map(str, keys.values())])
    ninetoothed.make(
        arrangement, application, tensors, caller="cuda", kernel_name=kernel_name, output_dir=folder
    )
    names = list(inspect.signature(application).parameters)
    condition = " && ".join(f"{key}_ == {value}" for key, value in keys.items())
    branch = f"if ({condition}) return launch_{kernel_name}(stream, {', '.join(names)});"
    return folder / f"{kernel_name}.h", names, branch


def build(pool, name, premake, grid, folder):
    points = [dict(zip(grid, each, strict=True)) for each in itertools.product(*grid.values())]
    futures = [pool.submit(make_point, name, premake, point, folder) for point in points]
    headers, names, branches = zip(*(future.result() for future in futures), strict=True)
    parameters = [
        "NineToothedStream stream",
        *(f"NineToothedTensor {each}" for each in names[0]),
        *(f"int {key}_" for key in grid),
    ]
    signature = f"NineToothedResult launch_{name}({', '.join(parameters)})"
    header = [f'#include "{_HEADER_PATH}"', "#ifdef __cplusplus", 'extern "C"', "#endif"]
    (folder / f"{name}.h").write_text("\n".join([*header, f"{signature};\n"]))
    includes = [f'#include "{each}"' for each in (f"{name}.h", *headers)]
    body = [f"{signature} {{", *branches, f"return {NO_SUCH_POINT};", "}\n"]
    (folder / f"{name}.c").write_text("\n".join([*includes, *body]))


if __name__ == "__main__":
    output = Path(sys.argv[1])
    output.mkdir(parents=True)
    with ProcessPoolExecutor(2) as workers:
        grid = {"dtype": list(DTYPE_KEYS), "with_bias": [0, 1]}
        build(workers, "scale", their_kernels.premake_scale, grid, output)
        build(workers, "lookup", their_kernels.premake_lookup, {"size": [64, 32768]}, output)
