"""`build` with `meta_parameters`."""

import csv
import functools

import numpy as np
import pytest
import torch

import ninetoothed
import ninetoothed.language as ntl
from ninetoothed import Tensor
from ninetoothed._errors import UserError
from support.tuning import ACCUMULATE, write_module


def arrangement(x, out, width):
    return x.tile((width,)), out.tile((width,))


def premake(negate, epsilon, width):
    def application(x, out):
        out = (-x if negate else x) * epsilon + 0 * ntl.sum(x)

    tensors = Tensor(1, dtype="fp32"), Tensor(1, dtype="fp32")
    return functools.partial(arrangement, width=width), application, tensors


def build(folder, widths=(64, 128), caller="cpu", premake=premake):
    configs = [((True, 1e-5, width), {}, {}) for width in widths]
    options = {"caller": caller, "kernel_name": "op", "output_dir": folder}
    return ninetoothed.build(premake, configs, meta_parameters=["width"], **options)


def winner(folder):
    (row,) = csv.DictReader((folder / "op.csv").read_text().splitlines())
    return int(row["width"])


@pytest.mark.filterwarnings("error")
def test_the_fastest_is_kept_until_the_rivals_change(device, tmp_path, stated_times):
    stated_times += [3.0, 1.0]
    x, out = torch.randn(300, device=device), torch.full((300,), torch.nan, device=device)
    build(tmp_path, caller=device)(x, out, True, 1e-5)
    torch.testing.assert_close(out, -x * 1e-5, atol=0, rtol=1e-6)
    build(tmp_path, caller=device)
    assert winner(tmp_path) == 128
    stated_times += [3.0, 1.0]
    build(tmp_path, (128, 64), device)
    assert winner(tmp_path) == 64


def test_an_edit_to_the_kernel_is_timed_again(tmp_path, stated_times):
    for number, text in enumerate([ACCUMULATE, ACCUMULATE.replace("alpha * x", "x * alpha")]):
        stated_times += [3.0, 1.0]
        module = write_module(tmp_path / str(number), text)
        build(tmp_path, premake=lambda _, __, width, m=module: m.premake("fp32", width))


def test_a_table_saved_by_a_spreadsheet_is_obeyed_and_left_alone(tmp_path, stated_times):
    stated_times += [1.0, 3.0]
    build(tmp_path)
    table, first = tmp_path / "op.csv", (tmp_path / "op.cpp").read_text()
    saved = table.read_text().replace("true,1e-05,64", "TRUE,1.00E-05,128")
    table.write_text(saved, encoding="utf-8-sig", newline="\r\n")
    before = table.read_bytes()
    build(tmp_path)
    assert table.read_bytes() == before
    assert (tmp_path / "op.cpp").read_text() != first

    table.write_text(saved.replace("TRUE", "WAHR"))
    with pytest.raises(UserError, match="line 2 cannot be read: no config has negate='WAHR'"):
        build(tmp_path)
    assert "WAHR" in table.read_text()


def test_a_table_of_the_first_release_builds_for_cuda_with_no_timing(
    tmp_path, stated_times, monkeypatch
):
    monkeypatch.setenv("CUDAARCHS", "90-real")
    (tmp_path / "op.csv").write_text(
        "negate,epsilon,width,fingerprint_v1\ntrue,1e-05,128,a7eea4072d5207c4\n"
    )
    build(tmp_path, caller="cuda")
    assert winner(tmp_path) == 128


def test_configs_that_disagree_warn_and_the_fastest_is_built(stated_times):
    stated_times += [3.0, 1.0]
    configs = [((negate, 1e-5, 64), {}, {}) for negate in (False, True)]
    with pytest.warns(UserWarning, match="negate=true .* does not agree with negate=false"):
        kernel = ninetoothed.build(premake, configs, meta_parameters=["negate"], caller="cpu")
    x, out = np.ones(3, "float32"), np.full(3, np.nan, "float32")
    kernel(x, out, 1e-5, 64)
    np.testing.assert_allclose(out, -1e-5)


def test_configs_with_other_fixed_sizes_get_arrays_of_their_own(tmp_path, stated_times):
    def premake_fixed(negate, epsilon, width):
        arrange, application, _ = premake(negate, epsilon, width)
        return arrange, application, [Tensor(shape=(width,), dtype="fp32") for _ in range(2)]

    stated_times += [3.0, 1.0]
    build(tmp_path, premake=premake_fixed)
    assert winner(tmp_path) == 128


def test_an_in_place_kernel_applies_once(tmp_path, device):
    premake = write_module(tmp_path).premake
    configs = [(("fp32", block_size), {}, {}) for block_size in (64, 128)]
    built = ninetoothed.build(premake, configs, meta_parameters=["block_size"], caller=device)
    made = ninetoothed.make(*premake("fp32", ninetoothed.block_size(64, 128)))
    x, total = torch.ones(1000, device=device), torch.zeros(1000, device=device)
    built(x, 2.0, total, "fp32")
    made(x, 3.0, total)
    assert total.tolist() == [5] * 1000
