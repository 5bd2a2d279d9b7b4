"""Runs a program's own source on NumPy, as docs/language.md says. It uses none of the compiler."""

import ast
import functools
import math
import operator
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from fuzz import library
from fuzz.blocks import BOOL, Block, UndefinedError, arithmetic, as_block, compare, convert
from fuzz.memory import Array, Pointer, Reference, View

_MOST_STATEMENTS = 2000

_ARITHMETIC = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.MatMult: operator.matmul,
}
_COMPARISONS = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def evaluate(program, arguments):
    """Run a call, and return the `Array` that each array argument has become, by name."""
    launch = SimpleNamespace(program=0, grid=(), statements=0)
    arrays, values = {}, []
    for parameter in program.parameters:
        value = arguments[parameter.name]
        if parameter.tiling is not None:
            value = value.reshape(parameter.tiling.seen_as(value.shape))
            arrays[parameter.name] = Array(value, parameter.other, parameter.is_shared, launch)
            launch.grid = launch.grid or parameter.tiling.grid(value.shape)
            value = View(arrays[parameter.name], parameter.tiling)
        elif parameter.dtype is not None:
            value = convert(value, np.dtype(parameter.dtype))
        values.append(value)

    ntl = SimpleNamespace(**vars(library.ntl), program_id=lambda axis: as_block(launch.program))
    module = _Frame(launch, library.GLOBALS | {"ntl": ntl})
    with np.errstate(all="ignore"):
        module.run(ast.parse(program.text).body)
        module.globals |= {name: variable.value for name, variable in module.variables.items()}
        for number in range(math.prod(launch.grid)):
            launch.program, launch.statements = number, 0
            module.invoke(module.globals["application"], list(map(_Variable, values)), {})
    return arrays


@dataclass
class _Variable:
    """A helper that is given a variable shares this object with its caller."""

    value: object = None
    is_loop_variable: bool = False
    """If so it may name a parameter, but assigning to it stores nothing."""


class _Frame:
    def __init__(self, launch, globals):
        self.launch, self.globals = launch, globals
        self.variables = {}
        self.result = None

    def invoke(self, function, arguments, keywords):
        frame, names = _Frame(self.launch, self.globals), [x.arg for x in function.args.args]
        for name, default in zip(reversed(names), reversed(function.args.defaults), strict=False):
            frame.variables[name] = _Variable(frame.value(default))
        frame.variables |= dict(zip(names, arguments, strict=False)) | keywords
        frame.run(function.body)
        return frame.result

    def run(self, statements):
        """Return the `break`, `continue` or `return` that cut the statements short, if one did."""
        for node in statements:
            self.launch.statements += 1
            if self.launch.statements > _MOST_STATEMENTS:
                raise UndefinedError("the program runs too long")
            if jump := self._statement(node):
                return jump
        return None

    def _statement(self, node):
        match node:
            case ast.Assign(targets, value):
                value = self.value(value)
                for target in targets:
                    self._assign(target, value)
            case ast.AnnAssign(target, _, value):
                self._assign(target, self.value(value))
            case ast.AugAssign(target, operation, value):
                place = self._place(target)
                result = _binary(operation, _loaded(place), self.value(value))
                if isinstance(target, ast.Name):
                    self._assign(target, result)
                else:
                    place.store(result)
            case ast.Expr(value):
                self.value(value)
            case ast.If(test, body, orelse):
                return self.run(body if self.value(test) else orelse)
            case ast.For(target, items, body):
                return self._loop((self._bind(target, x) for x in self._items(items)), body)
            case ast.While(test, body):
                return self._loop(iter(lambda: bool(self.value(test)), False), body)
            case ast.FunctionDef(name):
                self.variables[name] = _Variable(node)
            case ast.Return(value):
                self.result = value and self.value(value)
                return node
            case ast.Break() | ast.Continue():
                return node
            case _ if not isinstance(node, ast.Pass):
                raise NotImplementedError(ast.unparse(node))
        return None

    def _items(self, node):
        """Parameters in a loop's header are named, and not loaded."""
        match node:
            case ast.Tuple(items):
                return tuple(map(self._place, items))
            case ast.Call(ast.Name("zip"), columns):
                return zip(*map(self._items, columns), strict=False)
        return self.value(node)

    def _loop(self, turns, body):
        for _ in turns:
            if isinstance(self.run(body), ast.Break):
                break

    def _bind(self, target, value):
        for node in ast.walk(target):
            if isinstance(node, ast.Name):
                self.variables[node.id] = _Variable(is_loop_variable=True)
        self._assign(target, value)

    def _assign(self, target, value):
        match target:
            case ast.Tuple(parts):
                for part, item in zip(parts, value, strict=True):
                    self._assign(part, item)
            case ast.Name(name):
                variable = self.variables.setdefault(name, _Variable())
                if isinstance(variable.value, Reference) and not variable.is_loop_variable:
                    variable.value.store(value)
                else:
                    variable.value = value
            case _:
                self._place(target).store(value)

    def value(self, node):
        match node:
            case ast.Constant(constant):
                return constant
            case ast.Name() | ast.Attribute() | ast.Subscript():
                return _loaded(self._place(node))
            case ast.BinOp(left, operation, right):
                a, b = self.value(left), self.value(right)
                # In `v + f(v)`, the variable has the value that the helper left in it.
                if isinstance(left, ast.Name) and not isinstance(self._place(left), Reference):
                    a = self.value(left)
                if isinstance(operation, ast.FloorDiv | ast.Mod):
                    _require_one_rounding(node, a, b)
                return _binary(operation, a, b)
            case ast.UnaryOp(operation, operand):
                return _unary(operation, self.value(operand))
            case ast.Compare(first, operations, others):
                values = [self.value(x) for x in (first, *others)]
                return _join(ast.And(), map(_comparison, operations, values, values[1:]))
            case ast.BoolOp(operation, operands):
                return _join(operation, map(self.value, operands))
            case ast.IfExp(test, body, orelse):
                return self.value(body if self.value(test) else orelse)
            case ast.Tuple(items):
                return tuple(map(self.value, items))
            case ast.List(items):
                return list(map(self.value, items))
            case ast.Slice(None, None, None):
                return slice(None)
            case ast.ListComp(item, [loop]) | ast.GeneratorExp(item, [loop]):
                turns = (self._bind(loop.target, x) for x in self.value(loop.iter))
                return [self.value(item) for _ in turns]
            case ast.Call():
                return self._call(node)
        raise NotImplementedError(ast.unparse(node))

    def _place(self, node):
        """Like `value`, but a parameter is not loaded."""
        match node:
            case ast.Name(name):
                return self.variables[name].value if name in self.variables else self.globals[name]
            case ast.Subscript(owner, key):
                return self._place(owner)[self.value(key)]
            case ast.Attribute(owner, name):
                owner = self._place(owner)
                if hasattr(owner, name):
                    return getattr(owner, name)
                return functools.partial(getattr(library.ntl, name), _loaded(owner))
        return self.value(node)

    def _call(self, node):
        function = self._place(node.func)
        is_helper = isinstance(function, ast.FunctionDef)
        take = self._shared if is_helper else self.value
        arguments = [take(x) for x in node.args]
        keywords = {x.arg: take(x.value) for x in node.keywords}
        if is_helper:
            return self.invoke(function, arguments, keywords)
        return function(*arguments, **keywords)

    def _shared(self, node):
        place = self._place(node)
        is_variable = isinstance(node, ast.Name) and node.id in self.variables
        if is_variable and not isinstance(place, Reference):
            return self.variables[node.id]
        return _Variable(place)


