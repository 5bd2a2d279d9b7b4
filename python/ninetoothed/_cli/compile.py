"""Compile the kernels that a sweep listed. CMake runs this at build time."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ninetoothed._compile.cache import Cache
from ninetoothed._compile.progress import ProgressLine, counted
from ninetoothed._errors import UserError
from ninetoothed._package.build_folder import BuildFolder
from ninetoothed._package.compiled import compile_operator
from ninetoothed._package.manifest import Manifest


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--fallback-cache", type=Path, required=True)


def run(arguments: Namespace) -> None:
    folder = BuildFolder(arguments.folder)
    folder.check_inputs()
    manifest = Manifest.read(folder.manifest)
    progress = ProgressLine(manifest.name)
    try:
        compiled = compile_operator(manifest, Cache.default(arguments.fallback_cache), progress)
    except UserError as error:
        raise UserError(f"The operator {manifest.name} does not compile.\n{error}") from None
    finally:
        progress.clear()
    folder.write_code(compiled)
    progress.summarize()
    if compiled.notes:
        notes = counted(len(compiled.notes), "note")
        print(f"{manifest.name}: {notes} on what is left out or slow, in {folder.path}/notes.txt")
