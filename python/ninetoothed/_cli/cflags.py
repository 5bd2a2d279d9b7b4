"""Print the flags for compiling against the runtime, quoted for a shell where they need it."""

import shlex
from argparse import ArgumentParser, Namespace

from ninetoothed._package.runtime_files import compile_flags


def add_arguments(parser: ArgumentParser) -> None:
    pass


def run(arguments: Namespace) -> None:
    print(shlex.join(compile_flags()))
