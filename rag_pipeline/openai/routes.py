"""The web application."""

import contextlib
import json
import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from functools import partial

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from rag_generator.errors import SERVER_FAULT
from rag_pipeline.client import Answer, AsyncClient, PipelineError
from rag_pipeline.openai.errors import ApiError, api_error
from rag_pipeline.openai.replies import ChatReply, CompletionReply, Json, Reply
from rag_pipeline.openai.requests import MODEL, check_model, read_request


class Routes:
    """An ASGI application. Once `is_stopping` is set, it finishes what it has and refuses the rest."""

    def __init__(self, client: AsyncClient, max_body_bytes: int) -> None:
        self.is_stopping = False
        self._max_body_bytes = max_body_bytes
        self._client = client
        self._model = {
            "id": MODEL,
            "object": "model",
            "created": int(time.time()),
            "owned_by": "rag-pipeline",
        }
        self._application = Starlette(
            routes=[
                Route("/v1/models", self._list_models),
                Route("/v1/models/{model:path}", self._show_model),
                Route("/v1/completions", partial(self._complete, CompletionReply), methods=["POST"]),
                Route("/v1/chat/completions", partial(self._complete, ChatReply), methods=["POST"]),
            ],
            exception_handlers=dict.fromkeys((ApiError, HTTPException, Exception), _refuse),
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self.is_stopping:
            refusal = _error_response(
                ApiError(503, "The server is stopping; try again."), {"Connection": "close"}
            )
            # Closing with the body unread would reset the connection, and lose this reply.
            with contextlib.suppress(ApiError):
                await _body(Request(scope, receive), self._max_body_bytes)
            await refusal(scope, receive, send)
        else:
            await self._application(scope, receive, send)

    async def _list_models(self, _: Request) -> Response:
        return _json_response({"object": "list", "data": [self._model]})

    async def _show_model(self, request: Request) -> Response:
        check_model(request.path_params["model"])
        return _json_response(self._model)

    async def _complete(self, kind: type[Reply], request: Request) -> Response:
        asked = read_request(await _body(request, self._max_body_bytes), kind.question_field)
        reply, passages = kind(asked), asked.passages
        try:
            if asked.is_streamed:
                items = self._client.stream(asked.questions[0], passages, **asked.options)
                # The first item comes before the headers, so that a refusal has its own status.
                events = self._events(reply, await anext(items), items)
                return StreamingResponse(events, 200, _STREAM_HEADERS, "text/event-stream")
            contexts = None if passages is None else [passages] * len(asked.questions)
            answers = await self._client.ask_many(asked.questions, contexts, **asked.options)
        except PipelineError as error:
            raise api_error(error, kind.question_field, self._client.transport.url) from None
        return _json_response(reply.whole(answers))

    async def _events(
        self, reply: Reply, first: str | Answer, rest: AsyncGenerator[str | Answer, None]
    ) -> AsyncIterator[str]:
        try:
            async with contextlib.aclosing(rest):
                yield "".join(map(_event, reply.chunks(first)))
                async for item in rest:
                    yield "".join(map(_event, reply.chunks(item)))
        except PipelineError as error:
            yield _event(api_error(error, reply.question_field, self._client.transport.url).body)
        else:
            yield "data: [DONE]\n\n"


_STREAM_HEADERS = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}  # nginx would hold pieces back


async def _body(request: Request, most: int) -> bytes:
    chunks, size = [], 0
    try:
        async for chunk in request.stream():
            if (size := size + len(chunk)) > most:
                message = f"The body is over the limit of {most:,} bytes; send less text."
                raise ApiError(413, message, code="request_too_large")
            chunks.append(chunk)
    except ClientDisconnect:
        raise ApiError(400, "The body was cut off; send it again.") from None
    return b"".join(chunks)


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, ApiError):
        return _error_response(error)
    if isinstance(error, HTTPException):
        message = (
            f"There is no {request.method} {request.scope['path'][:200]}; "
            "use GET /v1/models, POST /v1/completions or POST /v1/chat/completions."
        )
        return _error_response(ApiError(error.status_code, message, code="unknown_url"), error.headers)
    return _error_response(ApiError(500, f"The OpenAI routes failed. {SERVER_FAULT}"))


def _error_response(error: ApiError, headers: Mapping[str, str] | None = None) -> Response:
    return _json_response(error.body, error.status, headers)


def _json_response(body: Json, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    # Escaped to ASCII, since an error may quote a lone surrogate.
    return Response(json.dumps(body), status, headers, "application/json")


def _event(body: Json) -> str:
    return f"data: {json.dumps(body)}\n\n"
