"""What a sweep makes of a tuning file. Nothing is compiled."""

import numpy as np
import pytest

from ninetoothed import _native
from ninetoothed._errors import UserError
from ninetoothed._package.grid import make_grid
from ninetoothed._package.grid_text import parse_grid
from ninetoothed._package.header import header_text
from ninetoothed._package.manifest import Manifest
from ninetoothed._package.record import record_text
from ninetoothed._package.sweep import sweep
from ninetoothed._targets.cuda import parse_architectures
from ninetoothed._tuning.hashes import hash_kernel
from ninetoothed._tuning.space import Space
from ninetoothed._tuning.winners import sweep_tuned
from support.tuning import ACCUMULATE, entry, write_entries, write_module

GRID = "dtype=float32 block_size=64,256,1024"
DECLARED = (
    ACCUMULATE.replace("premake(dtype, block_size)", "premake(dtype, block_size=64, unused=0)")
    + 'tuning_candidates = {"block_size": (256, 1024)}\ntuning_file = "own.json"\n'
)


def swept(module, file=None, grid=GRID, tune=("block_size",), architectures="80 90"):
    grid = make_grid(parse_grid(grid) if grid else module.constexpr_param_grid)
    space = Space.find(module, module.premake, grid, tune)
    targets = parse_architectures([architectures])
    operator, findings = sweep_tuned("op", space, ("cpu", "cuda"), targets, False, file)
    return operator, findings, Manifest.of(operator, targets, ["c++"])


def targets_by_candidate(operator, manifest):
    """Where each candidate has code; a target with PTX ends in a plus."""
    compiled = {(each.device, each.source.digest): each.targets for each in manifest.kernels}
    found = {}
    for variant in operator.points[0].specialization.variants:
        if variant.planned:
            continue  # Its kernel is the same for all candidates.
        targets = compiled[variant.device, variant.kernel.digest]
        names = [str(target) + "+" * target.ptx for target in targets] or [variant.device]
        found.setdefault(variant.candidate, set()).update(names)
    return found


def test_without_entries_it_is_the_first_value_and_no_key(tmp_path):
    module = write_module(tmp_path)
    operator, findings, manifest = swept(module, tmp_path / "missing.json")
    first = make_grid(parse_grid("dtype=float32 block_size=64"))
    plain = sweep("op", module.premake, first, ("cpu", "cuda"))
    assert (
        manifest.record["specializations"] == Manifest.of(plain, (), []).record["specializations"]
    )
    assert "block_size" not in header_text(operator)
    assert (findings.used, findings.problems) == (0, [])


@pytest.mark.parametrize(
    ("devices", "architectures", "expected"),
    [
        (["sm_90"], "80 90", {0: {"cpu", "sm_80+"}, 2: {"sm_90"}}),
        (["sm_90", "cpu"], "90", {0: {"compute_80+"}, 2: {"cpu", "sm_90"}}),
        (["sm_90", "cpu"], "90-real", {2: {"cpu", "sm_90"}}),
        (["sm_90"], "80", {0: {"cpu", "sm_80+"}}),
        (["sm_80"], "80 90", {0: {"cpu", "sm_80+", "sm_90"}, 2: {"sm_80"}}),
    ],
)
def test_a_winner_is_compiled_only_where_it_won(tmp_path, devices, architectures, expected):
    file = write_entries(tmp_path / "t.json", *(entry(device=device) for device in devices))
    operator, _, manifest = swept(write_module(tmp_path), file, architectures=architectures)
    assert targets_by_candidate(operator, manifest) == expected


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"winner": {"block_size": 7}}, "its winner, block_size=7, is not a candidate"),
        ({"winner": {"width": 256}}, "its winner, width=256, is not a candidate"),
        ({"point": {"dtype": "float32", "ndim": 1}}, "ndim is not a parameter of the grid"),
        ({"kernel": "accumulate "}, "the kernel's name is accumulate"),
        ({"point": {}}, "its point lacks dtype"),
        ({"shapes": {"x": [8], "y": [8]}}, "the kernel's arrays are x, total"),
        ({"shapes": {"x": [8, 8], "total": [8]}}, "x cannot have that shape"),
    ],
)
def test_an_outdated_entry_is_named_and_the_others_are_used(tmp_path, changes, message):
    file = write_entries(tmp_path / "t.json", entry(64), entry(**changes))
    _, findings, _ = swept(write_module(tmp_path), file)
    (problem,) = findings.problems
    assert problem.startswith(f"{file}, entry 2 (accumulate ")
    assert f"is outdated, and is not used: {message}" in problem
    assert findings.used == 1


