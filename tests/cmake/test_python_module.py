"""Extension modules from `ninetoothed_add_python_module`, and their operators as torch ops."""

import importlib.util
import inspect
import shutil
import sys
import venv
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

import ninetoothed
from support.graphs import capture
from support.projects import run
from support.shipping import BACKENDS, QUICK, example, tools, write_project

SHIFT = """
import ninetoothed
import ninetoothed.language as ntl
from ninetoothed import Tensor, float32, int32

def arrangement(x, gain, steps, out):
    return x.flatten().tile((256,)), gain, steps, out.flatten().tile((256,))

def premake(ndim, mode, inner):
    def application(x, gain, steps, out):
        moved = x + steps if mode == "up" else x - steps
        out = (gain * moved).to(inner)

    array = lambda: Tensor(ndim, dtype=float32)
    scalars = Tensor(0, dtype=float32), Tensor(0, dtype=int32)
    return arrangement, application, (array(), *scalars, array())

def twice():
    kernel = ninetoothed.make(*premake(1, "up", float32))

    def function(x, gain):
        once, again = ninetoothed.empty_like(x), ninetoothed.empty_like(x)
        kernel(x, gain, 1, once)
        kernel(once, gain / 2, x.shape[0], again)
        return again

    return function, (Tensor(1, dtype=float32), Tensor(0, dtype=float32))
"""

# The second operator comes after the module, and is named like a builtin.
PROJECT = f"""
ninetoothed_add_operator(operators NAME shift SOURCE shift.py {BACKENDS}
    GRID ndim=1..2 mode=up,down inner=float32,float16)
ninetoothed_add_python_module(shifts OPERATORS operators)
ninetoothed_add_operator(operators NAME int SOURCE shift.py BACKENDS cpu BROADCAST
    GRID ndim=1 mode=up inner=int32)
ninetoothed_add_operator(operators NAME twice SOURCE shift.py PREMAKE twice BACKENDS cpu)
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = write_project(tmp_path_factory.mktemp("module") / "a b", PROJECT, {"shift.py": SHIFT})
    project.configure(QUICK)
    project.build()
    return project.binary


@pytest.fixture(scope="module")
def shifts(built):
    (file,) = built.glob("shifts.*.so")
    return importlib.util.module_from_spec(importlib.util.spec_from_file_location("shifts", file))


@pytest.fixture(scope="module", params=["module", "library"])
def origin(request):
    return request.param


@pytest.fixture(scope="module")
def shift(origin, built, shifts):
    return (shifts if origin == "module" else ninetoothed.load(built / "liboperators.so")).shift


@pytest.fixture(scope="module")
def registered(shift, origin):
    return shift.register_torch(f"{origin}::shift")


def test_an_operator_takes_the_arguments_of_run(shift, device):
    assert str(inspect.signature(shift)) == "(x, gain, steps, out, mode, inner)"
    x = torch.randn(70, 33, device=device).T
    out = torch.full_like(x, torch.nan)
    shift(x, 0.5, 3, out, "down", torch.float32)
    assert torch.equal(out, 0.5 * (x - 3))
    shift(x, 0.5, steps=3, out=out, inner=np.float16, mode="up")
    assert torch.equal(out, (0.5 * (x + 3)).half().float())
    with pytest.raises(NotImplementedError, match="mode='left', only for up, down"):
        shift(x, 0.5, 3, out, "left", "fp32")
    with pytest.raises(ValueError, match=r"\(33, 70\).*\(2, 70\)"):
        shift(x, 0.5, 3, out[:2], "up", "float32")


def test_a_module_holds_operators_that_were_added_later(shifts):
    assert shifts.__all__ == ["shift", "int", "twice"]
    x = np.array([0.25, 1.5], np.float32)
    out = np.empty((2, 2), np.float32)
    shifts.int(x, 3, 1, out)
    assert out.tolist() == [[3, 7], [3, 7]]


def test_an_operator_function_takes_its_result_as_an_argument(shifts):
    assert str(inspect.signature(shifts.twice)) == "(x, gain, out)"
    for call in (shifts.twice, shifts.twice.register_torch("module::twice")):
        x = torch.randn(700)
        out = torch.full_like(x, torch.nan)
        call(x, 4.0, out)
        assert torch.equal(out, 2 * (4 * (x + 1) + 700))


def test_a_module_exports_one_symbol_and_needs_no_library_of_ours(built):
    (file,) = built.glob("shifts.*.so")
    assert run("nm", "-D", "--defined-only", "--just-symbols", file).split() == ["PyInit_shifts"]
    assert "ninetoothed" not in run("readelf", "--dynamic", file)


@pytest.mark.parametrize("generator", ["Ninja", "Ninja Multi-Config", "Unix Makefiles"])
def test_a_module_is_built_again_after_a_clean_or_a_loss(generator, tmp_path):
    body = """
        ninetoothed_add_operator(shift SOURCE shift.py BACKENDS cpu GRID ndim=1 mode=up inner=int32)
        ninetoothed_add_python_module(shifts OPERATORS shift)
    """
    project = write_project(tmp_path, body, {"shift.py": SHIFT}, generator=generator)
    project.configure()
    project.build()
    project.build("--clean-first")
    for file in project.generated("shifts.module", "module.c"), project.binary / "shifts.pyi":
        file.unlink()
        project.build()
        assert file.is_file()
    (module,) = project.binary.rglob("shifts.*.so")
    call = "x = numpy.ones(3, 'f'); shifts.shift(x, 2, 3, x); print(x)"
    assert "[8. 8. 8.]" in run(
        sys.executable, "-c", f"import numpy, shifts; {call}", cwd=module.parent
    )


def test_the_stub_checks_calls(built, tmp_path):
    pytest.importorskip("mypy")
    shutil.copy(built / "shifts.pyi", tmp_path)
    (tmp_path / "use.py").write_text(
        "import shifts\n"
        "class Array:\n"
        "    def __dlpack_device__(self) -> tuple[int, int]: return 1, 0\n"
        "shifts.shift(Array(), 0.5, 3, out=Array(), mode='up', inner=float)\n"
        "shifts.int.preload()\n"
        "shifts.int(Array(), 0.5, 0.5, Array())\n"
        "shifts.int([1], 0.5, 1, Array())\n"
    )
    output = run(sys.executable, "-m", "mypy", "--strict", "use.py", cwd=tmp_path, fails=True)
    assert [line.split(": ")[0] for line in output.splitlines()[:-1]] == ["use.py:6", "use.py:7"]


def test_a_torch_op_passes_opcheck(registered, device):
    x = torch.randn(5, 300, device=device)
    out = torch.empty_like(x)
    arguments = (x, 0.5, 3, out, "up", torch.float32)
    assert set(torch.library.opcheck(registered, arguments).values()) == {"SUCCESS"}
    version = out._version
    registered(*arguments)
    assert torch.equal(out, 0.5 * (x + 3))
    assert out._version > version


def test_a_torch_op_compiles_whole(registered, origin, device):
    def model(x):
        out = torch.empty_like(x)
        registered(x, 2.0, x.shape[0], out, "down", torch.float32)
        return out.T

    # Inductor takes half a minute to start, so it gets one of the two ops.
    backend = "inductor" if origin == "module" else "aot_eager"
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend=backend)
    for rows in (3, 17):
        x = torch.randn(rows, 40, device=device)
        assert torch.equal(compiled(x), (2 * (x - rows)).T)


def test_a_torch_op_needs_a_namespace(shift):
    with pytest.raises(ValueError, match='write "mine::shift"'):
        shift.register_torch("shift")


@pytest.mark.gpu
def test_a_torch_op_is_captured_on_the_current_stream(registered):
    x = torch.zeros(5000, device="cuda")
    out = torch.full_like(x, -1)
    with capture() as graph:
        registered(x, 4.0, 1, out, "down", torch.float16)
    torch.cuda.synchronize()
    assert (out == -1).all()
    x.normal_()
    graph.replay()
    assert torch.equal(out, (4 * (x - 1)).half().float())


@pytest.mark.gpu
def test_a_torch_op_runs_in_the_graphs_of_torch_compile(registered):
    @torch.compile(fullgraph=True, mode="reduce-overhead")
    def model(x):
        out = torch.empty_like(x)
        registered(x, 2.0, 1, out, "up", torch.float32)
        return out

    for _ in range(4):
        x = torch.randn(5000, device="cuda")
        assert torch.equal(model(x), 2 * (x + 1))


@pytest.fixture(scope="module")
def python(tools, tmp_path_factory):
    """One that has only the example's wheel, and NumPy."""
    folder = tmp_path_factory.mktemp("wheel")
    project = example("wheel", folder, tools, CMAKE_GENERATOR=tools[0], CMAKE_ARGS=QUICK)
    project.environment["CMAKE_EXECUTABLE"] = f"{tools[1]}/cmake"
    options = ("--no-index", "--no-deps", "--no-build-isolation", "--wheel-dir", folder)
    run(sys.executable, "-m", "pip", "wheel", *options, project.source, env=project.environment)
    shutil.rmtree(project.source)

    venv.create(folder / "environment", symlinks=True)
    (site,) = folder.glob("environment/lib/python*/site-packages")
    zipfile.ZipFile(next(folder.glob("*.whl"))).extractall(site)
    for path in Path(np.__file__).parents[1].glob("numpy*"):
        (site / path.name).symlink_to(path)
    return folder / "environment/bin/python", site


