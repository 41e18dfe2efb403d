"""Finds the command, and turns errors into one message and an exit status."""

import importlib
import sys

import typer

from generator.errors import PipelineError

# Command -> the module of `rag_pipeline.cli` that holds a function of the same name.
_COMMANDS = {
    "ask": "ask",
    "serve": "serve",
    "build": "build",
    "verify": "verify",
    "extract": "extract",
    "check": "check",
    "compare": "compare",
    "push": "store",
    "pull": "store",
}


def _show_version(wanted: bool) -> None:
    if wanted:
        from generator.version import PRODUCT_VERSION

        print(PRODUCT_VERSION)
        raise typer.Exit


def _overview(
    _version: bool = typer.Option(
        False, "--version", callback=_show_version, is_eager=True, help="Print the version."
    ),
) -> None:
    """Answer questions from retrieved passages, with the same bits on every replica.

    Start with: rag-pipeline ask "When did it open?" --context passage.txt

    Exit status: 0 fine, 1 the thing checked is wrong, 2 bad usage or input, 3 could not tell.
    """


def main() -> None:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_overview)
    # Importing only the command named keeps probes and `extract` quick.
    for name in [name for name in sys.argv[1:2] if name in _COMMANDS] or _COMMANDS:
        module = importlib.import_module(f"rag_pipeline.cli.{_COMMANDS[name]}")
        app.command(name)(getattr(module, name))
    try:
        app(prog_name="rag-pipeline")
    except PipelineError as error:
        print(f"rag-pipeline: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
