"""What `serve`, `ask` and `eval` share: the options that choose a server, and a server of their own."""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rag_generator.errors import BadInputError, PipelineError, UnavailableError
from rag_pipeline.cli.progress import bar, note

if TYPE_CHECKING:
    from rag_pipeline.client import Client
    from rag_pipeline.reader import Reader

UrlOption = Annotated[
    str | None,
    typer.Option("--url", metavar="URL", help="http(s):// or grpc(s)://. Without it, a server is started."),
]
RepositoryOption = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR",
        help="A repository from `rag-pipeline build`. Without it, the default is built once and kept "
        "under XDG_CACHE_HOME.",
    ),
]
TritonserverOption = Annotated[
    Path | None,
    typer.Option(
        metavar="PATH",
        envvar="RAG_PIPELINE_TRITONSERVER",
        help="Run this tritonserver, not the embedded one.",
    ),
]
ThreadsOption = Annotated[
    int | None,
    typer.Option(min=1, max=1024, metavar="N", help="Engine threads. By default, the cores that it may use."),
]


def chosen_repository(repository: Path | None) -> Path:
    """`repository`, or the default one, which is built if need be."""
    if repository is not None:
        return repository
    from rag_pipeline.cli.default_repository import default_repository

    return default_repository()


def chosen_server(
    url: str | None,
    *,
    headers: list[str] | None,
    cacert: Path | None,
    timeout: float,
    repository: Path | None,
    tritonserver: Path | None,
    threads: int | None,
) -> contextlib.AbstractContextManager["Client | Reader"]:
    """A client of the server at `url`, or of one that starts when this is entered. Or else a Reader."""
    from rag_pipeline.cli.connection import connect

    if url is None and tritonserver is None and not _has_embedded_server():
        return _own_reader(repository, threads)
    if url is None:
        return _own_server(repository, tritonserver, threads, timeout)
    if repository or threads:
        raise BadInputError(
            "--repository and --threads are not for a server at --url; leave one of them out."
        )
    return connect(url, headers, cacert, timeout)


def _has_embedded_server() -> bool:
    from rag_pipeline.launcher.embedded import check_prerequisites

    try:
        check_prerequisites()
    except PipelineError:
        return False
    return True


@contextlib.contextmanager
def _own_reader(repository: Path | None, threads: int | None) -> Iterator["Reader"]:
    from rag_pipeline.reader import Reader

    folder = chosen_repository(repository)
    with bar("Loading the model in this process, since the embedded server cannot run here"):
        reader = Reader(folder, threads=threads)
    with reader:
        yield reader


@contextlib.contextmanager
def _own_server(
    repository: Path | None, tritonserver: Path | None, threads: int | None, timeout: float
) -> Iterator["Client"]:
    from rag_pipeline.client import Client
    from rag_pipeline.launcher import Server
    from rag_pipeline.launcher.log import warnings_in
    from rag_pipeline.launcher.watch import Watch

    server = Server(chosen_repository(repository), tritonserver=tritonserver, threads=threads)
    faults: list[str] = []

    def end_on_fault() -> None:
        if fault := watch.wait_for_fault():
            faults.append(fault)
            server.process.kill()  # which fails the calls that wait

    with contextlib.ExitStack() as stack:
        with bar("Starting a server"):
            stack.enter_context(server)
        for warning in warnings_in(server.log_text()):
            note(warning)
        watch = stack.enter_context(Watch(server))
        threading.Thread(target=end_on_fault, daemon=True).start()
        try:
            yield stack.enter_context(Client(server.url, timeout=timeout))
        except PipelineError:
            if faults:
                raise UnavailableError(f"{faults[0]}. Run the command again.") from None
            raise
