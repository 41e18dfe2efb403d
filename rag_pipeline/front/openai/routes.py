"""/v1."""

import contextlib
import json
import time
from functools import partial

from aiohttp import web

from rag_pipeline.front.openai.asking import Asker
from rag_pipeline.front.openai.bodies import MODEL, check_model
from rag_pipeline.front.openai.replies import ChatReply, CompletionReply, Json, Reply
from rag_pipeline.front.openai.requests import ApiRequest
from rag_pipeline.front.openai.restated import restated
from rag_pipeline.front.refusal import RefusalError, json_response

_DONE = b"data: [DONE]\n\n"
_STREAM_HEADERS = {
    "Content-Type": "text/event-stream",
    "Cache-Control": "no-cache",
    "X-Accel-Buffering": "no",  # nginx would hold pieces back
}


class OpenAiRoutes:
    def __init__(self, asker: Asker) -> None:
        self._asker = asker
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
            web.post("/v1/completions", partial(self._complete, "prompt", CompletionReply)),
            web.post("/v1/chat/completions", partial(self._complete, "messages", ChatReply)),
        ]

    async def _list_models(self, _: web.Request) -> web.Response:
        return json_response({"object": "list", "data": [self._model]})

    async def _show_model(self, request: web.Request) -> web.Response:
        check_model(request.match_info["model"])
        return json_response(self._model)

    async def _complete(self, field: str, kind: type[Reply], request: web.Request) -> web.StreamResponse:
        reply = kind(asked := await self._asker.read(request, field))
        if all(row.conversation.wants_question for row in asked.rows):
            if not asked.is_streamed:
                return json_response(restated(asked)[0])
            return web.Response(body=_events(*restated(asked)) + _DONE, headers=_STREAM_HEADERS)
        if asked.is_streamed:
            return await self._stream(request, asked, reply)
        return json_response(reply.whole(await self._asker.answers(asked)))

    async def _stream(self, request: web.Request, asked: ApiRequest, reply: Reply) -> web.StreamResponse:
        response = web.StreamResponse(headers=_STREAM_HEADERS)
        async with contextlib.aclosing(self._asker.stream(asked)) as items:
            first = await anext(items)  # before the headers, so that a refusal has its own status
            with contextlib.suppress(ConnectionError):
                await response.prepare(request)
                try:
                    await response.write(_events(*reply.chunks(first)))
                    async for item in items:
                        await response.write(_events(*reply.chunks(item)))
                    await response.write(_DONE)
                except RefusalError as refusal:
                    await response.write(_events(refusal.for_openai()))
        return response


def _events(*bodies: Json) -> bytes:
    return "".join(f"data: {json.dumps(body)}\n\n" for body in bodies).encode()
