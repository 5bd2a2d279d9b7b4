import math
import shutil

import pytest

from ninetoothed._package.inline_object import inline_object
from ninetoothed._package.runtime_files import compile_flags
from ninetoothed._targets import cpu
from support.projects import run
from support.triton_sources import triton_source

# It has constants to relocate, and a call into libm.
KERNEL = triton_source(
    "x: *fp32",
    """
    lanes = x + tl.arange(0, 16)
    tl.store(lanes, tl.exp(tl.load(lanes)) + libdevice.tgamma(tl.load(lanes)))
    """,
)

MAIN = """
#include <ninetoothed/cpu_kernel.h>
#include <stdio.h>
#include <stdlib.h>
extern const NineToothedCpuKernel first, second;
int main(void) {
    const NineToothedCpuKernel *kernels[] = {&first, &second};
    for (int k = 0; k < 2; ++k) {
        float x[16];
        uint64_t arguments[] = {(uintptr_t)x};
        int64_t grid[] = {1, 1, 1};
        for (int i = 0; i < 16; ++i) x[i] = 1 + i / 4.0f;
        kernels[k]->run(arguments, grid, 0, 1, aligned_alloc(64, kernels[k]->scratch_size + 64));
        for (int i = 0; i < 16; ++i) printf("%.9g ", x[i]);
    }
}
"""


@pytest.mark.parametrize(
    ("kernel_compiler", "compiler", "runner"),
    [
        ("g++", "gcc -O2 -flto", ""),
        ("g++", "clang -O2", ""),
        ("clang++", "gcc -no-pie", ""),
        ("aarch64-linux-gnu-g++", "aarch64-linux-gnu-gcc -static", "qemu-aarch64"),
    ],
)
def test_a_c_file_carries_kernels(kernel_compiler, compiler, runner, tmp_path):
    for tool in (kernel_compiler, *compiler.split()[:1], *runner.split()):
        if not shutil.which(tool):
            pytest.skip(f"needs {tool}")
    toolchain = cpu.Toolchain((kernel_compiler,))
    translation = cpu.translate(KERNEL)
    levels = {"first": "baseline", "second": "baseline" if runner else cpu.host_level()}
    statements = [
        inline_object(cpu.compile_object(translation, level, symbol, toolchain), symbol)
        for symbol, level in levels.items()
    ]
    (tmp_path / "main.c").write_text("".join([MAIN, *statements]))
    assert run(*compiler.split(), "main.c", *compile_flags(), "-lm", cwd=tmp_path) == ""
    found = [float(word) for word in run(*runner.split(), tmp_path / "a.out").split()]
    expected = [math.exp(1 + i / 4) + math.gamma(1 + i / 4) for i in range(16)]
    assert found == pytest.approx(2 * expected, rel=1e-5)
