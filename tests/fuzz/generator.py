"""Makes the program of a seed, with the results that it must give."""

import random

from fuzz import scenes
from fuzz.blocks import UndefinedError
from fuzz.evaluator import evaluate
from fuzz.program import Program, without_unused

KINDS = {scene.__name__: scene for scene in scenes.WEIGHTS}


def generate(seed, without=frozenset(), kinds=tuple(KINDS)):
    """Draw programs of one kind until the evaluator finds nothing undefined in one.

    `without` holds the tags of the forms to leave out.
    """
    draws = random.Random(seed)
    (kind,) = draws.choices(kinds, [scenes.WEIGHTS[KINDS[x]] for x in kinds])
    # A just-in-time kernel has two or three times the variants. Some tilings are only there.
    on_demand = draws.random() < (0.3 if kind == "elementwise" else 0.08)
    while True:
        scene = scenes.Scene(draws, frozenset(without))
        application = "\n    ".join(["def application():", *KINDS[kind](scene)])
        weights = tuple(draws.sample([-2, 1, 3, 4], draws.randint(2, 3)))
        constants = f"SCALE = {draws.randint(1, 4)}\nWEIGHTS = {weights}"
        text = "\n".join([constants, *scene.helpers, application])
        text, parameters = without_unused(text, scene.parameters)
        calls, tags = tuple(scene.calls), frozenset(scene.tags)
        # Only a public call chooses the type of a float scalar, which matters beside float64.
        is_public = seed % 64 == 0
        if any(x.dtype == "float64" and x.tiling is None for x in parameters):
            is_public = seed % 8 == 0 and "mended" not in without
        program = Program(seed, kind, text, parameters, calls, tags, on_demand, is_public)
        try:
            return program, results_of(program)
        except UndefinedError:
            continue


def results_of(program):
    return [evaluate(program, call) for call in program.calls]
