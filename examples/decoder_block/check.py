"""Runs the C++ decoder block on random weights, and compares it with the same block in torch.

python check.py build/decoder_block cpu|cuda
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from torch.nn import functional

TOKENS, WIDTH, HIDDEN = 100, 256, 688
HEADS, KEY_HEADS, HEAD_SIZE = 4, 2, 64
EPSILON = 1e-5


def make_inputs():
    """In the order in which main.cpp reads them."""

    def weight(rows, columns):
        return torch.randn(rows, columns) / columns**0.5

    torch.manual_seed(0)
    positions = torch.arange(TOKENS, dtype=torch.int32)
    angles = positions[:, None] * 10000 ** -(torch.arange(0, HEAD_SIZE, 2) / HEAD_SIZE)
    return (
        *(torch.randn(TOKENS, WIDTH), positions, angles.cos(), angles.sin()),
        *(torch.rand(WIDTH) + 0.5, weight((HEADS + 2 * KEY_HEADS) * HEAD_SIZE, WIDTH)),
        *(weight(WIDTH, HEADS * HEAD_SIZE), torch.rand(WIDTH) + 0.5),
        *(weight(2 * HIDDEN, WIDTH), weight(WIDTH, HIDDEN)),
    )


def block(x, positions, cos, sin, norm_1, to_qkv, from_heads, norm_2, to_gate_up, from_hidden):
    def turn(heads):
        first, second = heads.chunk(2, -1)
        cosine, sine = cos[positions], sin[positions]
        return torch.cat((first * cosine - second * sine, first * sine + second * cosine), -1)

    qkv = functional.rms_norm(x, (WIDTH,), norm_1, EPSILON) @ to_qkv.T
    by_head = qkv.view(TOKENS, -1, HEAD_SIZE).transpose(0, 1)
    query, key, value = by_head.split((HEADS, KEY_HEADS, KEY_HEADS))
    attended = functional.scaled_dot_product_attention(
        turn(query), turn(key), value, is_causal=True, enable_gqa=True
    )
    x = x + attended.transpose(0, 1).flatten(1) @ from_heads.T
    gate, up = (functional.rms_norm(x, (WIDTH,), norm_2, EPSILON) @ to_gate_up.T).chunk(2, -1)
    return x + (functional.silu(gate) * up) @ from_hidden.T


def main(program, device):
    inputs = make_inputs()
    with tempfile.TemporaryDirectory() as folder:
        input_file, output_file = Path(folder, "input"), Path(folder, "output")
        input_file.write_bytes(b"".join(tensor.numpy().tobytes() for tensor in inputs))
        if status := subprocess.run([program, device, input_file, output_file]).returncode:
            sys.exit(status)
        actual = torch.frombuffer(bytearray(output_file.read_bytes()), dtype=torch.float32)

    expected = block(*(x.double() if x.is_floating_point() else x for x in inputs)).flatten()
    torch.testing.assert_close(actual.double(), expected, rtol=1e-4, atol=1e-4)
    print(f"{device}: matches torch, to within {(actual - expected).abs().max():.1e}")


if __name__ == "__main__":
    main(*sys.argv[1:])
