"""Write the C source and the type stub of an extension module. CMake runs this when configuring."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ninetoothed._calling import binding
from ninetoothed._files import write_if_changed
from ninetoothed._package import extension
from ninetoothed._package.build_folder import BuildFolder
from ninetoothed._package.manifest import Manifest
from ninetoothed._package.sweep_inputs import SweepInputs, digest_of


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--name", required=True)
    parser.add_argument("--source", type=Path, required=True)
    parser.add_argument("--stub", type=Path, required=True)
    parser.add_argument("folders", type=Path, nargs="+")


def run(arguments: Namespace) -> None:
    manifests = [BuildFolder(path).manifest for path in arguments.folders]
    records = [Manifest.read(manifest).record for manifest in manifests]
    binding_text = Path(binding.__file__).read_text(encoding="utf-8")
    write_if_changed(arguments.source, extension.source_text(arguments.name, records, binding_text))
    write_if_changed(arguments.stub, extension.stub_text(records))

    inputs = SweepInputs()
    inputs.add_generator()
    inputs.set_digests({x: digest_of(x) for x in (*manifests, arguments.source, arguments.stub)})
    inputs.write(arguments.source.parent)
