"""The quickstart's float16 SwiGLU on a GPU, beside a device copy and torch.

    python benchmarks/swiglu.py [LIBRARY]

LIBRARY is a built `libswiglu.so`, perhaps from a machine with no GPU. Without it, one is built.
"""

import sys
import tempfile
from pathlib import Path

import torch
from harness import Report, Target, build_project, compare, cuda_clock

import ninetoothed

EXAMPLE = Path(__file__).parent.parent / "examples" / "quickstart"


def build(folder):
    build_project(EXAMPLE, Path(folder), "native", "swiglu")
    return Path(folder) / "libswiglu.so"


def random(*shape):
    return torch.randn(shape, device="cuda", dtype=torch.float16)


def bandwidths(swiglu, gate, up):
    """In GB/s, counting each input and the output once."""
    out = torch.full(gate.shape, torch.nan, device="cuda", dtype=gate.dtype)
    swiglu(gate, up, out)
    expected = torch.nn.functional.silu(gate.float()) * up.float()
    torch.testing.assert_close(out, expected.half())
    # The copy moves as many bytes as the kernel, so that neither fits the cache better.
    source = random(3 * out.numel() // 2)
    target = torch.empty_like(source)
    seconds = compare(
        {
            "copy": lambda: target.copy_(source),
            "torch": lambda: torch.mul(torch.nn.functional.silu(gate), up, out=out),
            "ours": lambda: swiglu(gate, up, out),
        },
        clock=cuda_clock,
    )
    return [3 * out.nbytes / each / 1e9 for each in seconds.values()]


def main():
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs an NVIDIA GPU.")
    with tempfile.TemporaryDirectory() as folder:
        swiglu = ninetoothed.load(sys.argv[1] if sys.argv[1:] else build(folder)).swiglu
    columns = ["Copy, GB/s", "torch, GB/s", "Ours, GB/s", "% of copy"]
    report = Report(f"float16 SwiGLU on {torch.cuda.get_device_name()}", columns)
    for case, inputs, target in (
        ("8192 x 8192", (random(8192, 8192), random(8192, 8192)), Target(at_least=90)),
        ("8191 x 8191", (random(8191, 8191), random(8191, 8191)), Target(at_least=90)),
        ("the halves of 8192 x 16384", random(8192, 16384).chunk(2, dim=1), None),
    ):
        copy, theirs, ours = bandwidths(swiglu, *inputs)
        report.add(case, [copy, theirs, ours, 100 * ours / copy], target)
    report.show()


if __name__ == "__main__":
    main()
