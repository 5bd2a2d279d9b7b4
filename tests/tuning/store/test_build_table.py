"""Reading and writing `<op>.csv`."""

import pytest

from ninetoothed._errors import UserError
from ninetoothed._tuning.store.build_table import BuildTable

FIRST, SECOND = "cpu-0123456789ab", "cpu-123456789e12"
KEYS = {
    FIRST: {"dtype": "fp32", "flag": True, "epsilon": 1e-5, "tile": (1, 2)},
    SECOND: {"dtype": "fp16", "flag": None, "epsilon": 1.2345e-7, "tile": (1, 2)},
}
GROUPS = {
    fingerprint: [keys | {"width": width} for width in (64, 1024)]
    for fingerprint, keys in KEYS.items()
}
WINNERS = {FIRST: 1, SECOND: 0}
CLEAN = (
    "dtype,flag,epsilon,tile,width,fingerprint_v2\n"
    f'float32,true,1e-05,"(1, 2)",1024,{FIRST}\n'
    f'float16,none,1.2345e-07,"(1, 2)",64,{SECOND}\n'
)
# A spreadsheet takes some of these fingerprints for numbers.
RELEASED = (
    CLEAN.replace("_v2", "_v1").replace(FIRST, "9c1f04e2ba40a2b6").replace(SECOND, "1.23457E+15")
)
SAVED = {
    "as written": lambda text: text,
    "excel": lambda text: text.replace("true", "TRUE").replace("1e-05", "1.00E-05"),
    "rounded": lambda text: text.replace("1.2345e-07", "1.23E-07"),
    "decimals": lambda text: text.replace("1e-05", "0.00001").replace(",64,", ",64.0,"),
    "thousands": lambda text: text.replace("1024", '"1,024"'),
    "semicolons": lambda text: text.replace(",", ";").replace("; ", ", ").replace("1.23", "1,23"),
    "tabs": lambda text: text.replace(",", "\t").replace("\t ", ", "),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "title and blanks": lambda text: "Winners,,\n\n" + text.replace("\n", ",,\n,,,\n"),
    "typed": lambda text: text.replace(",", ", ").replace("float32", "FP32"),
    "capitals": str.upper,
    "full width": lambda text: text.replace("64,", "\uff16\uff14,"),
    "notes": lambda text: "".join(f"note,{line}" for line in text.splitlines(keepends=True)),
    "repeated": lambda text: text * 2,
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "op.csv"


def test_the_format(path):
    table = BuildTable(path, GROUPS)
    table.winners |= WINNERS
    table.save()
    assert path.read_text() == CLEAN


@pytest.mark.parametrize("form", SAVED)
def test_any_spelling_keeps_its_winners_and_the_file(path, form):
    path.write_bytes(content := SAVED[form](CLEAN).encode())
    table = BuildTable(path, GROUPS)
    table.save()
    assert (table.winners, path.read_bytes()) == (WINNERS, content)


@pytest.mark.parametrize("form", SAVED)
def test_version_1_keeps_its_winners_and_becomes_version_2(path, form):
    path.write_bytes(SAVED[form](RELEASED).encode())
    BuildTable(path, GROUPS).save()
    assert path.read_text() == CLEAN


def test_a_row_for_configs_that_have_changed_is_passed_over(path):
    path.write_text(CLEAN.replace(SECOND, "cuda-123456789e12"))
    assert BuildTable(path, GROUPS).winners == {FIRST: 1}
    # Version 1 cannot tell that from a slip in typing.
    path.write_text(RELEASED.replace(",64,", ",32,"))
    with pytest.warns(UserWarning, match="none of the configs") as found:
        assert BuildTable(path, GROUPS).winners == {FIRST: 1}
    assert [(each.filename, each.lineno) for each in found] == [(str(path), 3)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no header"),
        (CLEAN.partition("\n")[2], "has no header"),
        (CLEAN.replace("_v2", "_v3"), "has version 3 .* Upgrade"),
        (CLEAN.encode("utf-16"), "is not in UTF-8"),
        (CLEAN.replace("tile", "flag"), "the column flag twice"),
        (CLEAN.replace("width", "size"), "line 2 cannot be read: it has no column width"),
        (CLEAN.replace("1024", "512"), "line 2 .* width='512'.* have width=1024, 64"),
        (CLEAN[:-30], "line 3 cannot be read"),
        (CLEAN.replace(SECOND, "1.23457E+15"), "line 3 .* is not a fingerprint"),
        (CLEAN + "=======\n", "line 4 cannot be read"),
        (CLEAN + CLEAN.replace("1024", "64"), "lines 2 and 5 name two winners"),
        (RELEASED.replace("true", "WAHR"), "line 2 .* flag='WAHR'"),
        (RELEASED.replace("1024", "#####"), "line 2 .* width='#####'"),
        (RELEASED.replace("float16", "float17,"), "line 3 cannot be read"),
        (RELEASED[:-30], "line 3 cannot be read"),
        (RELEASED + "=======\n", "line 4 cannot be read"),
    ],
    ids=lambda value: "",
)
def test_what_cannot_be_read_is_an_error(path, content, message):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(UserError, match=f"op.csv.* {message}"):
        BuildTable(path, GROUPS)


@pytest.mark.parametrize(
    ("values", "cell"), [((1.2341e-5, 1.2342e-5), "1.23E-05"), ((1.024, 1024), '"1,024"')]
)
def test_a_number_that_could_be_two_configs_is_not_guessed(path, values, cell):
    path.write_text(f"x,fingerprint_v2\n{cell},{FIRST}\n")
    with pytest.raises(UserError, match=r"line 2 .* could be .* or "):
        BuildTable(path, {FIRST: [{"x": value} for value in values]})


@pytest.mark.parametrize("value", ["=1+1", "a;b;c;d", 'two\n"lines"', " é ", "", "007", 7, -7])
def test_a_value_comes_back_and_is_no_formula(path, value):
    groups = {FIRST: [{"x": "other"}, {"x": 7.0}, {"x": value}]}
    table = BuildTable(path, groups)
    table.winners[FIRST] = 2
    table.save()
    assert BuildTable(path, groups).winners == {FIRST: 2}
    assert "\n=" not in path.read_text()