@tools("Ninja", "newest")
class TestTheExample:
    def test_it_runs_with_no_triton_and_no_ninetoothed(self, python):
        script = """if True:
            import importlib.util, numpy, activations
            assert not any(map(importlib.util.find_spec, ("triton", "ninetoothed")))
            x = numpy.array([[-4, 2]], numpy.float32)
            activations.leaky_relu(x, 0.25, out=x)
            print(x)"""
        assert run(python[0], "-I", "-c", script) == "[[-1.  2.]]\n"

    def test_it_has_a_stub_and_nothing_stray(self, python):
        names = {path.name.partition(".cpython")[0] for path in python[1].glob("activations/*.*")}
        assert names == {"__init__.py", "_operators", "_operators.pyi", "py.typed", "torch.py"}

    def test_it_takes_torch_tensors(self, python, device, monkeypatch):
        monkeypatch.setattr(sys, "path", [*sys.path, str(python[1])])
        from activations.torch import leaky_relu

        x = torch.randn(3, 50, 9, device=device)
        assert torch.equal(leaky_relu(x, 0.25), torch.nn.functional.leaky_relu(x, 0.25))

    @pytest.mark.gpu
    def test_it_takes_cupy_arrays(self, python, monkeypatch):
        cupy = pytest.importorskip("cupy")
        monkeypatch.setattr(sys, "path", [*sys.path, str(python[1])])
        from activations import leaky_relu

        x = cupy.asarray(np.array([-4, 2], np.float32))
        leaky_relu(x, 0.25, x)
        assert x.get().tolist() == [-1, 2]
