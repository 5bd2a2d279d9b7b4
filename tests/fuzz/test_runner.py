"""The fuzzer must notice a fault, say where it is, and outlive a crash."""

import os
import signal

import numpy as np
import pytest

from fuzz import runner, shrinker
from fuzz.generator import generate, results_of
from fuzz.program import Parameter, Program
from fuzz.tilings import Tiling
from fuzz.workers import Death, run_in_batches
from support import variants

TEXT = """def application(out, x):
    v1 = x * 3
    out = ntl.maximum(v1, x) + ntl.program_id(0)"""


def test_a_seed_always_gives_one_program():
    assert generate(7)[0].module() == generate(7)[0].module() != generate(8)[0].module()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fault_in_one_variant_is_found_and_shrunk(monkeypatch):
    translate = variants.ForcedVariant.translate

    def with_a_fault(variant, key):
        text = translate(variant, key)
        return text.replace("smax(", "smin(") if variant.name == "general" else text

    monkeypatch.setattr(variants.ForcedVariant, "translate", with_a_fault)
    parameters = tuple(Parameter(x, "int32", Tiling("vector", (8,)), (None,)) for x in ("out", "x"))
    call = {"out": np.full(11, 77, "int32"), "x": np.arange(-5, 6, dtype="int32")}
    program = Program(0, "vectors", TEXT, parameters, (call,))
    (outcome,) = runner.check([(program, results_of(program))])
    assert (outcome.failure.kind, outcome.failure.variant) == ("wrong", "cuda general")

    smallest, _ = shrinker.shrink(program, outcome.failure)
    assert "maximum" in smallest.text
    assert "program_id" not in smallest.text


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("is_announced", [True, False])
def test_a_crash_is_blamed_on_its_own_item(is_announced):
    def work(batch, announce):
        for position, item in enumerate(batch):
            announce(position if is_announced else None)
            if item == 3:
                os.kill(os.getpid(), signal.SIGKILL)
        yield from (-x for x in batch)

    results = dict(run_in_batches(work, list(range(7)), size=4, jobs=2))
    assert results == {x: Death("SIGKILL") if x == 3 else -x for x in range(7)}
