"""`rag-pipeline serve`."""

import contextlib
import importlib
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from rag_generator.errors import PipelineError
from rag_pipeline.cli.local_server import (
    RepositoryOption,
    ThreadsOption,
    TritonserverOption,
    chosen_repository,
)
from rag_pipeline.cli.progress import note, printable
from rag_pipeline.cli.signals import Interrupted, raise_on_signals
from rag_pipeline.launcher import Server, limits
from rag_pipeline.launcher.command import CLOSED_APIS
from rag_pipeline.launcher.grpc_settings import take_grpc_settings
from rag_pipeline.launcher.log import is_noise
from rag_pipeline.launcher.ports import local_address, port_numbers, reserve_ports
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
    max_request_mib: Annotated[
        int, typer.Option(min=1, max=2047, metavar="N", help="The largest HTTP body or gRPC message taken.")
    ] = 256,
    triton_arg: Annotated[
        list[str] | None,
        typer.Option(metavar="ARG", help="Passed on to tritonserver, as in --triton-arg=--log-verbose=1."),
    ] = None,
    verbose: Annotated[bool, typer.Option("--verbose", help="Show all of Triton's own log.")] = False,
    openai_port: Annotated[
        int | None, typer.Option(metavar="N", help="Also serve OpenAI's /v1 routes. 0 picks a free port.")
    ] = None,
) -> None:
    """Run tritonserver in the foreground, until Ctrl-C or SIGTERM.

    Try it with: rag-pipeline ask "When did it open?" --context passage.txt --url http://127.0.0.1:8000

    When told to stop, it finishes the requests in flight and exits 0. If a model's process dies or hangs, it
    ends the server and exits 1, so run it under something that restarts it.
    """

    def echo(line: str) -> None:
        if verbose or triton_arg or not is_noise(line):
            sys.stderr.write(printable(line))

    ports = {"http": http_port, "grpc": grpc_port, "metrics": metrics_port}
    max_bytes = max_request_mib << 20
    modules = ["rag_pipeline.launcher.relay"]  # imported while the models load
    if openai_port is not None:
        ports["openai"] = openai_port
        modules.append("rag_pipeline.openai")
    raise_on_signals()
    limits.prepare_to_relay()
    # A signal is let through while starting, and a second one while draining.
    with contextlib.suppress(Interrupted), contextlib.ExitStack() as stack:
        grpc_settings, triton_arguments = take_grpc_settings(triton_arg or ())
        holders = reserve_ports(host, ports, stack)
        ports = port_numbers(holders)
        folder = chosen_repository(repository, tritonserver)
        note(f"Loading {folder}...")
        server = Server(
            folder,
            tritonserver=tritonserver,
            metrics_host=host,
            metrics_port=ports["metrics"],
            threads=threads,
            open_apis=open_api or (),
            extra_args=[f"--exit-timeout-secs={drain_seconds + 5}", *triton_arguments],
            echo=echo,
            meanwhile=lambda: [importlib.import_module(module) for module in modules],
        )
        stack.enter_context(server)
        watch = stack.enter_context(Watch(server, hang_seconds))
        if fault := watch.wait_for_first_step():
            raise PipelineError(f"The server did not become ready. {fault}")
        from rag_pipeline.launcher.relay import Relay

        relay = Relay(server, holders["http"], holders["grpc"], max_bytes, grpc_settings)
        fronts: list[Callable[[], object]] = [stack.enter_context(relay).drain]
        local, scheme = local_address(host), "grpcs" if grpc_settings.credentials else "grpc"
        ready = f"Ready: http://{local}:{ports['http']}, {scheme}://{local}:{ports['grpc']}, "
        ready += f"metrics at {server.metrics_url}"
        if openai_port is not None:
            from rag_pipeline.openai import serving

            routes = stack.enter_context(serving(server.url, host, ports["openai"], max_bytes))
            fronts.append(routes.drain)
            ready += f"\nOpenAI's routes: {routes.url}/v1"
        if not host.startswith(("127.", "localhost")):
            ready += f"\nWhoever can reach {host} may call it; put TLS and authentication in front."
        try:
            note(ready)
            fault = watch.wait_for_fault()
            raise PipelineError(f"{fault}. The server was stopped so that no client waits; start it again.")
        except Interrupted:
            note("Finishing the requests in flight; Ctrl-C again stops at once.")
        if not drain(server, fronts, drain_seconds):
            note(f"Requests were still running after {drain_seconds} s (--drain-seconds), and were cut off.")
    note("Stopped.")
