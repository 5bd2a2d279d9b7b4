import ast
import math

import pytest

import ninetoothed
from ninetoothed import Symbol, naming


def settings(symbol):
    return tuple(getattr(symbol, x, None) for x in ("lower_bound", "upper_bound", "power_of_two"))


def test_kinds():
    plain, constant, meta = Symbol("n"), Symbol("n", constexpr=True), Symbol("n", meta=True)
    assert (str(plain), settings(plain)) == ("n", (None, None, None))
    assert str(constant) == "ninetoothed_constexpr_prefix_n"
    assert str(meta) == "ninetoothed_meta_prefix_n"
    assert (settings(constant), settings(meta)) == ((1, 2**20, False), (32, 1024, True))
    assert len({plain, constant, meta, Symbol("n", meta=True, upper_bound=64)}) == 3
    assert settings(Symbol(Symbol("n", meta=True, upper_bound=64))) == (32, 64, True)


def test_each_block_size_is_new():
    assert ninetoothed.block_size() != ninetoothed.block_size()
    assert settings(ninetoothed.block_size(16, 128)) == (16, 128, True)


@pytest.mark.parametrize(
    ("expression", "options"),
    [
        ("a + b", {"constexpr": True}),
        (3, {"meta": True}),
        ("n", {"meta": True, "constexpr": False}),
    ],
)
def test_bad_kinds(expression, options):
    with pytest.raises(ValueError, match="constexpr"):
        Symbol(expression, **options)


def test_text():
    n, m = Symbol("n"), Symbol(ast.Name("m", ast.Load()))
    assert [str(x) for x in (n + 0, 0 + n, n - 0, 1 * n, n // 1, math.prod([n]), sum([n]))] == [
        "n"
    ] * 7
    assert [repr(x) for x in (2 * n, (n + 1) * m, -n, 0 - n, 3 - n, 8 // n, n % 2, 1 & n)] == [
        *("n * 2", "(n + 1) * m", "-n", "-n", "3 - n", "8 // n", "n % 2", "n & 1")
    ]
    assert [str(x) for x in (n < m, n <= 1, n > 1, n >= 1, n[m], n[:, None])] == [
        *("n < m", "n <= 1", "n > 1", "n >= 1", "n[m]", "n[:, None]")
    ]


def test_equality_and_truth():
    n = Symbol("n")
    assert (n == Symbol("n")) is (Symbol(3) == 3) is (Symbol(3) == Symbol(3)) is True
    assert (n + 1 == n + 1) is (n == 3) is (n == "n") is False
    assert Symbol(0)
    assert {n: 1}[Symbol("n")] == 1


def test_names_and_replacement():
    a, b, c = map(Symbol, "abc")
    expression = Symbol("a + b * a")
    assert expression.names() == (a * b).names() == {a, b}
    assert str(expression.find_and_replace(a, c + 1)) == "c + 1 + b * (c + 1)"
    assert expression.find_and_replace((a, b), c).names() == {c}
    assert str(expression) == "a + b * a"
    assert isinstance(expression.node, ast.BinOp)
    assert [Symbol.is_name(x) for x in (a, expression, Symbol(1), "a")] == [True] + [False] * 3


def test_markers_stack():
    name = naming.make_next_power_of_2(naming.make_meta(naming.auto_generate("n")))
    assert name == "ninetoothed_next_power_of_2_prefix_ninetoothed_meta_prefix_ninetoothed_n"
    tests = (naming.is_constexpr, naming.is_meta, naming.is_next_power_of_2)
    assert [test(name) for test in tests] == [True, True, True]
    assert [test(naming.make_constexpr("n")) for test in tests] == [True, False, False]
    assert naming.remove_prefixes(name) == "ninetoothed_n"
