import ctypes
import random
import re

import pytest

from ninetoothed._package.header import header_text
from ninetoothed._package.operator import GridValue
from ninetoothed._package.record import describe
from ninetoothed._package.tables import source_text
from ninetoothed._targets.image import Image
from support import operators as op
from support.c_interface import INCLUDE, RUNTIME
from support.projects import run

LANGUAGES = [("cc", "-xc", "-std=c99"), ("c++", "-xc++", "-std=c++17")]
STRICT = ("-pedantic", "-Wall", "-Wextra", "-Werror", "-I", INCLUDE)


def declarations(operator):
    text = " ".join(header_text(operator).split())
    return dict(
        re.findall(r"NineToothedResult (\w+)\((?:NineToothedStream stream,? ?)?(.*?)\);", text)
    )


def test_the_header_declares_the_documented_functions():
    def make(ndim, dtype, block_size):
        x, out = (op.array(name, dtype, [None] * ndim) for name in ("x", "out"))
        return op.specialization([x, op.scalar("alpha"), out])

    found = declarations(op.sweep("scale", make, ndim=[1, 2], dtype=["fp32"], block_size=[1024]))

    tensors = "NineToothedTensor x, NineToothedTensor alpha, NineToothedTensor out"
    keys = ", int ndim_, int dtype_, int block_size_"
    points = [f"launch_scale_{ndim}_fp32_1024{cpu}" for ndim in (1, 2) for cpu in ("", "_cpu")]
    checked = "const NineToothedArray *x, double alpha, const NineToothedArray *out"
    assert found == {
        "scale_run": checked,
        "scale_run_in": f"void *workspace, size_t bytes, {checked}",
        "scale_workspace_size": f"size_t *bytes, {checked}",
        "launch_scale": tensors + keys,
        "launch_scale_cpu": tensors + keys,
        "scale_preload": "",
        **dict.fromkeys(points, tensors),
    }


def test_run_leaves_out_constants_and_ends_with_the_open_keys():
    parameters = [op.constant("flag"), op.scalar("n", "i32")]
    operator = op.sweep("f", lambda **_: op.specialization(parameters), one=[1], two=[1, 2])

    assert declarations(operator)["f_run"] == "int64_t n, int two_"


def test_without_a_grid_there_are_no_keys_and_no_named_points():
    found = declarations(op.sweep("f", lambda: op.specialization([op.array("x")])))

    assert sorted(found) == [
        "f_preload",
        "f_run",
        "f_run_in",
        "f_workspace_size",
        "launch_f",
        "launch_f_cpu",
    ]
    assert found["launch_f"] == "NineToothedTensor x"


@pytest.mark.parametrize("language", LANGUAGES)
def test_any_names_compile_and_agree_with_the_source(language):
    names = "int stream default new this errno linux I NULL int64_t 输入 输出 mode_ int_ keys a0"
    names += " workspace bytes bytes_"
    parameters = [op.array(name) for name in names.split()] + [op.scalar("n", "i64")]
    modes = [GridValue("tanh", 0, "tanh", named=True), GridValue(0.5, 1, "0p5", named=True)]
    operator = op.sweep("f", lambda **_: op.specialization(parameters), mode=modes, int=[-1, 2])
    text = (
        "#include <complex.h>\n#include <errno.h>\n#include <stddef.h>\n"
        + header_text(operator) * 2
        + source_text(describe(operator), {})
        + "typedef char keys_are_named[F_MODE_TANH == 0 && F_MODE_0P5 == 1 ? 1 : -1];\n"
    )

    run(*language, *STRICT, "-fsyntax-only", "-", input=text)


@pytest.mark.parametrize("language", LANGUAGES)
def test_an_image_is_embedded_once_byte_for_byte(language, tmp_path):
    data = b'??/??="\\\x001\n' + random.Random(0).randbytes(10_000)
    variants = [op.variant("first"), op.variant("second")]
    record = describe(op.sweep("f", lambda: op.specialization([], variants)))
    images = [Image("cubin", 90, "entry", 128, 0, data)]
    text = source_text(record, {("cuda", kernel["digest"]): images for kernel in record["kernels"]})
    text += '#ifdef __cplusplus\nextern "C"\n#endif\n'
    text += "const void *image(int kernel) { return f_operator()->kernels[kernel].images->data; }\n"
    path = tmp_path / "libf.so"

    run(*language, *STRICT, "-shared", "-fPIC", "-", "-xnone", RUNTIME, "-o", path, input=text)

    image = ctypes.CDLL(str(path)).image
    image.restype = ctypes.c_void_p
    assert ctypes.string_at(image(0), len(data) + 1) == data + b"\0"
    assert image(0) == image(1)
    assert image(0) % 16 == 0
