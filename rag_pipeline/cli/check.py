"""`rag-pipeline check`."""

from typing import Annotated

import typer

from rag_pipeline.cli import progress
from rag_pipeline.cli.connection import CacertOption, HeaderOption
from rag_pipeline.cli.numbers import parse_share
from rag_pipeline.cli.rollout_tables import print_check
from rag_pipeline.cli.slots import DEFAULT_TIMEOUT, JsonOption, open_slot
from rag_pipeline.rollout.check import check as check_slot

_QUICK_TIMEOUT = 10.0


def check(
    url: Annotated[str, typer.Argument(help="http(s)://HOST:PORT or grpc(s)://HOST:PORT.")],
    bundle: Annotated[
        str | None,
        typer.Option(
            metavar="ID",
            help="Fail unless it serves what `push` printed: BUNDLE or BUNDLE+INDEX. Starts will do.",
        ),
    ] = None,
    quick: Annotated[
        bool,
        typer.Option("--quick", help="Only the models' processes, the id and the golden logits: a probe."),
    ] = False,
    min_extracted: Annotated[
        str | None,
        typer.Option(
            metavar="SHARE",
            help="The least share of answers extracted in any mode. By default, the bundle's own less 0.5.",
        ),
    ] = None,
    as_json: JsonOption = False,
    timeout: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="For each request. By default 60, or 10 with --quick."),
    ] = None,
    header: HeaderOption = None,
    cacert: CacertOption = None,
) -> None:
    """Check one live server against its bundle's golden results, and its index.

    Exit status: 0 it passed, 1 it is wrong or broken, 2 bad usage, 3 it is unreachable or slow.
    """
    least = None if min_extracted is None else parse_share(min_extracted, "--min-extracted")
    if timeout is None:
        timeout = _QUICK_TIMEOUT if quick else DEFAULT_TIMEOUT
    with open_slot("The server", url, header, cacert, timeout) as slot:
        report = check_slot(slot, wanted_id=bundle, quick=quick, min_extracted=least, progress=progress.bar)
    if as_json:
        print(report.to_json())
    else:
        print_check(report)
    raise typer.Exit(report.exit_status)
