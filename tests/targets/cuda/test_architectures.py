import pytest

from ninetoothed._errors import UserError
from ninetoothed._targets.cuda import Target, architectures, parse_architectures

FALLBACK = Target(80, cubin=False, ptx=True, optional=True)


@pytest.mark.parametrize(
    ("words", "targets"),
    [
        ([], [Target(80, ptx=True), Target(90)]),
        (["90"], [FALLBACK, Target(90)]),
        (["90-real"], [Target(90)]),
        (["80-real;90a"], [Target(80, ptx=True), Target(90)]),
        (["80-virtual"], [Target(80, cubin=False, ptx=True)]),
        (["75", "89"], [Target(75, ptx=True), FALLBACK, Target(89)]),
        (["9.0+PTX, sm_86", "SM_90a", "100a-real"], [FALLBACK, *map(Target, (86, 90, 100))]),
        (["100f-real"], [Target(100), Target(103)]),
        (["103f-real", "12.0f"], [FALLBACK, *map(Target, (103, 120, 121))]),
        (["88-real"], [Target(86)]),
        (["72", "88"], [Target(70, ptx=True), FALLBACK, Target(86)]),
    ],
)
def test_lists_as_people_write_them(words, targets):
    assert list(parse_architectures(words)) == targets


def test_110_gets_a_cubin_if_the_assembler_knows_it_and_else_ptx(monkeypatch):
    oldest = [Target(70, ptx=True), Target(80, ptx=True)]
    monkeypatch.setattr(architectures, "assembler_release", lambda architecture: 13)
    assert parse_architectures(["110"]) == (FALLBACK, Target(110))
    assert parse_architectures(["all-major"]) == (*oldest, *map(Target, (90, 100, 110, 120)))

    monkeypatch.setattr(architectures, "assembler_release", lambda architecture: 12)
    with pytest.warns(UserWarning, match="cannot compile for sm_110. Triton 3.7"):
        assert parse_architectures(["110f-real"]) == (Target(80, cubin=False, ptx=True),)
    assert parse_architectures(["all-major"]) == (*oldest, *map(Target, (90, 100, 120)))


@pytest.mark.parametrize("word", ["35", "52-real", "ampere", "9", "90-fast"])
def test_an_unknown_architecture_lists_the_known(word):
    with pytest.raises(UserError, match=f"'{word}' .* 70, 75, 80, 86"):
        parse_architectures(["80", word])


def test_native(monkeypatch):
    monkeypatch.setattr(architectures, "installed_architectures", lambda: (90, 86, 90))
    assert parse_architectures(["native"]) == (Target(86), Target(90))
    monkeypatch.setattr(architectures, "installed_architectures", lambda: (88, 130))
    assert parse_architectures(["native"]) == (Target(80, cubin=False, ptx=True), Target(86))
    monkeypatch.setattr(architectures, "installed_architectures", tuple)
    with pytest.raises(UserError, match="no GPU was found"):
        parse_architectures(["native"])


@pytest.mark.gpu
def test_native_is_this_gpu():
    import torch

    major, minor = torch.cuda.get_device_capability()
    assert Target(10 * major + minor) in parse_architectures(["native"])
