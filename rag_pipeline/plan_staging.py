"""Gives the `tensorrt` target a server on which to try its plans before they become a bundle."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from build_engines.tensorrt.target import TensorRtTarget
from rag_generator.engines.tensorrt.engine import PlanCall
from rag_generator.engines.tensorrt.server import LOAD_ONE_AT_A_TIME
from rag_generator.errors import EngineError, PipelineError

_USUAL_PLACES = ("tritonserver", "/opt/tritonserver/bin/tritonserver")
_CALL_SECONDS = 600


def tensorrt_target(tritonserver: str | Path | None) -> TensorRtTarget:
    return TensorRtTarget(StagedServer(tritonserver))


class StagedServer:
    def __init__(self, tritonserver: str | Path | None) -> None:
        self._places = (str(tritonserver),) if tritonserver else _USUAL_PLACES
        self._program = next(filter(None, map(shutil.which, self._places)), None)

    def missing(self) -> list[str]:
        from rag_pipeline.launcher.command import is_embedded

        if not is_embedded(self._program):
            return []
        return [
            f"a tritonserver with the TensorRT backend (not {self._places[-1]}; name it with --tritonserver)"
        ]

    @contextmanager
    def serve(self, repository: Path) -> Iterator[PlanCall]:
        """Caches cross loopback at each step, over gRPC because Triton's HTTP takes 64 MB at most.

        The repository has no bundle yet, so no setting turns CUDA graphs on for the golden results.
        """
        from rag_pipeline.client.transport import open_transport
        from rag_pipeline.launcher import Server

        with (
            Server(repository, tritonserver=self._program, extra_args=[LOAD_ONE_AT_A_TIME]) as server,
            closing(
                open_transport(f"grpc://{server.grpc_address}", {}, None, _CALL_SECONDS, retries=0)
            ) as transport,
        ):

            def call(model: str, inputs: Mapping[str, Any]) -> Mapping[str, Any]:
                try:
                    return transport.infer(model, inputs)
                except PipelineError as error:
                    raise EngineError(f"{model} failed on the staged server: {error}") from None

            yield call
