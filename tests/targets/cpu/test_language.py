"""Each construct of Triton's language, against NumPy or torch."""

import threading

import numpy as np
import pytest
import torch

from ninetoothed._errors import KernelError, Origin
from ninetoothed._targets import cpu
from support.cpu_kernels import cpu_kernel
from support.triton_sources import triton_source

TYPES = {"f": "fp", "i": "i", "u": "u"}
HELPERS = """
@triton.jit
def welford(mean, m2, weight, other_mean, other_m2, other_weight):
    delta, total = other_mean - mean, weight + other_weight
    share = other_weight / total
    return mean + delta * share, m2 + other_m2 + delta * delta * weight * share, total

@triton.jit
def recur(a, b, c, d):
    return a * c, b * c + d

@triton.jit
def larger(a, b):
    if a > b:
        return a
    return b

@triton.jit
def either(a, b):
    return a | b

@triton.jit
def both(a, b):
    return a & b

@triton.jit
def butterfly(a, b):
    return a + b, a - b

@triton.jit(noinline=True)
def halve_or_triple(n):
    if n % 2 == 0:
        return n // 2
    return 3 * n + 1
"""


def block(array, name):
    """The text of the addresses of a whole row-major array."""
    terms = [name]
    for axis, size in enumerate(array.shape):
        spread = ", ".join(":" if each == axis else "None" for each in range(array.ndim))
        terms.append(f"tl.arange(0, {size})[{spread}] * {array.strides[axis] // array.itemsize}")
    return " + ".join(terms)


def evaluate(expressions, expected, **inputs):
    """Run one kernel that stores each expression, and return arrays like the expected ones."""
    outputs = [np.full_like(each, 77, order="C") for each in map(np.asarray, expected)]
    arrays = inputs | {f"out{position}": output for position, output in enumerate(outputs)}
    signature = ", ".join(
        f"{n}_: *{TYPES[a.dtype.kind]}{8 * a.itemsize}" for n, a in arrays.items()
    )
    lines = [f"{name} = tl.load({block(array, name + '_')})" for name, array in inputs.items()]
    for position, (expression, output) in enumerate(zip(expressions, outputs, strict=True)):
        lines.append(f"tl.store({block(output, f'out{position}_')}, {expression})")
    cpu_kernel(signature, "\n".join(lines), HELPERS)(*arrays.values())
    return outputs


def check(cases, tolerance=0, **inputs):
    results = evaluate(cases, cases.values(), **inputs)
    for (expression, expected), result in zip(cases.items(), results, strict=True):
        if tolerance:
            np.testing.assert_allclose(result, expected, tolerance, tolerance, err_msg=expression)
        else:
            np.testing.assert_array_equal(result, expected, err_msg=expression)


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def integers(dtype, *shape, seed=0):
    limits = np.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max, shape, dtype, endpoint=True)


