"""Print the folder of the CMake package, for `-DNineToothed_DIR=`."""

from argparse import ArgumentParser, Namespace

from ninetoothed._package.runtime_files import installed


def add_arguments(parser: ArgumentParser) -> None:
    pass


def run(arguments: Namespace) -> None:
    print(installed("cmake"))
