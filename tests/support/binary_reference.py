"""What the binary operators should give, from NumPy and torch. A bfloat16 is held as a uint16."""

import functools

import numpy as np
import torch

# In the order of their numbers in C.
FUNCTIONS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "floor_div": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "max": np.maximum,
    "min": np.minimum,
    "atan2": np.arctan2,
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "and_": np.bitwise_and,
    "or_": np.bitwise_or,
    "xor": np.bitwise_xor,
    "shl": np.left_shift,
    "shr": np.right_shift,
}
OPERATORS = list(FUNCTIONS)
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
HALVES = ["float16", "bfloat16"]
FLOATS = [*HALVES, "float32", "float64"]
DTYPES = [*INTEGERS, *FLOATS, "bool"]

quietly = np.errstate(all="ignore")


def storage(dtype):
    return np.dtype("uint16" if dtype == "bfloat16" else dtype)


def decode(stored, dtype):
    """The values in a form that NumPy can compute with."""
    if dtype != "bfloat16":
        return stored
    return torch.from_numpy(stored.view("int16").copy()).view(torch.bfloat16).float().numpy()


@functools.cache
def midpoints(dtype):
    """The values halfway between each non-negative 16-bit float and the next, infinity included."""
    count = {"float16": 0x7C00, "bfloat16": 0x7F80}[dtype]
    values = decode(np.arange(count, dtype="uint16").view(storage(dtype)), dtype).astype("float64")
    return values + np.diff(values, append=2 * values[-1] - values[-2]) / 2


@quietly
def encode(values, dtype):
    """Convert values to a dtype, rounding once."""
    values = np.asarray(values)
    if dtype != "bfloat16":
        return values.astype(dtype)
    # torch rounds wider types twice, so the nearest value is looked up instead.
    exact = np.longdouble if values.dtype.kind in "iu" else np.float64
    bounds, sizes = midpoints(dtype).astype(exact), np.abs(values.astype(exact))
    below, above = (np.searchsorted(bounds, sizes, side) for side in ("left", "right"))
    bits = np.where(np.isnan(sizes), 0x7FC0, np.where(below % 2 == 0, below, above))
    return np.asarray(bits | np.signbit(values.astype(exact)) * 0x8000).astype("uint16")


@functools.cache
def promote(a, b):
    try:
        return str(torch.promote_types(getattr(torch, a), getattr(torch, b))).removeprefix("torch.")
    except RuntimeError:
        return np.promote_types(a, b).name


@functools.cache
def result_type(op, a, b):
    """The dtype of a new result, or None if NumPy does not define the operator."""
    common = promote(a, b)
    stand_in = np.ones(1, "float32" if common in HALVES else common)
    try:
        result = FUNCTIONS[op](stand_in, stand_in).dtype
    except TypeError:
        return None
    if result.kind != "f":
        return result.name
    return common if common in FLOATS else "float32"


def is_allowed(op, c, a, b):
    result = result_type(op, a, b)
    return result is not None and torch.can_cast(getattr(torch, result), getattr(torch, c))


@quietly
def expected(op, c_dtype, a, a_dtype, b, b_dtype):
    """The stored form of `a op b`."""
    work = promote(a_dtype, b_dtype)
    if result_type(op, a_dtype, b_dtype) == "bool" and {a_dtype, b_dtype} == {"int64", "uint64"}:
        # NumPy compares these two exactly, though they promote to float64.
        return encode(FUNCTIONS[op](decode(a, a_dtype), decode(b, b_dtype)), c_dtype)
    if op in ("div", "atan2") and work not in FLOATS:
        work = c_dtype
    work = "float32" if work in HALVES else work
    a, b = np.broadcast_arrays(decode(a, a_dtype).astype(work), decode(b, b_dtype).astype(work))
    if op == "pow" and work.startswith("int"):
        # NumPy refuses negative exponents.
        result = torch.pow(torch.from_numpy(a.copy()), torch.from_numpy(b.copy())).numpy()
    elif op in ("pow", "atan2") and work == "float32":
        result = FUNCTIONS[op](a.astype("float64"), b.astype("float64")).astype(work)
    elif op in ("pow", "atan2") and work == "float64":
        result = FUNCTIONS[op](a.astype(np.longdouble), b.astype(np.longdouble)).astype(work)
    elif op in ("max", "min") and work in FLOATS:
        # NumPy's choice between 0 and -0 varies with the processor. Ours is `b`.
        result = np.where(a == b, b, FUNCTIONS[op](a, b))
    else:
        result = FUNCTIONS[op](a, b)
    return encode(result, c_dtype)