def test_rearrangements():
    x, y = normal(4, 1, 8), normal(4, 1, 8) + 1
    order = np.random.default_rng(0).integers(0, 4, (2, 1, 8), np.int32)
    cases = {
        "tl.permute(x, (2, 0, 1))": x.transpose(2, 0, 1),
        "tl.reshape(x * 2, (2, 16))": (x * 2).reshape(2, 16),
        "tl.reshape(tl.permute(x, (2, 1, 0)), (32,))": x.T.ravel(),
        "tl.join(x, y)": np.stack([x, y], -1),
        "tl.split(tl.reshape(x, (16, 2)))[1]": x.ravel()[1::2],
        "tl.split(tl.join(tl.max(x), tl.max(y)))[1]": y.max(),
        "tl.interleave(x, y)": np.stack([x, y], -1).reshape(4, 1, 16),
        "tl.sort(tl.cat(tl.ravel(x), tl.ravel(y), can_reorder=True))": np.sort([x, y], None),
        "tl.flip(x, 2)": x[..., ::-1],
        "tl.broadcast_to(x, (4, 2, 8))": np.broadcast_to(x, (4, 2, 8)),
        "tl.gather(x, order, 0)": np.take_along_axis(x, order, 0),
        "tl.reshape(tl.arange(32, 64), (4, 8))": np.arange(32, 64, dtype=np.int32).reshape(4, 8),
    }
    check(cases, x=x, y=y, order=order)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_reductions_and_scans(axis):
    x, k = normal(4, 8, 32), integers(np.uint32, 4, 8, 32)
    wide = x.astype(np.float64)
    state, states = 0, []
    for part in np.moveaxis(wide, axis, 0):
        state = state * part / 2 + part
        states.append(state)
    cases = {
        f"tl.sum(x, {axis})": wide.sum(axis),
        f"tl.min(x, {axis})": wide.min(axis),
        f"tl.reduce((x, x * 0, x * 0 + 1), {axis}, welford)[1]": wide.var(axis) * x.shape[axis],
        f"tl.reduce(x, {axis}, larger)": wide.max(axis),
        f"tl.cumsum(x, {axis}, reverse=True)": np.flip(np.flip(wide, axis).cumsum(axis), axis),
        f"tl.associative_scan((x / 2, x), {axis}, recur)[1]": np.stack(states, axis),
    }
    check(cases, 1e-5, x=x)
    cases = {
        f"tl.max(k, {axis})": k.max(axis),
        f"tl.xor_sum(k, {axis})": np.bitwise_xor.reduce(k, axis),
        f"tl.argmin(k % 4, {axis})": (k % 4).argmin(axis),
        f"tl.sum(k > 1000000000, {axis})": (k > 1000000000).sum(axis),
    }
    check(cases, k=k)


@pytest.mark.parametrize("axis", [0, 1])
def test_reductions_of_booleans(axis):
    x = normal(16, 32)
    cases = {
        f"tl.reduce(x > 1.8, {axis}, either)": (x > 1.8).any(axis),
        f"tl.reduce(x < 1.8, {axis}, both)": (x < 1.8).all(axis),
        f"tl.xor_sum(x > 0, {axis})": np.logical_xor.reduce(x > 0, axis),
    }
    check({text: expected.astype(np.int8) for text, expected in cases.items()}, x=x)


def test_a_maximum_ignores_nan_unless_there_is_nothing_else():
    x = normal(4, 64)
    x[0, 5], x[1], x[2], x[2, 9] = np.nan, np.nan, np.nan, -np.inf
    cases = {
        "tl.max(x, 1)": np.fmax.reduce(x, 1),
        "tl.min(x, 0)": np.fmin.reduce(x, 0),
        "tl.maximum(x, 0.0)": np.fmax(x, 0),
        "tl.minimum(0.0, x, propagate_nan=tl.PropagateNan.ALL)": np.minimum(x, 0),
        "tl.clamp(x, -1, 1, propagate_nan=tl.PropagateNan.ALL)": np.clip(x, -1, 1),
    }
    check(cases, x=x)


def test_a_sum_of_halves_does_not_stall():
    check({"tl.sum(x)": np.float16(4096)}, x=np.ones(4096, np.float16))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int8, np.uint32])
