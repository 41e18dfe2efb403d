"""`rag-pipeline serve`."""

import contextlib
import importlib
import sys
from typing import Annotated

import typer

from rag_generator.errors import PipelineError
from rag_pipeline.api_key import KEY_VARIABLE, take_server_key
from rag_pipeline.cli.local_server import (
    RepositoryOption,
    ThreadsOption,
    TritonserverOption,
    chosen_repository,
)
from rag_pipeline.cli.progress import note, printable
from rag_pipeline.cli.signals import Interrupted, raise_on_signals
from rag_pipeline.front.access import check_triton_arguments, choose_access, is_loopback
from rag_pipeline.front.grpc_settings import take_grpc_settings
from rag_pipeline.launcher import Server, limits
from rag_pipeline.launcher.command import CLOSED_APIS
from rag_pipeline.launcher.embedded import check_prerequisites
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
        int | None, typer.Option(metavar="N", help="A further port, with /v1 alone. 0 picks a free one.")
    ] = None,
    guarded_elsewhere: Annotated[
        bool,
        typer.Option(
            "--guarded-elsewhere",
            help="Offer an index beyond loopback with no key: a proxy or firewall guards it.",
        ),
    ] = False,
) -> None:
    """Run tritonserver in the foreground, until Ctrl-C or SIGTERM.

    The HTTP port has Triton's /v2, OpenAI's /v1, and a question page. Set RAG_PIPELINE_API_KEY to lock it.

    Try it with: rag-pipeline ask "When did it open?" --context passage.txt --url http://127.0.0.1:8000

    When told to stop, it finishes the requests in flight and exits 0. If a model's process dies or hangs, it
    ends the server and exits 1, so run it under something that restarts it.
    """

    def echo(line: str) -> None:
        if verbose or triton_arg or not is_noise(line):
            sys.stderr.write(printable(line))

    ports = {"http": http_port, "grpc": grpc_port, "metrics": metrics_port}
    if openai_port is not None:
        ports["openai"] = openai_port
    if tritonserver is None:
        check_prerequisites()  # before minutes of downloading and building
    key = take_server_key()
    raise_on_signals()
    limits.prepare_for_front()
    # A signal is let through while starting, and a second one while draining.
    with contextlib.suppress(Interrupted), contextlib.ExitStack() as stack:
        grpc_settings, triton_arguments = take_grpc_settings(triton_arg or ())
        holders = reserve_ports(host, ports, stack)
        ports, address = port_numbers(holders), holders["http"].getsockname()[0]
        folder = chosen_repository(repository)
        access = choose_access(key, folder, address, guarded_elsewhere)
        check_triton_arguments(access, triton_arguments)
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
            meanwhile=lambda: importlib.import_module("rag_pipeline.front.server"),
        )
        stack.enter_context(server)
        watch = stack.enter_context(Watch(server, hang_seconds))
        if fault := watch.wait_for_first_step():
            raise PipelineError(f"The server did not become ready. {fault}")
        from rag_pipeline.front.server import Front, FrontSettings

        settings = FrontSettings(max_request_mib << 20, access, grpc_settings, watch.is_ready)
        front = stack.enter_context(Front(server, holders, settings))
        local, scheme = local_address(address), "grpcs" if grpc_settings.credentials else "grpc"
        lines = [
            f"Ready: http://{local}:{ports['http']}, {scheme}://{local}:{ports['grpc']}, "
            f"metrics at {server.metrics_url}",
            f"Ask in a browser: http://{local}:{ports['http']}/",
            f"OpenAI's routes: http://{local}:{ports.get('openai', ports['http'])}/v1",
        ]
        if key:
            lines.append("Requests need the key.")
        elif not (is_loopback(address) or guarded_elsewhere):
            lines.append(f"Whoever can reach {host} may call it; set {KEY_VARIABLE} to lock it.")
        try:
            note("\n".join(lines))
            fault = watch.wait_for_fault()
            raise PipelineError(f"{fault}. The server was stopped so that no client waits; start it again.")
        except Interrupted:
            note("Finishing the requests in flight; Ctrl-C again stops at once.")
        if not drain(server, front.drain, drain_seconds):
            note(f"Requests were still running after {drain_seconds} s (--drain-seconds), and were cut off.")
    note("Stopped.")