def test_entries_for_other_points_and_kernels_are_passed_over(tmp_path):
    others = entry(point={"dtype": "float16"}), entry(kernel="scale")
    _, findings, _ = swept(write_module(tmp_path), write_entries(tmp_path / "t.json", *others))
    assert (findings.used, findings.unused, findings.problems) == (0, 1, [])
    _, findings, _ = swept(write_module(tmp_path), write_entries(tmp_path / "t.json", others[1]))
    assert "no entry for the kernel accumulate, only for scale" in findings.problems[0]


def test_only_an_edit_to_the_kernel_itself_dates_an_entry(tmp_path):
    # This is what files that users have committed hold, so no release may change it.
    recorded = "04e2ba40a2b6"
    assert hash_kernel(write_module(tmp_path / "clean").premake) == recorded
    tidied = "# A comment.\n" + ACCUMULATE.replace("    total +=", '    """Why."""\n    total  +=')
    assert hash_kernel(write_module(tmp_path / "tidied", tidied).premake) == recorded

    file = write_entries(tmp_path / "t.json", entry(kernel_hash=recorded))
    edited = write_module(tmp_path / "edited", ACCUMULATE.replace("total +=", "total -="))
    _, findings, _ = swept(edited, file)
    assert "entry 1" in findings.problems[0]
    assert "the kernel has been edited" in findings.problems[0]
    assert findings.used == 1


def test_a_module_ships_its_winners_and_a_project_adds_to_them(tmp_path):
    module = write_module(tmp_path, DECLARED)
    write_entries(tmp_path / "own.json", entry(64), entry(4096))
    default = {"dtype": "float32", "unused": 0}
    mine = write_entries(tmp_path / "t.json", entry(64, point=default, winner={}), entry(9))
    operator, findings, _ = swept(module, mine, "dtype=float32", ())
    specialization = operator.points[0].specialization
    assert [(each.shapes[0], each.candidates) for each in specialization.tuned] == [
        ((9,), (2, 0)),
        ((64,), (0,)),
        ((4096,), (2, 0)),
    ]
    added = [(each.name, each.optional) for each in specialization.variants if each.candidate]
    assert added == [("contiguous", True)]
    assert findings.problems == []


def test_a_grid_that_sets_a_tuned_parameter_turns_the_modules_tuning_off(tmp_path):
    grid = make_grid(parse_grid("dtype=float32 block_size=32"))
    module = write_module(tmp_path, DECLARED)
    assert Space.find(module, module.premake, grid, ()) is None


@pytest.mark.parametrize(
    ("declaration", "tune", "message"),
    [
        ("", ["width"], "TUNE names width, which the grid lacks: it has dtype"),
        ("tuning_candidates = 5", [], "must give a list of dicts"),
        ("tuning_candidates = lambda size: []", [], "`tuning_candidates` takes size"),
        ("tuning_candidates = lambda: 1 / 0", [], r"ZeroDivisionError[\s\S]*accumulate.py"),
    ],
)
def test_mistakes_in_declarations_are_named(tmp_path, declaration, tune, message):
    with pytest.raises(UserError, match=message):
        swept(write_module(tmp_path, DECLARED + declaration), None, "dtype=float32", tune)


def test_a_winner_may_not_change_the_signature(tmp_path):
    file = write_entries(
        tmp_path / "t.json", entry(point={"block_size": 64}, winner={"dtype": "float16"})
    )
    with pytest.raises(UserError, match="dtype=float16 changes the parameter x"):
        swept(write_module(tmp_path), file, "dtype=float32,float16 block_size=64", ["dtype"])


@pytest.mark.parametrize("shapes", [[[8], []], [[8, 8], [], [8]], [[0], [], [8]]])
def test_the_launcher_refuses_damaged_sizes(tmp_path, shapes):
    _, _, manifest = swept(write_module(tmp_path), write_entries(tmp_path / "t.json", entry()))
    manifest.record["specializations"][0]["tuned"][0] = {
        **manifest.record["specializations"][0]["tuned"][0],
        "shapes": shapes,
    }
    roles = [("x", "read"), ("alpha", "double"), ("total", "written")]
    operator = _native.Operator("op", roles, record_text(manifest.record), lambda *_: ())
    with pytest.raises(RuntimeError, match="launch record is damaged"):
        operator(np.ones(8, np.float32), 1.0, np.ones(8, np.float32))
