"""The HTTP application: what every request passes before its route, and the shape of every refusal."""

import contextlib
import logging
from collections.abc import Iterable

from aiohttp import web
from aiohttp.typedefs import Handler

from rag_generator.errors import SERVER_FAULT
from rag_pipeline.front.access import NO_KEY, OTHER_SITE, Access
from rag_pipeline.front.drain import STOPPING, Drain
from rag_pipeline.front.refusal import RefusalError, json_response
from rag_pipeline.front.triton_routes import HEALTH_PATH

_OPENAI_ROUTES = "GET /v1/models, POST /v1/completions or POST /v1/chat/completions"


def application(routes: Iterable[web.RouteDef], access: Access, drain: Drain) -> web.Application:
    @web.middleware
    async def answer(request: web.Request, handler: Handler) -> web.StreamResponse:
        if drain.stopping.is_set():
            return _refusal_response(request, RefusalError(503, STOPPING), closes=True)
        with drain.in_flight():
            try:
                _admit(request, access)
                response = await handler(request)
            except Exception as error:
                if request.writer.output_size:  # only a broken connection can tell of a reply that is cut off
                    raise ConnectionError from error
                response = _refusal_response(request, _as_refusal(request, error))
            if drain.stopping.is_set() and not response.prepared:  # the headers must say that it closes
                response.force_close()
            with contextlib.suppress(ConnectionError):
                await response.prepare(request)
                await response.write_eof()
            return response

    app = web.Application(middlewares=[answer])
    app.add_routes(routes)
    return app


def _admit(request: web.Request, access: Access) -> None:
    path = request.rel_url.raw_path
    # A browser cannot send the key before it has the page, which holds nothing of the repository's.
    if request.method in ("GET", "HEAD") and (path == "/" or HEALTH_PATH.fullmatch(path)):
        return
    if not access.admits(request.headers.get("Authorization", "")):
        raise RefusalError(401, NO_KEY, code="invalid_api_key", headers={"WWW-Authenticate": "Bearer"})
    if not access.admits_page(request.headers.get("Origin")):
        raise RefusalError(403, OTHER_SITE)


def _as_refusal(request: web.Request, error: Exception) -> RefusalError:
    if isinstance(error, RefusalError):
        return error
    if isinstance(error, web.HTTPException):  # from the router
        remedy = f"use {_OPENAI_ROUTES}" if _is_for_openai(request) else "GET or POST under /v2 or /v1"
        allowed = {"Allow": error.headers["Allow"]} if "Allow" in error.headers else None
        message = f"There is no {request.method} {request.path:.200}; {remedy}."
        return RefusalError(error.status, message, code="unknown_url", headers=allowed)
    logging.getLogger(__name__).error("The front failed on %r", request.path[:200], exc_info=error)
    return RefusalError(500, f"The front failed. {SERVER_FAULT}")


def _refusal_response(request: web.Request, refusal: RefusalError, closes: bool = False) -> web.Response:
    body = refusal.for_openai() if _is_for_openai(request) else refusal.for_triton()
    response = json_response(body, refusal.status, refusal.headers)
    if closes or refusal.status == 405 or not request.content.is_eof():
        response.force_close()  # aiohttp first reads what is left of the body, so that this reply is not lost
    return response


def _is_for_openai(request: web.Request) -> bool:
    return not request.path.startswith("/v2")
