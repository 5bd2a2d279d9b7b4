"""The forms that name an application's parameters, so that each suits only some scenes."""

from fuzz.forms import MENDED, NEW, Form, table

STORES = table((2, "out = $E"), (2, "out = $E\n$new = $E + out.to($T)"), (1, "out += $E"))
EARLY_RETURN = table((1, "if $if:\n    out = $E\n    return"))

POSITIONS = [
    *table(
        (3, "ntl.program_id(0).to($T)"),
        (2, "out.source.shape[-1].to($T)"),
        (2, "table.source[$int].to($T)"),
        shape="scalar",
    ),
    *table((4, "table.source[$I].to($T)"), (1, "table.source[abs($I) % 7].to($T)")),
]
SHAPE_TESTS = table(
    (1, "x.source.shape == y.source.shape"), (1, "x.source.shape == table.source.shape"), tags=NEW
)
SEARCHES = table(
    (
        2,
        "$tmp = 0\nfor $i in range(table.source.shape[0]):\n    if table.source[$i] > $k:\n"
        "        $tmp = $i\n$new = $E + $tmp.to($T)",
    ),
    tags=MENDED,
)

_COUNT = "(count.source.data_ptr() + count.offsets())"
_ADD = f"{_COUNT}.atomic_add($k)"
ATOMICS = [
    *table(
        (1, f"$new = $E + {_ADD}"),
        (1, f"ntl.atomic_add({_COUNT}, $int)"),
        (0.5, f"$new = $E + {_ADD} - ntl.atomic_max({_COUNT}, $int) * 2"),
        (0.5, f"$new = $E + count * {_COUNT}.atomic_xchg($k)"),
        (0.5, f"$tmp = {_COUNT}\n$tmp2 = $tmp.atomic_add(1)\n$old += $tmp2 * count + $tmp2"),
        (0.5, f"$tmp = {_ADD}"),
        (1, "ntl.atomic_add(totals.source.data_ptr() + ($I & 3) * totals.source.stride(0), $I)"),
    ),
    *table(
        (1.5, f"if 0 <= {_ADD} < 5:\n    $body"),
        (1.5, f"$new = $E + ({_ADD} + count)"),
        (0.5, f"$new = $E + min({_ADD}, count - 2)"),
        (0.5, f"$new = $E + {_ADD} ** 2"),
        (0.5, f"$new = $E + ({_ADD} in (1, 2, 3)).to($T)"),
        (0.5, f"$new = $E + ({_ADD} if $if else count)"),
        (0.5, f"$tmp, $tmp2 = {_ADD}, count\n$old += $tmp * 3 - $tmp2"),
        (0.5, f"count += {_ADD}"),
        (0.5, f"$old += $pure($E, {_ADD})"),
        (0.5, f"$new = $E + table.source[{_ADD}].to($T) * count"),
        (0.5, f"while {_ADD} < 4:\n    $old += count"),
        tags=MENDED,
    ),
]

_LANES = "ntl.arange(0, $lanes)"
_INSIDE = "y.offsets(0) < y.source.shape[0]"
_POINTERS = "(y.source.data_ptr() + y.offsets())"
VECTOR_EXPRESSIONS = [
    *table(
        (2, f"{_LANES}.to($T)"),
        (1.5, "ntl.full(out.shape, $k, $T)"),
        (1.5, "x[$I % $size].to($T)"),
        (1, f"y[{_LANES} + $k - 2].to($T)"),
        (1, "ntl.cumsum($E, 0)"),
        (0.5, "ntl.sort($E)"),
        (0.2, "ntl.flip($E, 0)"),
        (0.5, "ntl.sum($E[:, None] * $E[None, :], 1)"),
        (1, f"ntl.where({_INSIDE}, y.offsets(0).to($T), $K)", "int long float", MENDED),
        (0.5, "ntl.max(x[..., None] * $F[None], 0).to($T)", "int long float", NEW),
        (4, f"({_INSIDE})", "bool", MENDED),
        shape="block",
    ),
    *table(
        (2, "x[$int].to($T)"),
        (2, "y[$k].to($T)"),
        (1, "ntl.argmax($B, 0).to($T)"),
        (1, "ntl.sum($B, axis=0)"),
        (1, "($S + out.shape[0])"),
        shape="scalar",
    ),
]
VECTOR_STATEMENTS = [
    *table(
        (1, "out[$k] = $S"),
        (1, "out = $B\n$new = $E + out[$k].to($T)"),
        (
            1,
            f"out = $B\n$new = $B + out[$size - 1 - {_LANES}].to($T)",
            "int long float",
            (),
            "block",
        ),
        (0.7, f"y[{_LANES} ^ 1] = {_LANES} * $int"),
    ),
    *table(
        (3, "target.source[order] = $P"),
        (1.5, "$tmp = $P * $k\ntarget.source[order] = $tmp"),
        (1, "target.source[order] = $k"),
        (1.5, "target.source[target.source.shape[0] - 1 - x.offsets(0)] = $P + $k"),
        (1, f"ntl.atomic_add({_POINTERS}, $k, mask={_INSIDE})"),
        (1, f"ntl.store({_POINTERS}, $int, mask={_INSIDE})"),
        tags=MENDED,
        shape="block",
    ),
    Form(
        1,
        f"$new = ntl.where({_INSIDE}, {_POINTERS}.atomic_add(1, mask={_INSIDE}) + y * 2, $E)",
        tags=MENDED,
        shape="block",
    ),
]

