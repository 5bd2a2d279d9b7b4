"""Reading a grid from text, as `GRID` and `--grid` give it.

Some text can mean two things. `OFF` is a boolean to CMake, `half` is a dtype to torch, and either
may be a string to a kernel. `(1,2)` may be one tuple or two values. So a parameter has *readings*,
the likeliest first, and the kernel's own code says which that is.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from ninetoothed._dtypes import find_data_type
from ninetoothed._errors import UserError
from ninetoothed._package.grid import limited
from ninetoothed._package.string_uses import StringUses

KEYWORDS = (
    *("BROADCAST", "STATIC", "UNCHECKED_SHAPES", "SOURCE", "MODULE", "NAME", "PREMAKE", "KERNEL"),
    *("DTYPE_KEYS", "TUNING_FILE", "GRID", "BACKENDS", "CUDA_ARCHITECTURES", "TUNE"),
    *("TUNING_SHAPES", "PYTHON_PATH", "DEPENDS", "CPU_LEVEL"),
)
"""Those of `ninetoothed_add_operator`."""

_CONSTANTS = {"true": True, "false": False, "none": None}
_INTEGER = r"[+-]?\d{1,30}"
_FLOAT = r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf)"
_CLOSING = {"(": ")", "[": "]"}
_DEEPEST = 8

_TRUE_AND_FALSE = (("on", "off"), ("yes", "no"), ("y", "n"))

# What C, CUDA, torch and NumPy call the dtypes. A plain `float` is C's and torch's.
_OTHER_NAMES = {
    "fp16": "half f16 __half torch.half np.half numpy.half",
    "bf16": "bfloat __nv_bfloat16",
    "fp32": "float single f32 torch.float np.single numpy.single",
    "fp64": "double f64 torch.double np.double numpy.double",
    "i16": "short torch.short",
    "i32": "int torch.int",
    "i64": "long torch.long",
    "i1": "boolean np.bool_ numpy.bool_",
    "fp8e4nv": "e4m3 f8e4m3 fp8e4m3 fp8_e4m3",
    "fp8e5": "e5m2 f8e5m2 fp8e5m2 fp8_e5m2",
}
_DTYPES = {word: dtype for dtype, words in _OTHER_NAMES.items() for word in words.split()}


@dataclass(frozen=True)
class _Word:
    text: str
    is_quoted: bool
    is_loose: bool
    """Whether only a space parts it from the value before, as it would part a keyword."""


@dataclass
class _Group:
    bracket: str
    items: list[_Word | _Group]
    has_comma: bool = False


class _FalseString(str):
    """CMake's `OFF`, for a kernel that may compare it with a string or may test its truth."""

    def __bool__(self) -> bool:
        return False


def parse_grid(text: str, uses: StringUses | None = None) -> dict[str, list[object]]:
    """The likeliest values of each parameter in `ndim=1..3 dtype=float16,float32`."""
    return {name: readings[0] for name, readings in find_readings(text, uses).items()}


def find_readings(text: str, uses: StringUses | None = None) -> dict[str, list[list[object]]]:
    """For each parameter, the lists of values that its text may mean, the likeliest first."""
    before, *pieces = re.split(r"(?<![^\s;,])([^\s;,=]*)\s*=", text)
    if stray := before.strip(" \t\r\n;,"):
        raise UserError(
            f"The grid starts with {stray!r}. Write <name>=<value>,<value>. {_keyword_hint(stray)}"
        )
    names = pieces[::2]
    uses = uses or StringUses()
    grid: dict[str, list[list[object]]] = {}
    for name, listed in zip(names, pieces[1::2], strict=True):
        if name in grid:
            raise UserError(f"The grid has {name!r} twice. List all its values in one place.")
        strings = uses.strings_for(name, names)
        items = _parse_items(name, listed)
        _refuse_stray_words(name, items, strings)
        readings = (
            limited(name, _values(name, listing, meaning))
            for listing in _listings(name, items)
            for meaning in _meanings(name, items, strings, uses.treats_as_string(name))
        )
        grid[name] = list({repr(values): values for values in readings}.values())
    return grid


def _parse_items(name: str, text: str) -> list[_Word | _Group]:
    """Spaces and semicolons separate as commas do."""
    text = re.sub(r"\s*\.\.\s*", "..", text)
    unbalanced = UserError(f"The brackets of {name}={text.strip()} do not pair up.")
    groups = [_Group("", [])]
    after_value = False
    for piece in re.findall(r",|[^\s;,]+", text):
        if piece == ",":
            groups[-1].has_comma = True
            after_value = False
            continue
        rest = piece.lstrip("([")
        word = rest.rstrip(")]")
        for bracket in piece.removesuffix(rest):
            if len(groups) > _DEEPEST:
                raise UserError(f"The tuples of {name} are nested more than {_DEEPEST} deep.")
            groups.append(_Group(bracket, []))
            groups[-2].items.append(groups[-1])
        if word:
            is_quoted = len(word) > 2 and word[0] == word[-1] and word[0] in "'\""
            groups[-1].items.append(
                _Word(word[1:-1] if is_quoted else word, is_quoted, after_value)
            )
        for bracket in rest.removeprefix(word):
            if _CLOSING.get(groups.pop().bracket) != bracket:
                raise unbalanced
        after_value = True
    if len(groups) > 1:
        raise unbalanced
    return groups[0].items