@quietly
def assert_same(actual, wanted, dtype, context="", ulps=0):
    """Compare bits, except that one NaN is as good as another."""
    assert actual.shape == wanted.shape, context
    bits = f"uint{8 * actual.itemsize}"
    x, y = actual.view(bits), wanted.view(bits)
    wrong = x != y
    if dtype in FLOATS and wrong.any():
        x_nan, y_nan = (np.isnan(decode(stored, dtype)) for stored in (actual, wanted))
        distance = np.maximum(x, y) - np.minimum(x, y)
        wrong = np.where(x_nan | y_nan, x_nan != y_nan, distance > ulps)
    if wrong.any():
        first = tuple(np.argwhere(wrong)[0].tolist())
        raise AssertionError(
            f"{context}: {wrong.sum()} of {wrong.size} differ; at {first}, "
            f"got {decode(actual, dtype)[first]!r}, expected {decode(wanted, dtype)[first]!r}"
        )


@quietly
def assert_result(op, actual, c_dtype, a, a_dtype, b, b_dtype, context="", ulps=1):
    """`ulps` is for a float64 power or angle. A narrower one is always held to 1."""
    wanted = np.broadcast_to(expected(op, c_dtype, a, a_dtype, b, b_dtype), actual.shape)
    context = f"{c_dtype} = {op}({a_dtype}, {b_dtype}) {context}"
    common = promote(a_dtype, b_dtype)
    if op == "atan2" or (op == "pow" and common in FLOATS):
        if c_dtype == "float64" and common in (*HALVES, "float32"):
            # The last places that may differ are those of the type that the work was done in.
            assert_same(actual.astype("float32").astype("float64"), actual, c_dtype, context)
            actual, wanted, c_dtype = actual.astype("float32"), wanted.astype("float32"), "float32"
        assert_same(actual, wanted, c_dtype, context, ulps if c_dtype == "float64" else 1)
    else:
        assert_same(actual, wanted, c_dtype, context)


@functools.cache
def special_values(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        edges = [limits.min, limits.min + 1, limits.max // 2 + 1, limits.max - 1, limits.max]
        small = [-7, -3, -2, -1, 0, 1, 2, 3, 7, limits.bits - 1, limits.bits, limits.bits + 1]
        return np.array([n for n in edges + small if n >= limits.min], dtype)
    limits = torch.finfo(getattr(torch, dtype))
    sizes = [0, limits.tiny * limits.eps, limits.tiny / 2, limits.tiny, 0.1, 0.5, 1, 1 + limits.eps]
    sizes += [2, 3, 7.5, 1 / limits.eps, 1 / limits.eps + 1, limits.max, np.inf, np.nan]
    return encode(np.array(sizes + [-float(size) for size in sizes]), dtype)


def random_values(generator, dtype, count):
    """A blend of random bits, everyday numbers and special values."""
    if dtype == "bool":
        return generator.random(count) < 0.5
    kind = storage(dtype)
    noise = np.frombuffer(generator.bytes(count * kind.itemsize), kind)
    if dtype in FLOATS:
        pool = np.concatenate([generator.normal(0, 4, 400), np.arange(-20, 20)])
    else:
        pool = generator.integers(-70 if dtype.startswith("int") else 0, 70, 440)
    pool = np.concatenate([encode(pool, dtype), np.resize(special_values(dtype), 128)])
    return np.where(generator.random(count) < 0.35, noise, generator.choice(pool, count))


def comparisons_across_signs():
    """Calls on int64 and uint64 values that float64 confuses, or that have the same bits."""
    bits = np.array([x + d for x in (1, 2**53, 2**63, 2**64 - 2) for d in (-1, 0, 1)], "uint64")
    a, b = (x.ravel() for x in np.meshgrid(bits, bits))
    for op in ("eq", "ne", "lt", "le", "gt", "ge"):
        for c_dtype in ("bool", "float32"):
            yield op, c_dtype, a.view("int64"), "int64", b, "uint64"
            yield op, c_dtype, a, "uint64", b.view("int64"), "int64"