def test_sorting(dtype):
    is_float = np.issubdtype(dtype, np.floating)
    x = normal(2, 256, dtype=dtype) if is_float else integers(dtype, 2, 256)
    if is_float:
        x[0, :4] = np.nan, np.inf, -np.inf, -np.nan
    cases = {
        "tl.sort(x)": np.sort(x),
        "tl.sort(tl.reshape(x, (128, 4)), descending=True)": np.sort(x.reshape(128, 4))[:, ::-1],
        "tl.topk(x, 8)": np.sort(x)[:, :-9:-1],
    }
    check(cases, x=x)


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.uint32, np.int64])
def test_integers_wrap_and_never_trap(dtype):
    a, b = integers(dtype, 64), integers(dtype, 64, seed=1) >> np.arange(64, dtype=dtype) % 8
    a[:3], b[:3] = np.iinfo(dtype).min, np.array([0, -1, 1]).astype(dtype)
    count, bits = (np.arange(64) % (8 * a.itemsize + 2)).astype(dtype), 8 * a.itemsize
    pairs = list(zip(a.tolist(), b.tolist(), strict=True))
    quotients = [abs(p) // abs(q) * (1 if (p < 0) == (q < 0) else -1) if q else 0 for p, q in pairs]
    quotient = np.array([q % (1 << bits) for q in quotients], np.uint64).astype(dtype)
    cases = {
        "a * b + a - b": a * b + a - b,
        "a // b": quotient,
        "a % b": np.where(b == 0, 0, a - quotient * b),
        "a << count": a << count,
        "a >> count": a >> count,
        "tl.abs(a) ^ ~b": np.abs(a) ^ ~b,
        "tl.where((a < b) != (a >= 0), tl.minimum(a, b), a | b)": np.where(
            (a < b) != (a >= 0), np.minimum(a, b), a | b
        ),
        "a.to(tl.float32)": a.astype(np.float32),
        "a.to(tl.int16)": a.astype(np.int16),
    }
    check(cases, a=a, b=b, count=count)


def test_an_index_that_wraps_in_the_middle_of_a_block():
    start = np.array(2**31 - 20, np.int32)
    wrapped = start + np.arange(64, dtype=np.int32)
    cases = {
        "(start + tl.arange(0, 64)).to(tl.int64)": wrapped.astype(np.int64),
        "start + tl.arange(0, 64) > 0": (wrapped > 0).astype(np.int8),
        "(tl.arange(0, 64) - 9).to(tl.uint32).to(tl.int64)": np.arange(-9, 55) % 2**32,
        "(tl.arange(0, 64) - 40) // 16": np.trunc(np.arange(-40, 24) / 16).astype(np.int32),
        "(200 - tl.arange(0, 64) * 3) % 50": (200 - np.arange(64) * 3) % 50,
    }
    check(cases, start=start)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_to_integers(dtype):
    x = np.array([np.nan, np.inf, -np.inf, 3e9, -3e9, -0.0, -0.5, 2.5, -2.5, 200.9, 1e30, 0.5] * 2)
    x = np.resize(x, 32).astype(dtype)
    whole = np.trunc(np.nan_to_num(x.astype(np.float64)))
    cases = {
        "x.to(tl.int32)": whole.clip(-(2**31), 2**31 - 1).astype(np.int32),
        "x.to(tl.uint32)": whole.clip(0, 2**32 - 1).astype(np.uint32),
        "x.to(tl.int8)": whole.clip(-128, 127).astype(np.int8),
        "tl.floor(x)": np.floor(x),
        "1 / tl.ceil(x)": np.divide(
            1, np.ceil(x), where=np.ceil(x) != 0, out=np.copysign(np.inf, x)
        ),
    }
    check(cases, x=x)


@pytest.mark.parametrize(("m", "n", "k"), [(1, 1, 32), (2, 8, 32), (64, 128, 32), (128, 2, 64)])
def test_products(m, n, k):
    a, b = integers(np.int8, 2, m, k), integers(np.int8, 2, k, n, seed=1)
    exact = a.astype(np.int32) @ b
    cases = {
        "tl.dot(a, b)": exact,
        "tl.dot(a.to(tl.bfloat16), b.to(tl.bfloat16))": exact,
        "tl.dot(a.to(tl.float64), b.to(tl.float64)) + 1": exact + 1,
    }
    check(cases, a=a, b=b)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("corner", [1, np.inf])
def test_a_product_with_rows_of_zeros(corner):
    a, b = normal(4, 32, 16).round(), normal(4, 16, 32).round()
    for matrix, rows in zip(a, (0, 1, 13, 23), strict=True):
        matrix[rows:] = 0
    b[:, -1, -1] = corner
    check({"tl.dot(a, b)": a @ b, "tl.dot(a, b) + 2": a @ b + 2}, a=a, b=b)


def test_a_product_of_scaled_operands():
    a, b = integers(np.uint8, 16, 32), integers(np.uint8, 64, 32, seed=1) & 0xBF
    a_scale, b_scale = (integers(np.uint8, rows, 2, seed=2) % 8 + 124 for rows in (16, 32))
    magnitudes = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    left = np.concatenate([magnitudes, -magnitudes])[np.stack([a & 15, a >> 4], -1).reshape(16, 64)]
    right = torch.from_numpy(b).view(torch.float8_e4m3fn).double().numpy()
    left, right = (
        left * 2 ** (a_scale.repeat(32, 1) - 127.0),
        right * 2 ** (b_scale.repeat(32, 1).T - 127.0),
    )
    cases = {'tl.dot_scaled(a, a_scale, "e2m1", b, b_scale, "e4m3")': left @ right}
    check(cases, 1e-4, a=a, b=b, a_scale=a_scale, b_scale=b_scale)


def test_histogram_and_map():
    k, x = np.random.default_rng(0).integers(0, 16, 64, np.int32), normal(64)
    cases = {
        "tl.histogram(k, 16)": np.bincount(k, minlength=16),
        "tl.histogram(k, 16, x > 0)": np.bincount(k[x > 0], minlength=16),
        "tl.map_elementwise(larger, x, -x)": np.abs(x),
        "tl.map_elementwise(butterfly, k, pack=2)[0]": (
            k.reshape(32, 2) @ [[1, 1], [1, -1]]
        ).ravel(),
    }
    check(cases, k=k, x=x)


def philox(seed, counters):
    c = [counters.astype(np.uint64), *[np.zeros(counters.size, np.uint64)] * 3]
    keys, low = [seed & 0xFFFFFFFF, seed >> 32], 0xFFFFFFFF
    for _ in range(10):
        first, second = c[0] * 0xD2511F53, c[2] * 0xCD9E8D57
        c = [second >> 32 ^ c[1] ^ keys[0], second & low, first >> 32 ^ c[3] ^ keys[1], first & low]
        keys = [keys[0] + 0x9E3779B9 & low, keys[1] + 0xBB67AE85 & low]
    return c[0].astype(np.uint32)


def test_random_numbers_are_the_philox_stream():
    assert philox(0, np.zeros(1))[0] == 0x6627E8D5  # The algorithm's published first word.
    seed = np.array(0x123456789ABC, np.int64)
    check({"tl.randint(seed, tl.arange(0, 64))": philox(int(seed), np.arange(64))}, seed=seed)
    (sample,) = evaluate(["tl.randn(seed, tl.arange(0, 4096))"], [normal(4096)], seed=seed)
    assert abs(sample.mean()) < 0.06
    assert abs(sample.std() - 1) < 0.06


def test_loops_branches_and_calls():
    kernel = cpu_kernel(
        "out: *i32, skip: i1",
        """
        n = tl.program_id(0) + 3 * tl.program_id(1) + 6 * tl.program_id(2) + 1
        out += (n - 1) * 4 + tl.arange(0, 4)
        if skip and n == tl.num_programs(1):
            return
        a, b = tl.arange(0, 4), tl.full((4,), 1, tl.int32)
        while n != 1:
            n = halve_or_triple(n)
            a, b = b, a + b
        for i in range(7, 0, -3):
            a, b = b + i, a
        tl.store(out, a)
        """,
        HELPERS,
    )
    out = np.full((12, 4), -1, np.int32)
    kernel(out, True, grid=(3, 2, 2), programs=range(5))
    kernel(out, True, grid=(3, 2, 2), programs=range(5, 12))
    for start, row in enumerate(out, 1):
        n, a, b = start, np.arange(4), np.ones(4, int)
        while n != 1:
            n, a, b = 3 * n + 1 if n % 2 else n // 2, b, a + b
        for i in range(7, 0, -3):
            a, b = b + i, a
        np.testing.assert_array_equal(row, -1 if start == 2 else a)


def test_tensor_descriptors():
    kernel = cpu_kernel(
        "x: *fp32, out: *fp32, m: i32, n: i32",
        """
        source = tl.make_tensor_descriptor(x, [m, n], [n, 1], [16, 16])
        target = tl.make_tensor_descriptor(out, [16, 16], [16, 1], [16, 16])
        target.store([0, 0], source.load([16, 8]))
        """,
    )
    x, out = normal(20, 12), normal(16, 16)
    kernel(x, out, 20, 12)
    np.testing.assert_array_equal(out, np.pad(x[16:, 8:], [(0, 12), (0, 12)]))


def test_atomics_from_two_threads():
    kernel = cpu_kernel(
        "floats: *fp32, counts: *i32, halves: *fp16, tickets: *i32, lock: *i32, guarded: *i32",
        """
        program, i = tl.program_id(0), tl.arange(0, 8)
        tl.atomic_add(floats + i % 2, 1.0, i < 6)
        tl.atomic_min(floats + 2, -program.to(tl.float32))
        tl.atomic_max(counts + 1, program)
        tl.atomic_xor(counts + 2, program * program)
        tl.atomic_add(halves, 1.0, program < 2000)
        tl.store(tickets + program, tl.atomic_add(counts, 1))
        while tl.atomic_cas(lock, 0, 1) == 1:
            pass
        tl.store(guarded, tl.load(guarded) + 1)
        tl.atomic_xchg(lock, 0)
        """,
    )
    n = 50_000
    floats, halves = np.zeros(3, np.float32), np.zeros(1, np.float16)
    counts, tickets, lock, guarded = (np.zeros(size, np.int32) for size in (3, n, 1, 1))
    arrays = (floats, counts, halves, tickets, lock, guarded)
    threads = [
        threading.Thread(target=kernel, args=arrays, kwargs={"grid": (n,), "programs": part})
        for part in (range(n // 2), range(n // 2, n))
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert floats.tolist() == [3 * n, 3 * n, 1 - n]
    assert counts.tolist() == [n, n - 1, np.bitwise_xor.reduce(np.arange(n, dtype=np.int32) ** 2)]
    assert (halves[0], guarded[0]) == (2000, n)
    np.testing.assert_array_equal(np.sort(tickets), np.arange(n))


@pytest.mark.parametrize(
    "look", ["tl.atomic_cas(arrived, -1, -1)", "tl.load(arrived, volatile=True)"]
)
def test_programs_wait_for_later_ones(look):
    """Twice, no program goes on until all have arrived. Each keeps a block over the wait."""
    kernel = cpu_kernel(
        "values: *fp32, arrived: *i32",
        f"""
        program, count, i = tl.program_id(0), tl.num_programs(0), tl.arange(0, 64)
        theirs = tl.load(values + (program + 1) % count * 64 + i)
        for phase in range(1, 3):
            tl.atomic_add(arrived, 1)
            while {look} < phase * count:
                pass
        tl.store(values + program * 64 + i, theirs)
        """,
    )
    values = normal(5, 64)
    expected = np.roll(values, -1, axis=0)
    kernel(values, np.zeros(1, np.int32), grid=(5,))
    np.testing.assert_array_equal(values, expected)


def test_atomic_loads_stores_and_polls():
    if not hasattr(pytest.importorskip("triton.language"), "atomic_poll"):
        pytest.skip("needs Triton 3.9")
    body = """
    i = tl.arange(0, 4)
    tl.atomic_store(x + 4 + i, tl.atomic_load(x + i) * 2, i < 3)
    tl.store(x + i, tl.atomic_poll(x + i, 2, timeout_ns=1000) & tl.atomic_poll(x + 4, 2))
    """
    x = np.arange(1, 9, dtype=np.int32)
    cpu_kernel("x: *i32", body)(x)
    assert x.tolist() == [0, 1, 0, 0, 2, 4, 6, 8]


def test_printing(capfd):
    kernel = cpu_kernel("x: *fp32", 'tl.device_print("50% of", tl.load(x + tl.arange(0, 2)))')
    kernel(torch.tensor([1.5, -2]))
    assert capfd.readouterr().out.splitlines() == [
        "pid (0, 0, 0) idx (0) 50% of: 1.500000",
        "pid (0, 0, 0) idx (1) 50% of: -2.000000",
    ]


@pytest.mark.parametrize(
    ("expression", "construct"),
    [
        ('tl.inline_asm_elementwise("", "=r,r", [i], tl.int32, True, 1)', "inline assembly"),
        ("tl.extra.cuda.smid()", "inline assembly"),
    ],
)
def test_what_cannot_be_compiled_is_named_at_the_line_of_the_user(expression, construct):
    body = f"i = tl.arange(0, 4)\ny = {expression}  # line 8\ntl.store(x + i, y)  # line 9"
    with pytest.raises(KernelError, match=f"cannot compile {construct}") as raised:
        cpu.translate(triton_source("x: *i32", body))
    assert raised.value.origin == Origin("user.py", 8)