TILE_EXPRESSIONS = table(
    (3, "($E - ntl.sum($E, 1)[:, None])"),
    (2, "($E + $E.max(axis=0)[None, :])"),
    (1, "($E + ntl.min($E, axis=-1, keep_dims=True))"),
    (1, "ntl.cumsum($E, 1)"),
    (1, "ntl.zeros(out.shape, dtype=$T)"),
    (2, "($E - $E.sum(1)[..., None])", "int long float", NEW),
    (2, "ntl.where((out.offsets(1) < out.source.shape[1])[None, :], $E, $K)", "int float", MENDED),
    (1, "ntl.where((out.offsets(0) < out.source.shape[0])[:, None], $E, $K)", "int float", MENDED),
    shape="block",
)
SQUARE_EXPRESSIONS = table((3, "ntl.trans($E)"), shape="block")
TILE_STATEMENTS = table(
    (3, "target.source[x.offsets(0)[:, None], x.offsets(1)[None, :]] = $P"),
    tags=MENDED,
    shape="block",
)
ROW_STATEMENTS = table(
    (8, "target.source[slot, x.offsets(1)] = $P"),
    (4, "target.source[slot, x.offsets(1)] = $P * $k - n"),
    tags=MENDED,
    shape="block",
)

PRODUCT_STEPS = table(
    (2, 'total += ntl.dot(left[k], right[k], input_precision="ieee")'),
    (1, "total = ntl.dot(left[k], right[k], total)"),
    (1, "total = total * 2 - ntl.dot(left[k] + 1, right[k])"),
    (3, "total += left[k] @ right[k]", "int", NEW),
)


# Each pass is an accumulator's start, one turn of its loop, and the result, with `|` between.
_START = "ntl.zeros(out.dtype.shape, $T)"
_ANY = "int long float", MENDED
ROW_PASSES = table(
    (4, f"{_START}|$tmp += $E|ntl.sum($tmp)"),
    (2, f"{_START}|$tmp = $E + $tmp|$tmp.sum()"),
    (3, "ntl.full(out.dtype.shape, -99, $T)|$tmp = ntl.maximum($tmp, $E)|ntl.max($tmp)"),
    (1, "ntl.full(out.dtype.shape, 2, $T)|$tmp = min($E, $tmp)|$tmp.min(0)"),
    (2, f"{_START}|$tmp += ntl.exp(-abs($E))|1 / (1 + ntl.sum($tmp))", "float"),
    (2, f"{_START}|$tmp += $E ** 2|ntl.sqrt(ntl.sum($tmp) / out.source.shape[1] + 1)", "float"),
    (
        2,
        f"{_START}|$tmp += ntl.where(x[$i].offsets(1) < x.source.shape[1], $E, 0)|ntl.sum($tmp)",
        "int long float",
        MENDED,
    ),
    (1, "0|$tmp += $E|ntl.sum($tmp)", "int long float", NEW),
    (1.5, "ntl.zeros((), $T)|$tmp += ntl.sum($B)|$tmp"),
    (1, "ntl.full((), -3, $T)|$tmp = ntl.maximum($tmp, ntl.max($B))|$tmp"),
    # The CPU unpacks these in a loop over chunks.
    (1, f"{_START}|$tmp += $E * x.source[0, x[$i].offsets(1) // 2].to($T)|ntl.sum($tmp)", *_ANY),
    (1, f"{_START}|$tmp += $E * (x[$i].offsets(1) % 8 >> 1).to($T)|ntl.sum($tmp)", *_ANY),
    (1, "ntl.zeros((), $T)|$tmp += ntl.sum($B * $B) * x.source[0, $i].to($T)|$tmp"),
    # In these the turns cannot become one, though they look much like those above.
    (0.5, "ntl.full(out.dtype.shape, 1, $T)|$tmp += $E|ntl.sum($tmp)"),
    (0.5, f"{_START}|$tmp += $E|ntl.max($tmp)"),
    (0.5, f"{_START}|$tmp = $E - $tmp|ntl.sum($tmp)"),
    (0.5, f"{_START}|$tmp += $E * $i|$tmp.sum()"),
    (0.5, f"{_START}|$tmp += $E - ntl.max($B)|ntl.sum($tmp)"),
    (0.5, f"{_START}|$tmp += $E + $tmp|ntl.sum($tmp)"),
    (0.5, f"{_START}|$tmp = $E|ntl.sum($tmp)"),
)
ROW_STORES = table(
    (6, "out[$i] = $E + $last"),
    (3, "out[$i] = $E * $last"),
    (1, "out[$i] += $E - $last"),
    (1, "out[$i] = $E\n    out[$i] = out[$i] + $last"),
    (0.5, "out[$i] = $E + $last + x[0]"),
    (0.5, "out[$i] = $E + $last + x[$i + 1]"),
    (0.5, "if $if:\n        out[$i] = $E + $last"),
)


ROW_EXPRESSIONS = table(
    (3, "ntl.where(x.offsets(1) < x.source.shape[1], $E, $K)"), tags=MENDED, shape="block"
)
