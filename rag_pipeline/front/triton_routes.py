"""/v2, passed on to Triton."""

import asyncio
import contextlib
import io
import json
import re
from collections.abc import Callable

import aiohttp
from aiohttp import web
from yarl import URL

from rag_pipeline.client.tracing import TRACE_PARAMETER
from rag_pipeline.front.bodies import BodyReader, callers_id, listed
from rag_pipeline.front.json_guards import OUR_MODELS, SLICE_BYTES, check_json
from rag_pipeline.front.refusal import RefusalError

HEALTH_PATH = re.compile(r"/v2/(health/(live|ready)|models/\w[\w.-]*(/versions/\d+)?/ready)")
NOT_READY = "The model rag_t5 fails its test step; see the server's log."
# These describe one connection or one framing of the body (RFC 9110, 7.6.1).
_HOP_BY_HOP = {
    "connection",
    "keep-alive",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
}
_SPENT = {*_HOP_BY_HOP, "content-length", "content-encoding", "expect"}


class TritonRoutes:
    def __init__(self, url: str, bodies: BodyReader, hides_key: bool, is_ready: Callable[[], bool]) -> None:
        self._url = url
        self._bodies = bodies
        self._dropped = _SPENT | {"authorization"} if hides_key else _SPENT
        self._is_ready = is_ready
        # The models' queues bound the work and its time. A limit here would only hide requests from them.
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            auto_decompress=False,
        )

    def routes(self) -> list[web.RouteDef]:
        path = "/v2{rest:(/.*)?}"
        return [web.get(path, self._forward, allow_head=False), web.post(path, self._forward)]

    async def close(self) -> None:
        """One idle connection would hold up Triton's own shutdown."""
        await self._session.close()

    async def _forward(self, request: web.Request) -> web.StreamResponse:
        if request.path.endswith("/ready") and not self._is_ready():
            raise RefusalError(503, NOT_READY)
        body = await self._bodies.read(request)
        await _check(request, body)
        body = _with_callers_id(request, body)
        dropped = self._dropped.union(listed(request, "Connection"))
        headers = [(name, value) for name, value in request.headers.items() if name.lower() not in dropped]
        headers.append(("Via", f"{request.version.major}.{request.version.minor} rag-pipeline"))
        url = URL(self._url + request.rel_url.raw_path_qs, encoded=True)
        try:
            async with self._session.request(
                request.method, url, headers=headers, data=_in_slices(body), allow_redirects=False
            ) as reply:
                kept = [
                    (name, value) for name, value in reply.headers.items() if name.lower() not in _HOP_BY_HOP
                ]
                if reply.content_length is not None:
                    return web.Response(status=reply.status, headers=kept, body=await reply.read())
                return await _stream(request, reply, web.StreamResponse(status=reply.status, headers=kept))
        except aiohttp.ClientConnectorError as error:
            message = f"The server cannot take this request now ({error.strerror}); try again."
            raise RefusalError(503, message) from None
        except aiohttp.ClientError:
            raise RefusalError(502, "tritonserver gave no whole reply; see the server's log.") from None


async def _check(request: web.Request, body: bytes) -> None:
    if request.headers.get("Inference-Header-Content-Length") == "0" and request.path.endswith("/infer"):
        return  # one raw tensor, with no JSON
    if len(body) <= SLICE_BYTES:
        check_json(request.path, body)
    else:
        await asyncio.to_thread(check_json, request.path, body)


def _with_callers_id(request: web.Request, body: bytes) -> bytes:
    """Triton forwards headers to a model on /infer alone. On /generate, a further field does the same."""
    is_generate = OUR_MODELS.match(request.path) and request.path.endswith(("/generate", "/generate_stream"))
    if not (is_generate and (trace := callers_id(request))):
        return body
    fields, brace, rest = body.rpartition(b"}")
    if b'"' not in fields:  # Triton will refuse it
        return body
    return fields + f', "{TRACE_PARAMETER}": {json.dumps(trace)}'.encode() + brace + rest


def _in_slices(body: bytes) -> bytes | aiohttp.BytesIOPayload:
    """aiohttp writes plain bytes in one go, which would hold up other requests."""
    return body if len(body) <= SLICE_BYTES else aiohttp.BytesIOPayload(io.BytesIO(body))


async def _stream(
    request: web.Request, reply: aiohttp.ClientResponse, response: web.StreamResponse
) -> web.StreamResponse:
    """Reads to the end even if the client leaves, because dropped streams have crashed Triton."""
    with contextlib.suppress(ConnectionError):
        await response.prepare(request)
    async for chunk in reply.content.iter_any():
        with contextlib.suppress(ConnectionError):
            await response.write(chunk)
    return response
