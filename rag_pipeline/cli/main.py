"""Finds the command, and turns errors into one message and an exit status."""

import importlib
import logging
import sys
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from rag_pipeline.cli.failures import reporting_failures

# Command -> the module of `rag_pipeline.cli` that holds it, and the function where that has another name.
_COMMANDS = {
    "ask": "ask",
    "serve": "serve",
    "build": "build",
    "index": "index",
    "eval": "evaluate:evaluate",
    "verify": "verify",
    "extract": "extract",
    "check": "check",
    "compare": "compare",
    "push": "store",
    "pull": "store",
    "list": "store:list_bundles",
}


def _show_version(wanted: bool) -> None:
    if wanted:
        from rag_generator.version import PRODUCT_VERSION

        print(PRODUCT_VERSION)
        raise typer.Exit


def _overview(
    _version: bool = typer.Option(
        False, "--version", callback=_show_version, is_eager=True, help="Print the version."
    ),
) -> None:
    """Answer questions from retrieved passages, with the same bits on every replica.

    Start with: rag-pipeline ask "What is the late fee?" --context FOLDER

    Exit status: 0 fine, 1 the thing checked is wrong, 2 bad usage or input, 3 could not tell.
    """


class _Notes(logging.Handler):
    """Shows what the readers of files say: the columns that they used, or an encoding that is in doubt."""

    def emit(self, record: logging.LogRecord) -> None:
        from rag_pipeline.cli.progress import note

        note(record.getMessage())


def _with_bare_flags(parameters: list[Any]) -> list[Any]:
    """Typer would show `<bool>` beside a flag, as if it took a value."""
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_flags(super().get_params(ctx))


class _Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_flags(super().get_params(ctx))


def main() -> None:
    readers = logging.getLogger("rag_evaluation")
    readers.handlers = [_Notes()]
    readers.setLevel(logging.INFO)
    app = typer.Typer(cls=_Group, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_overview)
    with reporting_failures():
        # Importing only the command named keeps probes and `extract` quick.
        for name in [name for name in sys.argv[1:2] if name in _COMMANDS] or _COMMANDS:
            module, _, function = _COMMANDS[name].partition(":")
            app.command(name, cls=_Command)(
                getattr(importlib.import_module(f"rag_pipeline.cli.{module}"), function or name)
            )
        app(prog_name="rag-pipeline")
