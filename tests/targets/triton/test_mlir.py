"""The parser of Triton's IR, on users' strings and on damaged text."""

import os
import random

import pytest

from ninetoothed._errors import UserError
from ninetoothed._targets.triton import portable
from ninetoothed._targets.triton.mlir import parse_functions
from support.random_triton import RandomKernel
from support.triton_sources import triton_source

SEEDS = range(*map(int, os.environ.get("NINETOOTHED_TEST_SEEDS", "0:2").split(":")))
PIECES = [*"\"\\'{}<>()[],:=%#^@ \n\t", "}>", "<{", " = ", " : (", ") -> ", " loc(", "#loc1", "*/"]


def all_nodes(node):
    yield node
    for block in (block for region in node.regions for block in region):
        for inner in block.nodes:
            yield from all_nodes(inner)


@pytest.mark.parametrize("seed", SEEDS)
def test_any_string_of_a_kernel_comes_back_unchanged(seed):
    generator = random.Random(seed)
    strings = ["".join(generator.choices([*PIECES, "22", "中"], k=8)) for _ in range(100)]
    body = "\n".join(
        f"tl.store(x, tl.inline_asm_elementwise({text!a}, '=r', [], tl.int32, False, 1))"
        for text in strings
    )
    (kernel,) = portable.portable_ir(triton_source("x: *i32", body)).values()
    nodes = [node for node in all_nodes(kernel) if "asm_string" in node.properties]
    assert [node.text("asm_string") for node in nodes] == strings


@pytest.mark.parametrize("seed", SEEDS)
def test_damaged_text_is_read_or_refused_in_words(seed, monkeypatch):
    texts = []
    monkeypatch.setattr(
        portable, "parse_functions", lambda x: texts.append(x) or parse_functions(x)
    )
    portable.portable_ir(RandomKernel(seed).source)
    (text,), generator = texts, random.Random(seed)
    refusals = []
    for _ in range(100):
        start = generator.randrange(len(text))
        end = start + generator.choice([0, 1, 10, 1000, len(text)])
        try:
            parse_functions(text[:start] + generator.choice(["", *PIECES]) + text[end:])
        except UserError as error:
            refusals.append(error.message)
    assert len(refusals) > 30
    assert all(message.startswith("Triton's IR cannot be read") for message in refusals)
