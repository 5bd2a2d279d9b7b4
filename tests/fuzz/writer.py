"""Writes random, well-typed code by filling in the templates of `forms.py`."""

import contextlib
import re
from dataclasses import dataclass, replace

from fuzz import forms
from fuzz.tilings import lanes_for

_KINDS_THAT_FIT = {"int": ("int",), "long": ("int", "long"), "float": ("int", "float")}


@dataclass(frozen=True)
class Variable:
    name: str
    kind: str
    is_block: bool = False
    is_mutable: bool = False
    is_exact_type: bool = True
    """False for a Python number or a narrower dtype, which only an operation brings to its kind."""
    is_parameter: bool = False


class Writer:
    """A scene sets the variables that are in scope, and adds the forms that suit its tiling."""

    def __init__(self, random, float_type, main_kind, without):
        self.random, self.main_kind, self.without = random, main_kind, without
        self.dtypes = {"int": "int32", "long": "int64", "float": float_type}
        self.variables, self.helpers, self.tags = [], [], set()
        self.block_size = None
        """None where there are only scalars."""
        self.expressions, self.statements = list(forms.EXPRESSIONS), list(forms.STATEMENTS)
        self.own_expressions, self.own_statements = [], []
        self.own_tests = forms.APPLICATION_TESTS
        self.budget = 0
        """How many more statements to write, before only the plainest are chosen."""
        self._count = self._nesting = 0
        self._in_loop = self._in_helper = False

    def choose(self, table, kind="int", is_block=False):
        shape = "block" if is_block else "scalar"
        table = [
            x
            for x in table
            if kind in x.kinds and x.shape in (None, shape) and self.without.isdisjoint(x.tags)
        ]
        (form,) = self.random.choices(table, [x.weight for x in table])
        self.tags.update(form.tags)
        return form.text

    def fresh(self, stem):
        self._count += 1
        return f"{stem}{self._count}"

    def expression(self, kind, is_block, depth=1):
        """A run-time value of just this type and shape."""
        is_block = is_block and self.block_size is not None
        if kind != "bool" and (depth <= 0 or self.random.random() < 0.25):
            return self._leaf(kind, is_block)
        table = self.expressions + self.own_expressions
        if depth <= 0:
            table = [x for x in table if "$C" not in x.text]
        if self._in_helper or self.budget <= 0:
            table = [x for x in table if "$pure" not in x.text]
        return self.fill(self.choose(table, kind, is_block), kind, is_block, depth - 1, {})

    def operand(self, kind, is_block, depth):
        chance = self.random.random()
        if chance < 0.3:
            return self.constant(kind)
        if chance > 0.75:
            return self.expression(kind, is_block and self.random.random() < 0.6, depth)
        fits = [x for x in self.variables if x.kind in _KINDS_THAT_FIT[kind]]
        return self._recent([x for x in fits if is_block or not x.is_block]).name

    def constant(self, kind):
        choices = ["2", "3", "-1", "-5", "SCALE"]
        if kind == "float":
            choices += ["0.5", "-1.5", "2.0", "0.25"]
            # Any use of such a constant in float64 must keep all its digits.
            if self.dtypes[kind] == "float32" or "mended" not in self.without:
                choices += ["0.1"] * (4 if self.dtypes[kind] == "float64" else 1)
        return self.random.choice(choices)

    def test(self, depth):
        chance = self.random.random()
        if chance < 0.2:
            return self.choose(forms.COMPILE_TIME_TESTS + self.own_tests)
        if chance < 0.4 and not self._in_helper:
            return self.random.choice(["flag", "flag", "not flag", "n"])
        return self.expression("bool", False, depth)

    def fill(self, text, kind, is_block, depth, names):
        """Fill in one line. `names` keeps the variables that the lines of a form share."""
        values = {"E": (kind, is_block), "B": (kind, True), "S": (kind, False)}
        values |= {"I": ("int", is_block), "F": ("float", is_block), "C": ("bool", is_block)}
        values |= {"int": ("int", False), "A": (self.random.choice(["int", "float"]), is_block)}
        words = {
            "if": lambda: self.test(depth),
            "O": lambda: self.operand(kind, is_block, depth),
            "K": lambda: self.constant(kind),
            "k": lambda: self.random.randint(1, 3),
            "T": lambda: f"ntl.{self.dtypes[kind]}",
            "P": lambda: self.random.choice(["x", "y", "(x + y)"]),
            "size": lambda: self.block_size,
            "lanes": lambda: lanes_for(self.block_size),
            "pure": lambda: self._helper(kind, is_block, edits=False),
            "edit": lambda: self._helper(kind, is_block, edits=True),
        }

        def word(match):
            if match[1] in values:
                return self.expression(*values[match[1]], depth)
            return str(words[match[1]]()) if match[1] in words else names[match[1]]

        return re.sub(r"\$([A-Za-z]+\d?)", word, text)

    def statement(self, table=None):
        """The lines of one statement, and of any that it needs before it."""
        self.budget -= 1
        kind = (
            self.main_kind if self.random.random() < 0.8 else self.random.choice(["int", "float"])
        )
        is_block = self.block_size is not None and self.random.random() < 0.75
        # What a nested statement does only shows if it assigns to a variable from outside.
        if self._nesting and (outer := [x for x in self.variables if x.is_mutable]):
            variable = self._recent(outer)
            kind, is_block = variable.kind, variable.is_block
        text = self.choose(table or self._statement_forms(), kind, is_block)
        return self.write(text, kind, is_block)

    def write(self, text, kind, is_block):
        lines, names, later = [], {}, []
        for word in dict.fromkeys(re.findall(r"\$((?:new|old|tmp)\d?|i\b)", text)):
            same = [x for x in self.variables if (x.kind, x.is_block) == (kind, is_block)]
            free = [x for x in same if x.is_mutable and x.name not in names.values()]
            if word.startswith("old") and free:
                names[word] = self._recent(free).name
                continue
            names[word] = self.fresh({"t": "t", "i": "i"}.get(word[0], "v"))
            variable = Variable(names[word], kind, is_block, is_mutable=True)
            if word.startswith("old"):
                lines.append(f"{variable.name} = {self.expression(kind, is_block, 0)}")
                self.variables.append(variable)
            elif word.startswith("new"):
                later.append(variable)
        if re.search(r"\$(body|loop)", text) and not any(x.is_mutable for x in self.variables):
            lines += self.write("$new = $E", kind, is_block)

        for line in text.split("\n"):
            code = line.lstrip()
            indent = line.removesuffix(code)
            counter = [Variable(names["i"], "int", is_exact_type=False)] if "i" in names else []
            with self.scope(counter if indent else []):
                if code in ("$body", "$loop"):
                    is_plain_loop = "i" in names and code == "$body"
                    inner = self.suite(code == "$loop" or (self._in_loop and not is_plain_loop))
                else:
                    inner = [self.fill(code, kind, is_block, self.random.choice([0, 1, 1]), names)]
            lines += [indent + x for x in inner]
            defined = [x for x in later if not indent and re.search(rf"\b{x.name}\b", inner[0])]
            self.variables += defined
            later = [x for x in later if x not in defined]
        self.variables += later
        return lines

    def suite(self, in_loop):
        outer, self._in_loop = self._in_loop, in_loop
        self._nesting += 1
        count = 1 + (self.budget > 1 and self.random.random() < 0.5)
        before = len(self.variables)
        lines = [line for _ in range(count) for line in self.statement()]
        # Its own variables end with it, so they go into one from outside.
        if own := self.variables[before:]:
            fits = [x for x in self.variables[:before] if x.is_mutable]
            if fits := [x for x in fits if x.is_block >= own[-1].is_block]:
                target = self._recent(fits)
                lines.append(f"{target.name} += {self.converted(own[-1], target.kind)}")
        self._nesting -= 1
        self._in_loop = outer
        return lines

    @contextlib.contextmanager
    def scope(self, variables):
        outer, self.variables = self.variables, self.variables + variables
        yield
        self.variables = outer

    def converted(self, variable, kind):
        if variable.kind == kind and variable.is_exact_type:
            return variable.name
        return f"{variable.name}.to(ntl.{self.dtypes[kind]})"

    def _statement_forms(self):
        table = self.statements + self.own_statements + (forms.JUMPS if self._in_loop else [])
        if self.budget <= 0 or self._nesting >= 2:
            table = [x for x in table if not re.search(r"\$(body|loop|edit|pure)|for ", x.text)]
        if self._in_helper:
            table = [x for x in table if not re.search(r"\$edit|\bflag\b|\bstep\b", x.text)]
            table = [replace(x, text=re.sub(r"(?<![\w$])n\b", "count", x.text)) for x in table]
        return table

    def _recent(self, variables):
        return self.random.choices(variables, range(2, len(variables) + 2))[0]

    def _leaf(self, kind, is_block):
        same = [x for x in self.variables if x.is_block == is_block]
        same = [x for x in same if x.is_exact_type or x.is_parameter]
        exact = [x for x in same if x.kind == kind]
        variable = self._recent(exact if exact and self.random.random() < 0.85 else same)
        return self.converted(variable, kind)

    def _helper(self, kind, is_block, edits):
        name, outer = self.fresh("edit" if edits else "compute"), vars(self).copy()
        self.own_expressions, self.own_statements, self.own_tests = [], [], []
        self._in_helper, self._in_loop, self._nesting, self.budget = True, False, 1, 2
        self.variables = [Variable("count", "int"), Variable("a", kind, is_block, edits)]
        # Without a block, a helper has nothing to reduce.
        if not is_block:
            self.expressions = [x for x in self.expressions if "$B" not in x.text]
        if edits:
            self.variables.insert(1, Variable("b", kind, is_block))
            signature = "a, b, count"
            text = self.random.choice(["a = a + $E\nreturn $E", "$body\nreturn a - b"])
        else:
            self.variables.insert(0, Variable("factor", "int", is_exact_type=False))
            signature = "a, count, factor=2"
            early = "if $if:\n    return $E\nreturn a * factor + count * SCALE"
            text = self.random.choice(["return a * factor - $E", early, "$body\nreturn $old + a"])
        lines = self.write(text, kind, is_block)
        self.helpers.append("\n    ".join([f"def {name}({signature}):", *lines]))
        vars(self).update(outer, _count=self._count, budget=outer["budget"] - 1)
        return name
