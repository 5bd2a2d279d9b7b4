"""The kinds of program: each has its tiling, its arrays, and the outline of its body."""

import math
from dataclasses import replace

import numpy as np

from fuzz import forms, memory_forms
from fuzz.program import Parameter
from fuzz.tilings import Tiling
from fuzz.writer import Variable, Writer

_ELEMENTS = Tiling("elements")
# This term keeps a body from being element-wise, since the planned variants cost the most.
_UNPLANNED = " + ntl.program_id(0)"
_NARROW_TYPES = {"float16": "float", "int8": "int", "int16": "int", "uint8": "int"}


class Scene(Writer):
    def __init__(self, random, without):
        float_type = random.choice(["float32"] * 3 + ["float64"])
        main_kind = random.choice(["float"] * 3 + ["int"] * 2 + ["long"])
        super().__init__(random, float_type, "float" if "64" in float_type else main_kind, without)
        self._numbers = np.random.default_rng(random.getrandbits(32))
        self.parameters, self.calls = [], [{}, {}]
        """One call has whole tiles and aligned rows, and the other is ragged."""
        self.budget = random.randint(2, 4)
        self._declares_shapes = False

    def sizes(self, whole, ragged, share_declared):
        """Those of the two calls. With declared shapes fewer variants differ, which saves time."""
        self._declares_shapes = self.random.random() < share_declared
        return (
            [self.random.choice([whole, ragged])] * 2 if self._declares_shapes else [whole, ragged]
        )

    def add_scalars(self):
        random, float_type = self.random, self.dtypes["float"]
        mode, flag = random.randint(0, 2), random.random() < 0.5
        fractions = [0.5, -2.0] + [0.1] * ("mended" not in self.without)
        for name, dtype, values in [
            ("n", "int32", random.sample([random.randint(0, 2), random.randint(3, 4)], 2)),
            ("step", "int32", random.sample([random.randint(-2, -1), random.randint(1, 2)], 2)),
            ("flag", "bool", [flag, not flag]),
            ("scale", float_type, random.choices(fractions, k=2)),
            ("mode", None, [mode, mode]),
        ]:
            self.parameters.append(Parameter(name, dtype))
            for call, value in zip(self.calls, values, strict=True):
                call[name] = value
        self.variables[:0] = [Variable("n", "int"), Variable("scale", "float")]

    def add_array(self, name, dtype, tiling, shapes, values=None, **options):
        is_declared = self._declares_shapes and shapes[0] == shapes[1]
        declared = shapes[0] if is_declared else (None,) * len(shapes[0])
        self.parameters.append(Parameter(name, dtype, tiling, declared, **options))
        for call, shape in zip(self.calls, shapes, strict=True):
            # Small multiples of a quarter keep most arithmetic exact, in any order.
            numbers = self._numbers.integers(-6 * (dtype != "uint8"), 10, shape)
            numbers = values(shape) if values else numbers / (4 if "float" in dtype else 1)
            call[name] = numbers.astype(dtype)

    def add_operands(self, tiling, shapes):
        """The output, and inputs of three types, all tiled alike."""
        random, is_block = self.random, bool(tiling.sizes)
        self.block_size = tiling.sizes[-1] if is_block else None
        odd_types = ["float16", "int32"] if self.main_kind == "float" else ["int16", "float32"]
        out_type = self.dtypes[self.main_kind]
        if random.random() < 0.15 and out_type in ("float32", "int32"):
            out_type = random.choice(odd_types)
        self.add_array("out", out_type, tiling, shapes, lambda x: np.full(x, 77))
        narrow = random.choice(list(_NARROW_TYPES))
        for name, kind in ("z", _NARROW_TYPES[narrow]), ("y", "int"), ("x", "float"):
            dtype, other = narrow if name == "z" else self.dtypes[kind], random.choice([0, 0, 1, 3])
            self.add_array(name, dtype, tiling, shapes, other=other)
            is_mutable = name != "z" and random.random() < 0.12
            self.variables.append(Variable(name, kind, is_block, is_mutable, name != "z", True))
        self.add_scalars()

    def add_memory(self, program_counts):
        """Arrays for gathers and atomics."""
        table_type = self.random.choice([self.dtypes["float"], "int32", "int8"])
        self.add_array(
            "table", table_type, _ELEMENTS, [(8,), (5,)], other=self.random.randint(0, 1)
        )
        counts = [(x,) for x in program_counts]
        self.add_array(
            "count", "int32", _ELEMENTS, counts, lambda x: self._numbers.integers(0, 5, x)
        )
        self.add_array("totals", "int32", _ELEMENTS, [(4,), (4,)], is_shared=True)
        self.own_expressions += memory_forms.POSITIONS
        self.own_statements += memory_forms.SEARCHES
        self.own_tests = self.own_tests + memory_forms.SHAPE_TESTS
        if self.random.random() < 0.5:
            self.own_statements += [replace(x, weight=3 * x.weight) for x in memory_forms.ATOMICS]

    def body(self, last_term="", is_block=True):
        """Random statements, and then a store that depends on what they left."""
        self.own_statements += memory_forms.STORES
        lines = []
        while self.budget > 0:
            lines += self.statement(
                memory_forms.EARLY_RETURN if self.random.random() < 0.03 else None
            )
        results = [x for x in self.variables if x.is_mutable and not x.is_parameter][-4:]
        terms = [self.converted(x, self.main_kind) for x in results]
        terms = terms or [self.expression(self.main_kind, is_block)]
        total = "".join(f"{x} {'-+'[i % 2]} " for i, x in enumerate(terms))[:-3]
        is_stored = any(x.lstrip().startswith("out") for x in lines)
        return [*lines, f"out {'+=' if is_stored else '='} {total}{last_term}"]

    def permutation(self, shape):
        return self._numbers.permutation(shape[0])


