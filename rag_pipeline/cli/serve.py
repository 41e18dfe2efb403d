"""`rag-pipeline serve`."""

import sys
from typing import Annotated

import typer

from generator.errors import PipelineError
from rag_pipeline.cli.local_server import (
    RepositoryOption,
    ThreadsOption,
    TritonserverOption,
    chosen_repository,
)
from rag_pipeline.cli.progress import note, printable
from rag_pipeline.cli.signals import Interrupted, raise_on_signals
from rag_pipeline.launcher import Server
from rag_pipeline.launcher.command import CLOSED_APIS
from rag_pipeline.launcher.log import is_noise
from rag_pipeline.launcher.shutdown import DRAIN_SECONDS, drain
from rag_pipeline.launcher.watch import HANG_SECONDS, Watch


def serve(
    repository: RepositoryOption = None,
    tritonserver: TritonserverOption = None,
    host: Annotated[
        str, typer.Option(metavar="H", help="The address to listen on. 0.0.0.0 lets other machines in.")
    ] = "127.0.0.1",
    http_port: Annotated[int, typer.Option(metavar="N", help="0 picks a free port.")] = 8000,
    grpc_port: Annotated[int, typer.Option(metavar="N", help="0 picks a free port.")] = 8001,
    metrics_port: Annotated[
        int, typer.Option(metavar="N", help="For Prometheus. 0 picks a free port.")
    ] = 8002,
    threads: ThreadsOption = None,
    open_api: Annotated[
        list[str] | None,
        typer.Option(metavar="API", help=f"Open an API to every client: {', '.join(CLOSED_APIS)}."),
    ] = None,
    drain_seconds: Annotated[
        int, typer.Option(min=0, metavar="N", help="How long requests in flight get, once told to stop.")
    ] = DRAIN_SECONDS,
    hang_seconds: Annotated[
        int, typer.Option(min=1, metavar="N", help="How long a model may compute without a sign of life.")
    ] = HANG_SECONDS,
    triton_arg: Annotated[
        list[str] | None,
        typer.Option(metavar="ARG", help="Passed on to tritonserver, as in --triton-arg=--log-verbose=1."),
    ] = None,
    verbose: Annotated[bool, typer.Option("--verbose", help="Show all of Triton's own log.")] = False,
) -> None:
    """Run tritonserver in the foreground, until Ctrl-C or SIGTERM.

    Try it with: rag-pipeline ask "When did it open?" --context passage.txt --url http://127.0.0.1:8000

    When told to stop, it finishes the requests in flight and exits 0. If a model's process dies or hangs, it
    ends the server and exits 1, so run it under something that restarts it.
    """

    def echo(line: str) -> None:
        if verbose or triton_arg or not is_noise(line):
            sys.stderr.write(printable(line))

    raise_on_signals()
    try:
        folder = chosen_repository(repository, tritonserver)
        note(f"Loading {folder}...")
        with Server(
            folder,
            tritonserver=tritonserver,
            host=host,
            http_port=http_port,
            grpc_port=grpc_port,
            metrics_port=metrics_port,
            threads=threads,
            open_apis=open_api or (),
            extra_args=[f"--exit-timeout-secs={drain_seconds + 5}", *(triton_arg or ())],
            echo=echo,
        ) as server:
            _run(server, hang_seconds, drain_seconds)
    except Interrupted:
        pass  # while starting, or a second time while draining
    note("Stopped.")


def _run(server: Server, hang_seconds: int, drain_seconds: int) -> None:
    try:
        with Watch(server, hang_seconds) as watch:
            note(f"Ready: {server.url}, grpc://{server.grpc_address}, metrics at {server.metrics_url}")
            if not server.host.startswith(("127.", "localhost")):
                note(f"Whoever can reach {server.host} may call it; put TLS and authentication in front.")
            fault = watch.wait_for_fault()
    except Interrupted:
        note("Finishing the requests in flight; Ctrl-C again stops at once.")
        if not drain(server, drain_seconds):
            note(f"Requests were still running after {drain_seconds} s (--drain-seconds), and were cut off.")
        return
    raise PipelineError(f"{fault}. The server was stopped so that no client waits; start it again.")
