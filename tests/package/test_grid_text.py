"""Text that can mean two things is read as the kernel means it."""

import re
from types import ModuleType

import pytest

from ninetoothed._errors import UserError
from ninetoothed._package.grid import make_grid
from ninetoothed._package.grid_text import KEYWORDS, find_readings, parse_grid
from ninetoothed._package.string_uses import StringUses
from ninetoothed._package.sweep import choose_readings
from support.projects import ROOT

KERNEL = """
import enum
from ninetoothed import Symbol, Tensor

def arrangement(x, out):
    return x.tile((64,)), out.tile((64,))

def application(x, out):
    out = x

def premake(p=None, q=None, ndim=1, dtype="fp32"):
    {}
    return arrangement, application, [Tensor(ndim, dtype=dtype) for _ in range(2)]
"""


def values(text):
    """As text, since 1 equals True."""
    return repr(parse_grid(f"p={text}")["p"])


@pytest.fixture
def read(tmp_path):
    def read(text, statement):
        source, file = KERNEL.format(statement), tmp_path / "kernel.py"
        file.write_text(source)
        module = ModuleType("kernel")
        exec(compile(source, file, "exec"), vars(module))
        grid = make_grid(choose_readings(module.premake, find_readings(text, StringUses([source]))))
        return [[(value.value, value.key) for value in parameter.values] for parameter in grid]

    return read


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((word, [True]) for word in ("ON", "on", "Yes", "Y", "TRUE")),
        *(
            (word, [False])
            for word in ("OFF", "Off", "NO", "n", "IGNORE", "NOTFOUND", "Z-NOTFOUND")
        ),
        ("ON,OFF", [True, False]),
        ("ON false", [True, False]),
        ("ON,OFF,AUTO", ["ON", "OFF", "AUTO"]),
        ("N,T", ["N", "T"]),
        ("'ON'", ["ON"]),
        ("half,float,double", ["fp16", "fp32", "fp64"]),
        ("F16 f32 bf16 torch.half torch.long", ["fp16", "fp32", "bf16", "fp16", "i64"]),
        ("uint8_t,INFINI_DTYPE_F32,NINETOOTHED_FLOAT16", ["u8", "fp32", "fp16"]),
        ("half,full", ["half", "full"]),
        ("np.float", ["np.float"]),
        ("(0,1)", [(0, 1)]),
        ("( 0, 1 )", [(0, 1)]),
        ("(100,)", [(100,)]),
        ("(100)", [100]),
        ("()", [()]),
        ("(0,1),(1,2) (3,)", [(0, 1), (1, 2), (3,)]),
        ("[(0, 1), (-1, 2)]", [(0, 1), (-1, 2)]),
        ("[0,1],[1,2]", [(0, 1), (1, 2)]),
        ("((1,2),(none,half)),3", [((1, 2), (None, "fp16")), 3]),
        ("(1..3)", [1, 2, 3]),
        ("add subtract", ["add", "subtract"]),
        ("false,static", [False, "static"]),
    ],
)
def test_what_words_and_brackets_mean(text, expected):
    assert values(text) == repr(expected)