def scalars(scene):
    """One element for each program, so that branches and loops depend on the data."""
    shapes = scene.sizes((4,), (3,), share_declared=0.9)
    scene.add_operands(_ELEMENTS, shapes)
    scene.add_memory([x for (x,) in shapes])
    scene.budget += 1
    return scene.body(_UNPLANNED)


def elementwise(scene):
    random = scene.random
    tiling = random.choice([Tiling("flat", (1024,))] * 2 + [Tiling("flat", (768,))] * 2)
    if random.random() < 0.2:
        tiling = Tiling("tile", (32, random.choice([32, 24])))
    shapes = [(32, 48), (random.randint(17, 35), random.randint(33, 40))]
    scene.add_operands(tiling, shapes)
    # An input that repeats along one dimension can be passed with a stride of 0.
    for call in scene.calls:
        name, axis = random.choice("xyz"), random.randint(0, 1)
        call[name] = call[name].take([0] * call[name].shape[axis], axis)
    scene.budget -= 1
    return scene.body()


def vectors(scene):
    size = scene.random.choice([8, 16, 16, 6, 12, 24])
    whole, ragged = max(math.lcm(size, 8), 2 * size), size + scene.random.randint(1, size - 1)
    lengths = scene.sizes(whole, ragged, share_declared=0.6)
    tiling, shapes = Tiling("vector", (size,)), [(x,) for x in lengths]
    scene.add_operands(tiling, shapes)
    scene.add_memory([-(-x // size) for x in lengths])
    scene.add_array("order", "int32", tiling, shapes, scene.permutation)
    scene.add_array("target", scene.dtypes["float"], _ELEMENTS, [(x + 3,) for x in lengths])
    scene.expressions += forms.REDUCTIONS
    scene.own_expressions += memory_forms.VECTOR_EXPRESSIONS
    scene.own_statements += [
        replace(x, weight=2 * x.weight) for x in memory_forms.VECTOR_STATEMENTS
    ]
    return scene.body(_UNPLANNED)


def tiles(scene):
    random = scene.random
    rows, columns = random.choice([(4, 16), (8, 8), (3, 16), (4, 12), (6, 6), (16, 16)])
    ragged = (rows + random.randint(1, rows - 1), columns + random.randint(1, columns - 1))
    shapes = scene.sizes((math.lcm(rows, 4), math.lcm(columns, 8)), ragged, share_declared=0.3)
    scene.add_operands(Tiling("tile", (rows, columns)), shapes)
    scene.add_array("target", scene.dtypes["float"], _ELEMENTS, [(x + 2, y + 5) for x, y in shapes])
    scene.expressions += forms.REDUCTIONS
    scene.own_expressions += memory_forms.TILE_EXPRESSIONS + memory_forms.SQUARE_EXPRESSIONS * (
        rows == columns
    )
    scene.own_statements += memory_forms.TILE_STATEMENTS
    scene.budget -= 1
    return scene.body(_UNPLANNED)


def products(scene):
    random = scene.random
    scene.main_kind, scene.dtypes["float"] = "float", "float32"
    rows, columns, depth = random.choice([(16, 16, 16), (16, 32, 16), (12, 16, 24), (32, 24, 16)])
    dtype = random.choice(["float16", "float32"])
    # Only such large tiles get tensor descriptors.
    if random.random() < 0.04:
        rows, columns, depth, dtype = 128, 256, 32, "float16"
    sizes = [(math.lcm(rows, 8), 2 * columns, 2 * depth), (rows + 3, columns - 5, depth + 7)]
    scene.add_operands(Tiling("tile", (rows, columns)), [(m, n) for m, n, _ in sizes])
    scene.add_array("left", dtype, Tiling("left", (rows, depth)), [(m, k) for m, _, k in sizes])
    scene.add_array("right", dtype, Tiling("right", (depth, columns)), [x[:0:-1] for x in sizes])
    step = scene.choose(memory_forms.PRODUCT_STEPS)
    turns = random.choice(["range(left.shape[0])"] * 3 + ["range(len(left) - 1, -1, -1)"])
    lines = ["total = ntl.zeros(out.shape, ntl.float32)", f"for k in {turns}:", f"    {step}"]
    scene.variables.append(Variable("total", "float", is_block=True, is_mutable=True))
    scene.own_expressions += memory_forms.TILE_EXPRESSIONS
    scene.budget = random.randint(0, 1)
    return lines + scene.body()


def _add_rows(scene, kind, size, lengths):
    # Short rows share a program, which in these tests takes four.
    counts = 3, 2
    if scene.random.random() < 0.4:
        counts, lengths = (8, 5), [scene.random.choice([16, 48, 96]), scene.random.randint(1, 32)]
    shapes = scene.sizes(*zip(counts, lengths, strict=True), share_declared=0.15)
    scene.add_operands(Tiling(kind, (size,)), shapes)
    scene.variables = [replace(x, is_mutable=False) for x in scene.variables]
    return shapes


def whole_rows(scene):
    """A row is one block."""
    random = scene.random
    size = random.choice([96, 256, 256, 192, 192, 512])
    lengths = [size - random.choice([0, 16, 48]), size - random.randint(1, 40)]
    shapes = _add_rows(scene, "row", size, lengths)
    scene.add_array("slot", "int32", _ELEMENTS, [x[:1] for x in shapes], scene.permutation)
    scene.add_array("target", scene.dtypes["float"], _ELEMENTS, [(x, 600) for x, _ in shapes])
    scene.expressions += forms.REDUCTIONS
    scene.own_statements += memory_forms.ROW_STATEMENTS
    # Row variants are for bodies with no branches, so most of these have none.
    if random.random() < 0.8:
        scene.statements = [x for x in scene.statements if ":\n" not in x.text]
    scene.own_expressions += memory_forms.ROW_EXPRESSIONS
    reduction = scene.fill(scene.choose(forms.REDUCTIONS), scene.main_kind, False, 1, {})
    scene.variables.append(Variable("reduced", scene.main_kind, is_mutable=True))
    scene.budget -= 1
    return [f"reduced = {reduction}", *scene.body(" + x"), *_results_of_rows(scene, shapes)]


def _results_of_rows(scene, shapes):
    """Perhaps a store of one element for each row, as of a norm's mean."""
    if scene.random.random() < 0.6:
        return []
    kind = scene.main_kind
    scene.add_array("each", scene.dtypes[kind], _ELEMENTS, [x[:1] for x in shapes])
    return [f"each {scene.random.choice(['=', '+='])} {scene.expression(kind, False)}"]


def row_loops(scene):
    """Like a softmax or a norm: loops that reduce a row, and then one that stores it."""
    random, kind = scene.random, scene.main_kind
    size = random.choice([64, 96, 128, 256, 768])
    # The short row suits every row variant, and the long one fills more of the wide ones.
    lengths = [
        random.choice([192, 208, 256]),
        size * random.randint(2, 4) - random.choice([0, 3, 16, 21]),
    ]
    shapes = _add_rows(scene, "row of blocks", size, lengths)
    blocks = [replace(x, name=f"{x.name}[i]") for x in scene.variables if x.is_block]
    scene.variables = [x for x in scene.variables if not x.is_block]
    loop, lines, names = "for i in range(out.shape[0]):", [], {"i": "i"}
    for _ in range(random.choice([1, 1, 2])):
        names |= {"tmp": scene.fresh("lanes"), "last": scene.fresh("reduced")}
        start, turn, end = scene.choose(memory_forms.ROW_PASSES, kind).split("|")
        with scene.scope(blocks):
            for line in f"$tmp = {start}", loop, f"    {turn}", f"$last = {end}":
                lines.append(scene.fill(line, kind, True, 1, names))
        scene.variables.append(Variable(names["last"], kind))
    with scene.scope(blocks):
        store = scene.fill(scene.choose(memory_forms.ROW_STORES), kind, True, 1, names)
    if kind == "float" and random.random() < 0.25:
        lines += (scene.fill(x, kind, True, 1, names) for x in _softmax(scene, loop, blocks))
    return [*lines, loop, *f"    {store}".split("\n"), *_results_of_rows(scene, shapes)]


def _softmax(scene, loop, blocks):
    """Online, or in two loops whose reductions can share a round."""
    with scene.scope(blocks):
        row = scene.expression("float", True)
    if scene.random.random() < 0.5:
        return [
            "top, powers = ntl.full((), -99, $T), ntl.full((), 1, $T)",
            loop,
            f"    higher = ntl.maximum(top, ntl.max({row}))",
            f"    powers = powers * ntl.exp(top - higher) + ntl.sum(ntl.exp({row} - higher))",
            "    top = higher",
            "$last = $last + powers + top",
        ]
    return [
        f"top = ntl.full(out.dtype.shape, {scene.random.choice([-99, 1])}, $T)",
        loop,
        f"    top = ntl.maximum(top, {row})",
        "shift, powers = ntl.max(top), ntl.zeros(out.dtype.shape, $T)",
        loop,
        f"    powers += ntl.exp({row} - shift)",
        "$last = $last + ntl.sum(powers)",
    ]


# The later kinds have many more variants, and so take about half of the time.
WEIGHTS = {
    scalars: 52,
    vectors: 27,
    elementwise: 4,
    tiles: 4.5,
    products: 2.5,
    whole_rows: 4.5,
    row_loops: 5.5,
}