def _loaded(value):
    return value.load() if isinstance(value, Reference) and value.is_block else value


def _require_one_rounding(node, a, b):
    """Constants round down and the rest towards zero, and a variable might be either."""
    are_numbers = not isinstance(a, Block) and not isinstance(b, Block)
    if are_numbers and a * b < 0 and any(isinstance(x, ast.Name) for x in ast.walk(node)):
        raise UndefinedError("this division depends on what is known at compile time")


def _binary(operation, a, b):
    function = _ARITHMETIC[type(operation)]
    if isinstance(a, Pointer) or not (isinstance(a, Block) or isinstance(b, Block)):
        return function(a, b)
    if function is operator.matmul:
        return library.dot(a, b)
    if function is operator.pow:
        return functools.reduce(functools.partial(arithmetic, operator.mul), [a] * b)
    return arithmetic(function, a, b)


def _unary(operation, value):
    match operation:
        case ast.Not():
            return _comparison(ast.Eq(), value, 0)
        case ast.USub():
            return _binary(ast.Sub(), 0, value)
    is_condition = isinstance(value, Block) and value.dtype == BOOL
    return _binary(ast.BitXor(), value, True if is_condition else -1)


def _comparison(operation, a, b):
    match operation:
        case ast.Is() | ast.IsNot():
            if isinstance(a, Block) and a.dtype == BOOL and b is not None:
                a = bool(a)
            return (a is b) == isinstance(operation, ast.Is)
        case ast.In():
            return _join(ast.Or(), (_comparison(ast.Eq(), a, x) for x in b))
        case ast.Eq() if isinstance(a, tuple):
            equal = functools.partial(_comparison, operation)
            return len(a) == len(b) and _join(ast.And(), map(equal, a, b))
    function = _COMPARISONS[type(operation)]
    are_numbers = not isinstance(a, Block) and not isinstance(b, Block)
    return function(a, b) if are_numbers else compare(function, a, b)


def _join(operation, operands):
    """`and` and `or` work lane by lane, and only a number skips the later operands."""
    is_or = isinstance(operation, ast.Or)
    result = not is_or
    for operand in operands:
        if not isinstance(operand, Block) and bool(operand) == is_or:
            return is_or
        if isinstance(operand, Block):
            result = _binary(ast.BitOr() if is_or else ast.BitAnd(), result, convert(operand, BOOL))
    return result
