"""Cuts a failing program down, for as long as it stays defined and fails in the same way."""

import ast
import re
from dataclasses import replace

from fuzz import runner
from fuzz.generator import results_of
from fuzz.program import without_unused
from fuzz.workers import Death, run_in_batches

_CANDIDATES_AT_ONCE = 4


def signature(failure):
    """What a smaller program must keep: the kind of failure, and for an error, its gist."""
    gist = "" if failure.kind == "wrong" else failure.message.partition("\n")[0]
    return failure.kind, re.sub(r"`[^`]*`|\w*\d\w*|\[.*\]", "", gist)[:80]


def failure_in(result):
    return (
        runner.Failure("crashed", None, result.cause)
        if isinstance(result, Death)
        else result.failure
    )


def shrink(program, failure, device="cpu", most_tries=120):
    """The smallest program found, and its failure."""
    wanted, tried = signature(failure), {program.text}

    def choose(program, variants):
        return [x for x in variants if failure.variant in (None, runner.name_of(x))]

    def work(cases, announce):
        return runner.check(cases, device, choose, announce)

    def judge(cases):
        for (candidate, _), result in run_in_batches(work, cases, len(cases), 1, device):
            if (found := failure_in(result)) and signature(found) == wanted:
                return candidate, found
        return None

    # A replacement that did not help seldom does later. A deletion may, once nothing needs it.
    useless = set()
    while most_tries > 0:
        cases, cuts = [], []
        for cut, candidate in _smaller(program):
            if cut in useless or candidate.text in tried:
                continue
            try:
                cases.append((candidate, results_of(candidate)))
                cuts.append(cut)
            except Exception:
                continue  # The cut left a name undefined, or the program a race.
            if len(cases) == _CANDIDATES_AT_ONCE:
                break
        if not cases:
            break
        most_tries -= len(cases)
        program, failure = judge(cases) or (program, failure)
        for cut, (candidate, _) in zip(cuts, cases, strict=True):
            tried.add(candidate.text)
            if candidate is program:
                break
            if cut[1]:
                useless.add(cut)
    return program, failure


def _smaller(program):
    """Each program that one cut leaves, smallest first, with words for that cut."""
    tree, found = ast.parse(program.text), {}
    functions = [x for x in tree.body if isinstance(x, ast.FunctionDef)]
    for node in [node for function in functions for node in ast.walk(function)]:
        for name, old in list(ast.iter_fields(node)):
            for cut, new in _cuts(old):
                setattr(node, name, new)
                found[ast.unparse(tree)] = cut
                setattr(node, name, old)
    for text in sorted(found, key=len):
        try:
            pruned, parameters = without_unused(text, program.parameters)
        except SyntaxError:
            continue
        if len(pruned) < len(program.text) and _has_no_loose_names(pruned):
            yield found[text], replace(program, text=pruned, parameters=parameters)


def _cuts(field):
    if isinstance(field, ast.expr):
        yield from (((ast.unparse(field), ast.unparse(x)), x) for x in _stand_ins(field))
    for at, item in enumerate(field if isinstance(field, list) else ()):
        if isinstance(item, ast.stmt):
            options = [[], getattr(item, "body", []), getattr(item, "orelse", [])]
        else:
            options = [[x] for x in _stand_ins(item)]
        for option in options:
            cut = (ast.unparse(item), " ".join(map(ast.unparse, option)))
            yield cut, [*field[:at], *option, *field[at + 1 :]]


def _stand_ins(node):
    match node:
        case ast.BinOp(left, _, right) | ast.IfExp(_, left, right) | ast.Compare(left, _, [right]):
            parts = [left, right]
        case ast.UnaryOp(_, operand):
            parts = [operand]
        case ast.BoolOp(_, parts):
            pass
        case ast.Call(ast.Attribute(owner), arguments):
            parts = [
                x
                for x in (owner, *arguments)
                if not re.fullmatch(r"ntl[.\w]*|math", ast.unparse(x))
            ]
        case ast.Call(ast.Name(name), parts) if name != "range":
            pass
        case ast.Subscript(ctx=ast.Load()):
            parts = []
        case _:
            return []
    return [*parts, ast.Constant(1)]


def _has_no_loose_names(text):
    """The evaluator would miss a name that is only read in a branch that it never takes."""
    nodes = list(ast.walk(ast.parse(text)))
    names = [x for x in nodes if isinstance(x, ast.Name) and re.search(r"\d$", x.id)]
    defined = {x.name for x in nodes if isinstance(x, ast.FunctionDef)}
    return {x.id for x in names} <= defined | {x.id for x in names if isinstance(x.ctx, ast.Store)}
