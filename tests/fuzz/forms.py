"""The grammar of bodies, as weighted templates. `writer.py` fills in each `$word`.

A template is filled in for one kind of value (int, long, float or bool), as a block or a scalar.

    $E $B $S     a run-time value of that kind: of that shape, a block, a scalar
    $I $F $C $A  a run-time int, float, condition, or number of any kind, of that shape
    $int $if     a run-time scalar int; the test of a branch
    $O $K $k     any operand that keeps the type of a $E; a constant; a small positive integer
    $T $P        the kind's dtype; a parameter's own block or element, of that kind
    $new $old    a new variable, and one that exists. With a digit, another.
    $tmp $i      a name that nothing else uses; a loop's counter
    $body $loop  statements, and statements that may `break`
    $pure $edit  a new helper that returns a value, and one that assigns to its first argument

The tags let a run leave forms out. `new` marks what the first release refused, and `mended` what
it got wrong. `may refuse` marks the only programs that a compiler need not accept.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Form:
    weight: float
    text: str
    kinds: str = "int long float"
    tags: tuple = ()
    shape: str | None = None
    """Set if it only suits a "block" or a "scalar"."""


def table(*rows, **options):
    return [Form(*row, **options) for row in rows]


NEW, MENDED, MAY_REFUSE = ("new",), ("mended",), ("mended", "may refuse")
INTEGERS = "int long"

EXPRESSIONS = [
    *table(
        (6, "($E + $O)"),
        (3, "($E - $O)"),
        (3, "($O - $E)"),
        (4, "($E * $O)"),
        (1, "(-$E)"),
        (2, "ntl.where($C, $E, $O)"),
        (1, "ntl.maximum($E, $O)"),
        (1, "min($E, $O)"),
        (0.5, "max($O, $E)"),
        (1, "abs($E)"),
        (1, "($E if $if else $E)"),
        (0.5, "($E ** 2)"),
        (1, "$A.to($T)"),
        (0.5, "ntl.cast($A, $T)"),
        (0.5, "$C.to($T)"),
        (1, "$pure($E, $int)"),
        (0.5, "$pure($E, count=$int, factor=$k)"),
    ),
    *table(
        (1, "($E // $k)"),
        (1, "($E % ($E | 1))"),
        (0.5, "($E // -$k + -7 // $k)"),
        (1, "($E & $O)"),
        (0.5, "($E ^ $O)"),
        (0.5, "($E >> $k)"),
        (0.5, "($E << $k)"),
        (0.3, "(~$E)"),
        (0.5, "($E + $C)"),
        (0.3, "int($F).to($T)"),
        kinds=INTEGERS,
    ),
    *table((2, "($E + 5000000000)"), (1, "($E * 3000000000)"), (1, "($E - 2**40)"), kinds="long"),
    *table(
        (1, "($E / $k)"),
        (0.5, "($O / (abs($E) + 1))"),
        (0.5, "ntl.exp(-abs($E))"),
        (0.3, "ntl.sqrt(abs($E) + 1)"),
        (0.3, "ntl.sigmoid($E)"),
        (0.3, "ntl.tanh($E)"),
        (0.5, "ntl.floor($E)"),
        (0.3, "($I / $k).to($T)"),
        (0.3, "float($I).to($T)"),
        (0.3, "($E * math.pi)"),
        kinds="float",
    ),
    *table(
        (0.7, "round($F).to($T)"),
        (0.5, "math.log(abs($E) + 1, 2)", "float"),
        (0.7, "($E * (0.5 if $if else 1))", "float"),
        (0.3, "($E + (2 if $if else 0.1))", "float"),
        (0.4, "($E + (1 if $if else 2**33))", "long"),
        (0.5, "math.isfinite($F)", "bool"),
        tags=NEW,
    ),
    *table(
        (4, "($I > $k)"),
        (2, "($I <= $I)"),
        (2, "($F < $F)"),
        (2, "($F >= 0.5)"),
        (2, "($I % 2 == 0)"),
        (1, "(-$k <= $I < $k)"),
        (0.5, "($I in (1, -2, $k))"),
        (1, "($C and $C)"),
        (1, "($C or $I)"),
        (1, "(not $C)"),
        (0.5, "($C ^ $C)"),
        (0.5, "(~$C & $C)"),
        kinds="bool",
    ),
]

REDUCTIONS = table(
    (6, "ntl.sum($B)"),
    (4, "$B.sum()"),
    (3, "ntl.max($B)"),
    (2, "$B.max()"),
    (2, "ntl.min($B)"),
    (1, "$B.min()"),
    shape="scalar",
)

COMPILE_TIME_TESTS = table((1, "SCALE > 2"), (1, "len(WEIGHTS) == 2"), (1, "not SCALE % 2"))

_ASSIGNMENTS = table(
    (4, "$new = $E"),
    (5, "$old = $old + $E"),
    (4, "$old += $E"),
    (2, "$old = $E"),
    (1, "$old *= $O"),
    (2, "$new = $old\n$old -= $E"),
    (2, "$old = $old2"),
    (3, "$old, $old2 = $old2, $old"),
    (3, "$old, $old2 = $old2, $old + $old2"),
    (1, "$tmp = $old\n$old = $old2\n$old2 = $tmp"),
    (0.5, "$old, $old2, $old3 = $old2, $old3, $old"),
    (0.5, "$new = $new2 = $E"),
    (0.5, "$tmp = ($E, $old)\n$old = $E\n$new = $tmp[0] - $tmp[1]"),
    (0.7, "$tmp = $C\n$old = ntl.where($tmp, $old, $O)"),
    (2, "$edit($old, $E, $int)"),
    (0.5, "$edit($old, $old, $int)"),
    (0.7, "$tmp = $E\n$new = $tmp + $edit($tmp, $E, $int)"),
    (1, "$tmp = $K\n$new = $E * $tmp"),
    (0.5, "$tmp: ntl.constexpr = $k\n$old += $tmp"),
)

_BRANCHES = table(
    (6, "if $if:\n    $body"),
    (4, "if $if:\n    $body\nelse:\n    $body"),
    (0.7, "if $if:\n    $body\nelif $if:\n    $body\nelse:\n    $body"),
    (1.5, "if $if:\n    $new = $E\nelse:\n    $new = $E"),
    (1, "$tmp = $k\nif $if:\n    $tmp = -$k\n$new = $E * $tmp"),
    (0.5, "$tmp = None\nif SCALE > 2:\n    $tmp = $E\n$old += $E if $tmp is None else $tmp"),
)

_LOOPS = table(
    (5, "for $i in range(n):\n    $loop"),
    (2, "for $i in range($k):\n    $loop"),
    (1.5, "for $i in range($int % 4):\n    $loop"),
    (1, "for $i in range(-1, n + 2, $k):\n    $loop"),
    (1.5, "for $i in range(n, -1, -$k):\n    $loop"),
    (1.5, "for $i in (2, -1):\n    $loop"),
    (0.5, "for $i in ntl.static_range(2):\n    $body"),
    (0.5, "for $tmp, $i in enumerate(WEIGHTS):\n    $old += $tmp * $i"),
    (2, "$i = 0\nwhile $i < n:\n    $i += 1\n    $loop"),
    (1, "$i = n\nwhile $i > 0 and $if:\n    $i -= 1\n    $loop"),
    (1, "$tmp = 0\nfor $i in range(n):\n    if $if:\n        $tmp = $i\n$new = $E + $tmp"),
    (0.7, "$tmp = 1\nfor $i in range(n):\n    $old += $tmp\n    $tmp = $tmp * 2 - $i"),
    (0.5, "$tmp = n\nfor $i in range($tmp):\n    $tmp += 1\n    $old += $tmp"),
    (0.5, "$tmp = [$E * $tmp2 for $tmp2 in (1, 3)]\n$new = $tmp[0] - $tmp[-1]"),
)

_MENDED = [
    *table(
        (1.5, "$new = $E\n$new2 = $new\nfor $i in range(n):\n    $new2, $new = $new, $new2 + $new"),
        (1.5, "$new = $old\nfor $i in range(n):\n    $new = $old\n    $old += $E"),
        (1, "$new = $new2 = $E\nfor $i in range(3):\n    $new = $new2\n    $new2 = $E\n    $loop"),
        (1.5, "for $i in range(n, 0, step):\n    $loop"),
        (1, "for $i in range(1, 1 + n * step, step):\n    $loop"),
        (3, "$tmp = 100000\n$new = $E + $tmp * $tmp", "long"),
        (2, "$tmp = 3000000000\n$new = $E + -$tmp", "long"),
        (2, "$tmp = $k\n$tmp2 = $tmp << 31\n$new = $E - $tmp2", "long"),
        (1.5, "$tmp = 0.1\n$new = $E * $tmp", "float"),
        (0.7, "$tmp = 1\n$tmp2 = $tmp / 3\n$old += $tmp2", "float"),
        (0.7, "$tmp = 0.1\nif $if:\n    $tmp = 0.7\n$old += $tmp", "float"),
        tags=MENDED,
    ),
    *table(
        (0.6, "$tmp = None\nif $if:\n    $tmp = $E\n$old = $old if $tmp is None else $old + $tmp"),
        (0.4, "$old = $old if flag is True else -$old"),
        tags=MAY_REFUSE,
    ),
]

_NEW = table(
    (1.5, "for $i in range(n + 1):\n    $loop\n    if $if:\n        break\n    $old += $O"),
    (1.5, "for $i in range(n + 1):\n    if $if:\n        continue\n    $loop"),
    (0.7, "$i = 0\nwhile True:\n    $i += 1\n    if $i > n:\n        break\n    $loop"),
    (1.5, "$tmp = 0.0\nfor $i in range(n):\n    $tmp += $E\n$new = $tmp + $E", "float"),
    (1, "$tmp = 0\nfor $i in range(n):\n    $tmp = $tmp + $E\n$new = $tmp + $E"),
    (0.7, "$tmp = $k - 1\nif n or $tmp:\n    $body"),
    (1, "for $i in reversed(range(n)):\n    $loop"),
    (0.3, "for $i in reversed(range(1, n + 3, 2)):\n    $loop"),
    (0.7, "for $tmp, $i in zip(($E, $E), WEIGHTS):\n    $old += $tmp * $i"),
    (0.7, "$new = sum([$E, $E, $O])"),
    (0.5, "$new = sum($E * $tmp for $tmp in WEIGHTS)"),
    (0.7, "$tmp = []\nfor $i in WEIGHTS:\n    $tmp.append($E + $i)\n$new = $tmp[0] - $tmp[-1]"),
    (0.7, "for $tmp in range(len(WEIGHTS)):\n    $old += $E * WEIGHTS[$tmp]"),
    tags=NEW,
)

STATEMENTS = [*_ASSIGNMENTS, *_BRANCHES, *_LOOPS, *_MENDED, *_NEW]
JUMPS = table((4, "if $if:\n    break"), (4, "if $if:\n    continue"), tags=NEW)

# Only the application can name its parameters, so helpers have none of these.
APPLICATION_TESTS = table((2, "mode == 1"), (1, "mode"), (1, "out.source.dtype == ntl.float32"))
