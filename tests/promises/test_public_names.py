"""What is public stays so: a name may be added to public_names.txt, but none leaves it.

Run this file to print the list as it now is.
"""

import argparse
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import ninetoothed
from ninetoothed import _cli

ROOT = Path(__file__).parents[2]


def with_parameters(name, value):
    is_class = inspect.isclass(value) and not issubclass(value, Warning)
    if not (inspect.isfunction(value) or is_class):
        return name
    signature = inspect.signature(value)
    parameters = (
        each.replace(annotation=each.empty, default=each.empty)
        for each in signature.parameters.values()
    )
    return f"{name}{inspect.Signature(list(parameters))}"


def names_of(module):
    if module.__name__.startswith("ninetoothed.kernels."):
        return ["constexpr_param_grid", "premake", "reference"]
    if hasattr(module, "__all__"):
        return module.__all__
    return [
        name
        for name, value in vars(module).items()
        if not name.startswith("_")
        and not inspect.ismodule(value)
        and getattr(value, "__module__", module.__name__) == module.__name__
    ]


def python_names():
    found = pkgutil.walk_packages(ninetoothed.__path__, "ninetoothed.")
    classes = set()
    for path in ["ninetoothed", *(each.name for each in found if "._" not in each.name)]:
        module = importlib.import_module(path)
        yield path
        for name in names_of(module):
            value = getattr(module, name)
            yield with_parameters(f"{path}.{name}", value)
            classes |= {value} if inspect.isclass(value) else set()
    for kind in classes:
        for name, member in vars(kind).items():
            if not name.startswith("_"):
                yield with_parameters(f"{kind.__name__}.{name}", member)


def cmake_names():
    for file in (ROOT / "cmake").glob("*.cmake"):
        functions = re.findall(r"^function\((nine\w+)(.*?)^end", file.read_text(), re.M | re.S)
        for function, body in functions:
            for kind, keywords in re.findall(r"set\((flags|single|multiple)\s([^)]*)\)", body):
                values = {"flags": "", "single": " <value>", "multiple": " <value>..."}[kind]
                yield from (f"{function}({word}{values})" for word in re.findall(r"\w+", keywords))


def options_of(command, parser):
    yield command
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, inner in action.choices.items():
                yield from options_of(f"{command} {name}", inner)
        elif action.dest != "help" and action.help != argparse.SUPPRESS:
            yield from (f"{command} {x}" for x in action.option_strings or [f"<{action.dest}>"])


def command_names():
    for name in (name for name in _cli._COMMANDS if not name.startswith("_")):
        parser = argparse.ArgumentParser()
        importlib.import_module(f"{_cli.__name__}.{name.replace('-', '_')}").add_arguments(parser)
        yield from options_of(f"ninetoothed {name}", parser)


def public_names():
    return [x for names in (python_names, cmake_names, command_names) for x in sorted(set(names()))]


def test_the_public_names_are_those_listed():
    assert public_names() == Path(__file__).with_name("public_names.txt").read_text().splitlines()


if __name__ == "__main__":
    print(*public_names(), sep="\n")