def _listings(name: str, items: list[_Word | _Group]) -> list[list[_Word | _Group]]:
    """Brackets around all of a parameter's values may only be there to list them."""
    match items:
        case [_Group("[", inner)]:
            return [inner]
        # `Tensor((1, 2))` is no error, but it is a shape, which is not what `ndim=(1,2)` asks for.
        case [_Group("(", inner)] if name.lower().endswith(("ndim", "rank")):
            return [inner, items]
        # A kernel that tests `negate` or `mode == "add"` would take a tuple without complaint.
        case [_Group("(", inner)] if any(map(_is_name, inner)):
            return [inner, items]
        case [_Group("(", inner)] if inner:
            return [items, inner]
    return [items]


def _is_name(item: _Word | _Group) -> bool:
    return isinstance(item, _Word) and item.text[0].isalpha()


def _meanings(
    name: str, items: Sequence[_Word | _Group], strings: set[str], is_string: bool
) -> list[Callable[[str], object]]:
    """What to make of the words that would otherwise be strings, the likeliest way first."""
    words = [word for word in _words(items) if _is_string(name, word)]
    texts = {word.text.lower() for word in words}
    if all(_boolean(text) is not None for text in texts):
        # With `mode=ON`, a kernel may well name only "OFF".
        texts.update(*(pair for pair in _TRUE_AND_FALSE if texts.intersection(pair)))
        as_string: Callable[[str], object] = _string_with_truth
        is_one_kind = True
    else:
        as_string = str
        is_one_kind = all(map(_dtype, texts))
    if is_string or texts & strings or not is_one_kind or any(word.is_quoted for word in words):
        return [as_string, _boolean_or_dtype]
    return [_boolean_or_dtype, as_string]


def _refuse_stray_words(name: str, items: Sequence[_Word | _Group], strings: set[str]) -> None:
    """A keyword in the wrong case or spelling would pass for one more value."""
    first = next(_values(name, items[:1], _boolean_or_dtype), None)
    lists_strings = first is None or (isinstance(first, str) and not find_data_type(first))
    for word in items:
        if not (isinstance(word, _Word) and word.is_loose and _is_string(name, word)):
            continue
        text = word.text
        is_meant = word.is_quoted or text.lower() in strings or _boolean_or_dtype(text) != text
        if not is_meant and (_keyword(text) or not lists_strings):
            raise UserError(
                f"The grid has the stray word {text!r} after the values of {name}. If it is one "
                f"of them, put a comma before it. {_keyword_hint(text)}"
            )


def _keyword(text: str) -> str | None:
    word = text.strip("-").replace("-", "_").upper()
    return word if word in KEYWORDS else None


def _keyword_hint(text: str) -> str:
    if keyword := _keyword(text):
        return f"If it is the keyword {keyword}, write it so: CMake's keywords are in capitals."
    return f"The keywords of ninetoothed_add_operator are: {' '.join(KEYWORDS)}"


def _words(items: Iterable[_Word | _Group]) -> Iterator[_Word]:
    for item in items:
        yield from [item] if isinstance(item, _Word) else _words(item.items)


def _values(
    name: str, items: Iterable[_Word | _Group], meaning: Callable[[str], object]
) -> Iterator[object]:
    for item in items:
        if isinstance(item, _Word):
            literal = _literal(name, item.text)
            yield from [meaning(item.text)] if literal is None else literal
        elif item.bracket == "(" and len(item.items) == 1 and not item.has_comma:
            # As in Python, `(100)` is a number.
            yield from _values(name, item.items, meaning)
        else:
            yield tuple(limited(name, _values(name, item.items, meaning)))


def _is_string(name: str, word: _Word) -> bool:
    return _literal(name, word.text) is None


def _literal(name: str, word: str) -> Iterable[object] | None:
    """The values of a word that can mean only one thing. None for a word that may be a string."""
    lower = word.lower()
    if bounds := re.fullmatch(rf"({_INTEGER})\.\.({_INTEGER})", word):
        first, last = int(bounds[1]), int(bounds[2])
        if first > last:
            raise UserError(f"The range {name}={word} is empty. Write {last}..{first}.")
        return range(first, last + 1)
    if re.fullmatch(_INTEGER, word):
        return [int(word)]
    if re.fullmatch(_FLOAT, lower):
        return [float(word)]
    if lower in _CONSTANTS:
        return [_CONSTANTS[lower]]
    if data_type := find_data_type(word):
        return [data_type.short_name]
    if ".." in word or re.fullmatch(r"\d+[-:~]\d+", word):
        raise UserError(f"{name}={word} is not a range. A range is two integers, as in 1..5.")
    if not re.fullmatch(r"[\w.+-]+", word):
        raise UserError(
            f"{word!r} cannot be a value of {name}. Separate values with commas, and make "
            "strings of letters, digits and _ . + -"
        )
    return None


def _boolean(word: str) -> bool | None:
    """As CMake's `if` reads a constant."""
    lower = word.lower()
    if lower in ("ignore", "notfound") or lower.endswith("-notfound"):
        return False
    return next((lower == pair[0] for pair in _TRUE_AND_FALSE if lower in pair), None)


def _dtype(word: str) -> str | None:
    # As in `int32_t`, and in the names of C's enums.
    bare = re.sub(r"^(ninetoothed|infini_dtype)_|(?<=\d)_t$", "", word.lower())
    data_type = find_data_type(_DTYPES.get(bare, bare))
    return data_type.short_name if data_type else None


def _boolean_or_dtype(word: str) -> object:
    boolean = _boolean(word)
    return _dtype(word) or word if boolean is None else boolean


def _string_with_truth(word: str) -> str:
    return word if _boolean(word) else _FalseString(word)