@pytest.mark.parametrize(
    ("text", "statement", "expected"),
    [
        ("p=ON,OFF", "sign = -1 if p else 1; size = Symbol('ON')", [(True, 1), (False, 0)]),
        ("p=ON,OFF", "sign = p == 'ON'", [("ON", 0), ("OFF", 1)]),
        ("p=ON", "sign = 'AUTO' != p", [("ON", 0)]),
        ("p=ON", "sign = (lambda mode: mode == 'OFF')(p)", [("ON", 0)]),
        ("p=yes,no", "sign = {'yes': 1}.get(p, 0)", [("yes", 0), ("no", 1)]),
        ("p=y,n", "match p:\n        case 'x' | 'y': pass", [("y", 0), ("n", 1)]),
        ("p=ON,OFF", "enum.Enum('Mode', 'ON OFF')[p]", [("ON", 0), ("OFF", 1)]),
        ("p=single,double", "count = 2 if p in ('double',) else 1", [("single", 0), ("double", 1)]),
        ("p=half", "count = 1 if p == 'full' else 2", [("half", 0)]),
        ("p=long,short", "count = len(p)", [("long", 0), ("short", 1)]),
        ("p=long,short", "str(p).startswith('l')", [("long", 0), ("short", 1)]),
        ("p=on,off", "sign = dict(on=1).get(p, -1)", [("on", 0), ("off", 1)]),
        ("p=ON,OFF", "is_set = p in 'ON AUTO'.split()", [("ON", 0), ("OFF", 1)]),
        ("p=double", "is_usual = p == {}.get('P', 'double')", [("double", 0)]),
        ("p=half,float", "is_small = p == 'fp16'", [("fp16", 8), ("fp32", 10)]),
        ("dtype=half", "dtype = {'half': 'fp16'}[dtype]", [("half", 0)]),
        ("dtype=float", "kinds = ['float']; dtype.startswith('fp')", [("fp32", 10)]),
        ("p=(0,1)", "first, second = p", [((0, 1), 0)]),
        ("p=(3,4)", "size = p + 1", [(3, 3), (4, 4)]),
        ("p=(true,false)", "sign = -1 if p else 1", [(True, 1), (False, 0)]),
        ("p=(add,sub)", "sign = 1 if p == 'add' else -1", [("add", 0), ("sub", 1)]),
        ("p=(none,2)", "first, second = p", [((None, 2), 0)]),
        ("p=[(add,sub)]", "pass", [(("add", "sub"), 0)]),
        ("ndim=(1,)", "pass", [(1, 1)]),
        ("dtype=(float16,float)", "pass", [("fp16", 8), ("fp32", 10)]),
        ("p=dynamic static", "is_fixed = p == 'static'", [("dynamic", 0), ("static", 1)]),
    ],
)
def test_the_kernel_decides_and_a_string_keeps_its_key(read, text, statement, expected):
    assert repr(read(text, statement)) == repr([expected])


def test_one_grid_has_the_same_word_as_a_string_and_as_a_boolean(read):
    grid = read("p=ON,OFF q=ON,OFF", "sign = -1 if p == 'ON' or q else 1")
    assert repr(grid) == repr([[("ON", 0), ("OFF", 1)], [(True, 1), (False, 0)]])


def test_off_is_false_even_where_it_stays_a_string(read):
    ((on, off),) = read("p=ON,OFF", "assert p in ('ON', 'OFF')")
    assert (on[0], off[0]) == ("ON", "OFF")
    assert on[0] and not off[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("negate=false static broadcast", "stray word 'static' after the values of negate"),
        ("negate=OFF Broadcast", "the keyword BROADCAST"),
        ("mode=add unchecked-shapes", "the keyword UNCHECKED_SHAPES"),
        ("dtype=half backends cpu", "the keyword BACKENDS"),
        ("dim=(0,1) statc", "are: BROADCAST STATIC"),
        ("static ndim=1", "the keyword STATIC"),
        ("dim=(0,1", "brackets of dim=(0,1 do not pair up"),
        ("dim=(0,1]", "do not pair up"),
        ("dim=0,1)", "do not pair up"),
        ("dim=" + "(" * 2000, "nested more than 8 deep"),
        ("dim=(1..1000000000,)", "limit of 65,536"),
    ],
)
def test_a_stray_word_or_bracket_is_refused(text, message):
    with pytest.raises(UserError, match=re.escape(message)):
        parse_grid(text)


def test_the_keywords_are_those_of_cmake():
    listed = (ROOT / "tests/promises/public_names.txt").read_text()
    assert set(KEYWORDS) == set(re.findall(r"ninetoothed_add_operator\((\w+)", listed))
