import shutil
import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "custom_binary"


def test_the_custom_operator_example(tmp_path):
    source, build = shutil.copytree(EXAMPLE, tmp_path / "source"), tmp_path / "build"
    find = [sys.executable, "-m", "ninetoothed", "cmake-dir"]
    package = subprocess.check_output(find, text=True).strip()
    options = [f"-DNineToothed_DIR={package}", "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Wpedantic -Werror"]
    subprocess.run(["cmake", "-S", source, "-B", build, *options], check=True)
    subprocess.run(["cmake", "--build", build], check=True)
    assert subprocess.check_output(build / "custom_binary", text=True).splitlines() == [
        "lerp: 1 2 4 3.25 4.25 6.25",
        "squared difference: 16 16 64 1 1 25",
    ]
