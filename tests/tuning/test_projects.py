"""Tuning as a CMake project meets it."""

import json
import re
import shutil

import pytest

from support.projects import PROJECTS, ROOT, Project, run, unwrapped
from support.tuning import command, entry, write_entries

FILE = "tuning [1].json"


def run_logged(project, *words, **variables):
    environment = project.environment | {"NINETOOTHED_LOG": "1", **variables}
    return run(project.binary / words[0], *words[1:], env=environment)


def test_tune_then_build_then_damage(tmp_path):
    project = Project("tuned", tmp_path)
    assert f"no {FILE} yet" in project.configure()
    output = project.build("--target", "accumulate_tune")
    assert "[2/2] accumulate dtype=float32 on cpu at x=4096 total=4096: block_size=" in output
    file = project.source / FILE
    document = json.loads(file.read_text())
    assert [each["shapes"]["x"] for each in document["entries"]] == [[4096], [100000]]

    # Whichever won, the build must follow the file, and apply the kernel exactly once.
    document["entries"][0]["winner"] = {"block_size": 1024}
    document["entries"][1]["winner"] = {"block_size": 1}
    file.write_text(json.dumps(document, indent=1), encoding="utf-8-sig", newline="\r\n")
    assert "2 tuned sizes" in project.build()
    log = run_logged(project, "main")
    assert "chose block_size=1024, tuned at x=4096 total=4096" in log
    assert "12 24 36" in log
    assert "no work to do" in project.build()

    document["entries"][1]["winner"] = {"block_size": 2}
    file.write_text(json.dumps(document))
    assert re.search(rf"{re.escape(FILE)}, entry 2 .* is outdated", project.build())
    assert "1 of 2 already tuned" in project.build("--target", "accumulate_tune")
    assert "outdated" not in project.build()

    file.write_text(file.read_text()[:-60])
    assert f"{FILE}, entry 2 is damaged" in unwrapped(project.build(fails=True))


@pytest.fixture(scope="module")
def gpu_project(tmp_path_factory):
    return built_for("80 90", tmp_path_factory.mktemp("gpus"))


def built_for(architectures, folder):
    project = Project("tuned", folder)
    project.edit("CMakeLists.txt", "block_size=1,1024", "block_size=128,256,512,1024 num_warps=1,2")
    project.edit("CMakeLists.txt", "TUNE block_size", "TUNE block_size num_warps")
    project.edit(
        "CMakeLists.txt", "BACKENDS cpu", f"BACKENDS cuda CUDA_ARCHITECTURES {architectures}"
    )
    write_entries(
        project.source / FILE,
        entry(2**10, "sm_90", winner={"block_size": 256, "num_warps": 1}),
        entry(2**20, "sm_90", winner={"block_size": 1024, "num_warps": 2}),
        entry(2**20, "sm_80", winner={"block_size": 256, "num_warps": 1}),
    )
    project.configure(f"-DSTAND_IN={ROOT / 'tests/csrc/launcher'}")
    project.build()
    return project


def launches(project, gpu, *sizes):
    environment = project.environment | {"STAND_IN_GPUS": gpu}
    output = run(project.binary / "on_gpus", *sizes, env=environment)
    found = re.findall(r"^1 launch of (\d+) threads, blocks of (\d+)$", output, re.MULTILINE)
    return [(int(threads), int(block)) for threads, block in found]


@pytest.mark.parametrize(
    ("gpu", "small", "large"),
    [
        ("90", (32, 256), (64, 1024)),
        ("80", (32, 256), (32, 256)),
        ("86", (32, 128), (32, 128)),
        ("100", (32, 128), (32, 128)),
    ],
)
def test_a_call_goes_by_its_architecture_and_the_nearest_size(gpu_project, gpu, small, large):
    # By ratio, 2^15 lies halfway. The last two calls repeat earlier ones.
    sizes = 1024, 2**15 - 1024, 2**15 + 1024, 2**30, 1024, 2**30
    assert launches(gpu_project, gpu, *sizes) == [small, small, large, large, small, large]


def test_the_log_and_inspect_show_the_choice(gpu_project):
    chosen = "block_size=1024 num_warps=2, tuned at x=1048576 total=1048576"
    assert f"on cuda chose {chosen}" in run_logged(gpu_project, "on_gpus", 2**22)
    assert "was not tuned" in run_logged(gpu_project, "on_gpus", 2**22, STAND_IN_GPUS="86")
    library = gpu_project.binary / "libaccumulate.so"
    assert f"on sm_90, candidate 7: {chosen}" in command("inspect", library)

    (operator,) = json.loads(command("inspect", library, "--json"))["operators"]
    built = {
        (variant["candidate"], code["target"])
        for variant in operator["points"][0]["variants"]
        if not variant["name"].startswith("planned")  # All candidates share those kernels.
        for code in operator["kernels"][variant["kernel"]]["code"]
    }
    assert built == {(0, "sm_80"), (0, "compute_80"), (2, "sm_80"), (2, "sm_90"), (7, "sm_90")}


def test_a_library_of_winners_alone_tells_another_gpu_what_was_built(tmp_path):
    project = built_for("90-real", tmp_path)
    assert launches(project, "90", 2**20) == [(64, 1024)]
    environment = project.environment | {"STAND_IN_GPUS": "80"}
    output = run(project.binary / "on_gpus", 1024, env=environment, fails=True)
    assert "which is sm_80. It has code for sm_90" in output


def test_a_plain_triton_kernel_and_a_second_operator_are_tuned_by_one_target(tmp_path):
    project = Project(ROOT / "examples/triton_kernel", tmp_path)
    shutil.copy(PROJECTS / "tuned/accumulate.py", project.source)
    shared = "TUNING_FILE both.json BACKENDS cpu"
    project.edit(
        "CMakeLists.txt",
        "float16,float32 BLOCK=512",
        f"float32 BLOCK=2,512 TUNE BLOCK TUNING_SHAPES 64x500 {shared})\n"
        "ninetoothed_add_operator(scale_rows NAME accumulate SOURCE accumulate.py "
        f"GRID dtype=float32 block_size=1,1024 TUNE block_size {shared}",
    )
    project.edit("CMakeLists.txt", "ninetoothed_add_test(scale_rows REFERENCE reference)", "")
    project.configure()
    project.build("--target", "scale_rows_tune")
    entries = json.loads((project.source / "both.json").read_text())["entries"]
    assert [each["kernel"] for each in entries] == ["accumulate", "scale_rows:scale_rows_kernel"]
    assert project.configure().count("1 tuned size") == 2
