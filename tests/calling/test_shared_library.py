"""A cache on a file system that is mounted noexec, which the tests can only pretend to mount."""

import ctypes
import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import ninetoothed
from ninetoothed import Tensor
from ninetoothed._errors import UserError


def mount_noexec(monkeypatch, folder):
    class Loader(ctypes.CDLL):
        def __init__(self, path, *arguments, **keywords):
            if Path(path).is_relative_to(folder):
                raise OSError(f"{path}: failed to map segment from shared object")
            super().__init__(path, *arguments, **keywords)

    def statvfs(path):
        return SimpleNamespace(f_flag=os.ST_NOEXEC if Path(path).is_relative_to(folder) else 0)

    monkeypatch.setattr(ctypes, "CDLL", Loader)
    monkeypatch.setattr(os, "statvfs", statvfs)


def multiply(x, factor):
    def application(x, out):
        out = x * factor

    def arrangement(x, out):
        return x.tile((16,)), out.tile((16,))

    out = np.full_like(x, np.nan)
    ninetoothed.make(arrangement, application, (Tensor(1), Tensor(1)))(x, out)
    return out


def test_kernels_run_from_a_copy_or_the_mount_is_named(monkeypatch, tmp_path):
    x = np.random.default_rng(0).standard_normal(50, np.float32)
    monkeypatch.setenv("NINETOOTHED_CACHE_DIR", str(tmp_path))
    mount_noexec(monkeypatch, tmp_path)
    for factor in (37, 41):
        np.testing.assert_array_equal(multiply(x, factor), x * factor)

    mount_noexec(monkeypatch, "/")
    with pytest.raises(UserError, match=r"mounted noexec.*Set TMPDIR"):
        multiply(x, 43)
