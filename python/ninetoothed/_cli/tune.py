"""Time an operator's candidates on this machine, and save the winners in a tuning file.

The options are those of ninetoothed_add_operator().
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ninetoothed._cli import tuning_options
from ninetoothed._cli.kernel_module import find_grid, find_premake, import_file_or_module
from ninetoothed._package import user_code
from ninetoothed._package.sweep import DEVICES, parse_devices
from ninetoothed._targets.cuda.driver import installed_architectures
from ninetoothed._tuning.shapes import parse_request
from ninetoothed._tuning.tune_command import TuningRun


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("module", help="a Python file, or the dotted name of a module")
    add("--grid", help="such as 'dtype=float16 block_size=256,1024'; else the module's")
    tuning_options.add_arguments(parser)
    add("--device", action="append", default=[], choices=DEVICES, help="else a GPU if there is one")
    add("--force", action="store_true", help="time again what the file already has")
    add("--verbose", action="store_true", help="show each candidate's time, or why it has none")
    add("--premake", default="premake", metavar="FUNCTION", help="as PREMAKE")
    add("--kernel", metavar="FUNCTION", help="as KERNEL")
    add("--backends", action="append", default=[], metavar="BACKEND", help="as BACKENDS")
    add("--unchecked-shapes", action="store_true", help="as UNCHECKED_SHAPES")
    add(
        "--python-path",
        action="append",
        default=[],
        type=Path,
        metavar="DIR",
        help="as PYTHON_PATH",
    )


def run(arguments: Namespace) -> None:
    requests = list(map(parse_request, arguments.shape))
    module = import_file_or_module(arguments.module, arguments.python_path)
    premake = find_premake(module, arguments.premake, arguments.kernel)
    grid = find_grid(module, premake, arguments.grid)
    space = tuning_options.find_space(arguments, module, premake, grid, required=True)
    assert space is not None

    path, own = arguments.tuning_file, space.own_file
    if path is None and own is not None and user_code.is_editable(own):
        path = own
    file = path or Path(f"{space.kernel.partition(':')[0]}.tuning.json")
    backends = parse_devices(arguments.backends)
    on_gpu = "cpu" not in backends or ("cuda" in backends and installed_architectures())
    has_winners = False
    for device in dict.fromkeys(arguments.device or ["cuda" if on_gpu else "cpu"]):
        try:
            tuning = TuningRun(space, file, device, arguments.unchecked_shapes, arguments.verbose)
            has_winners |= tuning.run(requests, arguments.force)
        except KeyboardInterrupt:
            print(f"\nStopped. The results so far are in {file}; run this again to go on.")
            raise
    if not has_winners:
        # No error, so that `<target>_tune` goes on to the target's other operators.
        print(f"{space.kernel} has only one candidate for this device: nothing to tune.")
        return
    hint = "" if path else f", and add TUNING_FILE {file} to ninetoothed_add_operator()"
    print(f"The winners are in {file.absolute()}. Commit it{hint}.")
