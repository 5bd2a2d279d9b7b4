"""`ninetoothed inspect`."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import triton

from ninetoothed._compile.compile import run_jobs
from ninetoothed._compile.jobs import CudaJob
from ninetoothed._package.sweep import kernel_of, specialize
from ninetoothed._targets.cuda import Target
from ninetoothed._targets.cuda.resources import registers_and_spills
from ninetoothed.kernels import softmax
from support.projects import Project, unwrapped
from support.tuning import command


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    project = Project("tuned", tmp_path_factory.mktemp("inspected"))
    text = (project.source / "CMakeLists.txt").read_text()
    call = text[text.index("    GRID") : text.index(")\n\nadd_executable")]
    project.edit("CMakeLists.txt", call, "GRID dtype=float32 block_size=1,1024 STATIC")
    project.configure()
    project.build("--target", "accumulate")
    # An archive, which nothing could load.
    return project.binary / "libaccumulate.a"


def test_json_has_signatures_variants_guards_and_code(library):
    report = json.loads(command("inspect", library, "--json"))
    assert (report["ninetoothed_inspect"], report["bytes"]) == (1, library.stat().st_size)
    (operator,) = report["operators"]
    header = library.parent / "ninetoothed_generated/accumulate/include/accumulate.h"
    assert operator["signature"] in unwrapped(header.read_text())
    assert {"baseline", "sm_80", "sm_90", "compute_80"} <= set(operator["targets"])
    assert operator["grid"][1] == {
        "name": "block_size",
        "is_run_key": True,
        "keys": {"1": 1, "1024": 1024},
    }

    point = operator["points"][1]
    assert point["values"] == {"dtype": "fp32", "block_size": "1024"}
    assert [(x["name"], x["kind"], x["shape"], x["written"]) for x in point["parameters"]] == [
        ("x", "array", [None], False),
        ("alpha", "scalar", [], False),
        ("total", "array", [None], True),
    ]
    fastest, *_, general = (each for each in point["variants"] if each["device"] == "cuda")
    assert "the address of x is a multiple of 16" in fastest["guards"]
    assert (general["name"], general["guards"]) == ("general", [])

    kernel = operator["kernels"][fastest["kernel"]]
    assert (header.parents[1] / "kernels" / f"{kernel['name']}.py").is_file()
    code = {each["target"]: each for each in kernel["code"]}
    assert (code["sm_90"]["threads"], code["sm_90"]["spills"]) == (128, 0)
    assert 8 <= code["sm_90"]["registers"] <= 64
    assert code["compute_80"]["registers"] is None
    sizes = [each["bytes"] for kernel in operator["kernels"] for each in kernel["code"]]
    assert min(sizes) > 0
    assert report["bytes"] / 4 < sum(sizes) < report["bytes"]


def test_text_has_the_same(library):
    text = command("inspect", library)
    assert "accumulate(dtype=fp32, block_size=1024)" in text
    assert "total: float32[?], read and written" in text
    assert re.search(r"cuda: aligned \(kernel \d+\)\n +needs: ", text)
    assert re.search(r"^ +sm_90 +\d+ +128 +\d+ +0 +0$", text, re.MULTILINE)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"ninetoothed_launch", b"something_else____", "holds no NineToothed operator"),
        (b'launch_record":1', b'launch_record":3', "built by a newer NineToothed"),
        (b'"guards":[', b'"guards":{', "has a damaged launch record"),
        (b'"points"', b'"paints"', "has a damaged launch record"),
    ],
)
def test_other_files_are_refused(library, tmp_path, old, new, message):
    (tmp_path / "other.a").write_bytes(library.read_bytes().replace(old, new))
    output = command("inspect", tmp_path / "other.a", fails=True)
    assert output.startswith("error: ")
    assert message in output


@pytest.mark.parametrize("architecture", [80, 90, 100])
def test_registers_and_spills_are_what_nvidias_tool_reads(tmp_path, architecture):
    # A thousand threads have 64 registers each, too few for their share of this block.
    kernel = kernel_of("op", softmax.premake(1, "fp32", 2**16))
    variant = specialize(kernel, ["cuda"], {"num_warps": 32}).variants[-1]
    cubin = tmp_path / "kernel.cubin"
    ((image,),) = run_jobs([CudaJob(variant.kernel, Target(architecture))])
    cubin.write_bytes(image.data)
    tool = Path(triton.__file__).parent / "backends/nvidia/bin/cuobjdump"
    usage = subprocess.check_output([tool, "--dump-resource-usage", cubin], text=True)
    expected = tuple(map(int, re.search(r"REG:(\d+) STACK:(\d+)", usage).groups()))
    assert registers_and_spills(cubin.read_bytes()) == expected
    assert min(expected) > 0
