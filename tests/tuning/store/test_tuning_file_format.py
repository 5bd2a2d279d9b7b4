"""Whatever a tuning file holds, it is refused by name, or read and saved without loss."""

import copy
import json
import os
import random

import pytest

from ninetoothed._errors import UserError
from ninetoothed._tuning.store.tuning_file import read_entries, save_entry

SEEDS = range(*map(int, os.environ.get("NINETOOTHED_TEST_SEEDS", "0:1").split(":")))
ENTRY = {
    "kernel": "matmul",
    "device": "sm_90",
    "point": {"dtype": "float16", "causal": True},
    "shapes": {"a": [64, 32], "b": [32]},
    "winner": {"block_size": 64},
    "microseconds": 1.5,
}
DOCUMENT = {"ninetoothed_tuning": 1, "entries": [ENTRY, copy.deepcopy(ENTRY) | {"device": "cpu"}]}
STRINGS = ["", "cpu", "sm_90\n", "sm_9\u0660", "\ud800", '"\\\0', "中", "kernel", "entries"]
NUMBERS = [0, -1, 2, 2.0, 0.5, 2**63, 10**400, float("inf"), float("nan")]
VALUES = [*STRINGS, *NUMBERS, None, True, [], [1], [[1]], {}, {"a": {}}]


def containers(node):
    if isinstance(node, dict | list):
        yield node
        for child in node.values() if isinstance(node, dict) else node:
            yield from containers(child)


def damaged(generator):
    document = copy.deepcopy(DOCUMENT)
    parent = generator.choice(list(containers(document)))
    key = generator.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
    kind = generator.choice(["value", "value", "key", "bytes"])
    if kind == "value":
        parent[key] = generator.choice(VALUES)
    elif kind == "key":
        value = parent.pop(key)
        if isinstance(parent, dict):
            parent[generator.choice(STRINGS)] = value
    content = json.dumps(document, indent=1).encode()
    if kind == "bytes":
        start = generator.randrange(len(content))
        rest = content[start + generator.choice([0, 1, 20, len(content)]) :]
        content = content[:start] + generator.randbytes(generator.randrange(3)) + rest
    return content


@pytest.mark.parametrize("seed", SEEDS)
def test_random_damage(seed, tmp_path):
    generator, path, refusals = random.Random(seed), tmp_path / "tuning.json", []
    for _ in range(500):
        path.write_bytes(damaged(generator))
        try:
            entries = read_entries(path)
        except UserError as error:
            refusals.append(error.message)
            continue
        for entry in entries:
            assert entry.device in ("cpu", f"sm_{entry.architecture}")
            save_entry(path, entry)
        assert {x.question for x in read_entries(path)} == {x.question for x in entries}
    assert 250 < len(refusals) < 500
    assert all(message.startswith(str(path)) for message in refusals)
