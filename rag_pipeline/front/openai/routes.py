"""/v1."""

import asyncio
import contextlib
import json
import time
from collections.abc import AsyncGenerator
from functools import partial

from aiohttp import web

from rag_pipeline.client import Answer, AsyncClient, PipelineError
from rag_pipeline.client.tracing import traced
from rag_pipeline.front.bodies import BodyReader
from rag_pipeline.front.json_guards import SLICE_BYTES
from rag_pipeline.front.openai.bodies import MODEL, check_model
from rag_pipeline.front.openai.errors import as_refusal
from rag_pipeline.front.openai.replies import ChatReply, CompletionReply, Json, Reply
from rag_pipeline.front.openai.requests import MAX_BODY_BYTES, read_request
from rag_pipeline.front.refusal import json_response

_STREAM_HEADERS = {
    "Content-Type": "text/event-stream",
    "Cache-Control": "no-cache",
    "X-Accel-Buffering": "no",  # nginx would hold pieces back
}


class OpenAiRoutes:
    def __init__(self, client: AsyncClient, bodies: BodyReader) -> None:
        self._client = client
        self._bodies = bodies.at_most(MAX_BODY_BYTES, "the most that /v1 takes")
        self._model = {
            "id": MODEL,
            "object": "model",
            "created": int(time.time()),
            "owned_by": "rag-pipeline",
        }

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/v1/models", self._list_models),
            web.get("/v1/models/{model:.+}", self._show_model),
            web.post("/v1/completions", partial(self._complete, CompletionReply)),
            web.post("/v1/chat/completions", partial(self._complete, ChatReply)),
        ]

    async def _list_models(self, _: web.Request) -> web.Response:
        return json_response({"object": "list", "data": [self._model]})

    async def _show_model(self, request: web.Request) -> web.Response:
        check_model(request.match_info["model"])
        return json_response(self._model)

    async def _complete(self, kind: type[Reply], request: web.Request) -> web.StreamResponse:
        read = partial(read_request, body := await self._bodies.read(request), kind.question_field)
        asked = read() if len(body) <= SLICE_BYTES else await asyncio.to_thread(read)
        reply, passages = kind(asked), asked.passages
        try:
            with traced(reply.id, callers_id(request)):
                if asked.is_streamed:
                    items = self._client.stream(asked.questions[0], passages, **asked.options)
                    return await self._stream(request, reply, items)
                contexts = None if passages is None else [passages] * len(asked.questions)
                answers = await self._client.ask_many(asked.questions, contexts, **asked.options)
        except PipelineError as error:
            raise as_refusal(error, kind.question_field, self._client.transport.url) from None
        return json_response(reply.whole(answers))

    async def _stream(
        self, request: web.Request, reply: Reply, items: AsyncGenerator[str | Answer, None]
    ) -> web.StreamResponse:
        response = web.StreamResponse(headers=_STREAM_HEADERS)
        async with contextlib.aclosing(items):
            first = await anext(items)  # before the headers, so that a refusal has its own status
            with contextlib.suppress(ConnectionError):
                await response.prepare(request)
                try:
                    await response.write(_events(*reply.chunks(first)))
                    async for item in items:
                        await response.write(_events(*reply.chunks(item)))
                    await response.write(b"data: [DONE]\n\n")
                except PipelineError as error:
                    refusal = as_refusal(error, reply.question_field, self._client.transport.url)
                    await response.write(_events(refusal.for_openai()))
        return response


def callers_id(request: web.Request) -> str:
    return request.headers.get("X-Request-Id", "").encode("ascii", "backslashreplace").decode()


def _events(*bodies: Json) -> bytes:
    return "".join(f"data: {json.dumps(body)}\n\n" for body in bodies).encode()
