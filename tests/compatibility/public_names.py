"""Prints the flags and the public Python names of whichever release it imports."""

import contextlib
import dataclasses
import importlib
import inspect
import io
import json
import os
import re
import sys

MODULES = ("extractor", "rag_pipeline.client", "rag_pipeline.launcher", "build_engines.build")  # with __all__
COMMANDS = ("", "ask", "serve", "build", "verify", "extract", "check", "compare", "push", "pull")
# An option's own line in a help panel, and not a mention in another's text.
_OPTION_LINE = re.compile(r"^│ (?:\*  |   )?(--[\w-]+(?:[, ]+--?[a-z][\w-]*)*)", re.MULTILINE)


def flags(command):
    from rag_pipeline.cli.main import main

    sys.argv = ["rag-pipeline", *command.split(), "--help"]
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
        main()
    return sorted(re.findall(r"--?[\w-]+", " ".join(_OPTION_LINE.findall(text.getvalue()))))


def parameters(function):
    """By name: its place if it may be passed by position, and its default if it has one."""
    return {
        name: ({"place": place} if parameter.kind is parameter.POSITIONAL_OR_KEYWORD else {})
        | ({} if parameter.default is parameter.empty else {"default": repr(parameter.default)})
        for place, (name, parameter) in enumerate(inspect.signature(function).parameters.items())
    }


def outline(value):
    if not inspect.isclass(value):
        return {"call": parameters(value)}
    if issubclass(value, Exception):
        return {"bases": {base.__name__: True for base in value.__mro__}}
    if issubclass(value, dict):
        return {"keys": dict.fromkeys(value.__annotations__, True)}
    methods = inspect.getmembers(value, inspect.isfunction)
    fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
    return {
        "call": parameters(value),
        "methods": {name: parameters(method) for name, method in methods if not name.startswith("_")},
        "fields": {field.name: True for field in fields if field.init},
        "properties": {name: True for name, item in inspect.getmembers(value) if isinstance(item, property)},
    }


if __name__ == "__main__":
    os.environ.update(COLUMNS="400", NO_COLOR="1", TERM="dumb", _TYPER_FORCE_DISABLE_TERMINAL="1")
    modules = {name: importlib.import_module(name) for name in MODULES}
    found = {
        "flags": {command: dict.fromkeys(flags(command), True) for command in COMMANDS},
        "python": {
            f"{name}.{item}": outline(getattr(module, item))
            for name, module in modules.items()
            for item in module.__all__
        },
    }
    print(json.dumps(found))
