"""The page at /, and the two routes that its script calls."""

import asyncio
import base64
import hashlib
from importlib import resources

from aiohttp import web

from rag_pipeline.front.openai.asking import Asker
from rag_pipeline.front.page.view import view_of
from rag_pipeline.front.refusal import json_response


class PageRoutes:
    def __init__(self, asker: Asker) -> None:
        self._asker = asker
        files = resources.files("rag_pipeline.front.page")
        page, style, script = ((files / f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js"))
        # One file, so that only / need be open before the key is known.
        self._html = page.replace("/* page.css */", style).replace("/* page.js */", script)
        self._policy = (
            f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; connect-src 'self'; "
            "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
        )

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/", self._page),
            web.get("/page/about", self._about),
            web.post("/page/answer", self._answer),
        ]

    async def _page(self, _: web.Request) -> web.Response:
        headers = {"Content-Security-Policy": self._policy, "Cache-Control": "no-cache"}
        return web.Response(text=self._html, content_type="text/html", headers=headers)

    async def _about(self, _: web.Request) -> web.Response:
        index = (await self._asker.describe()).get("index")
        return json_response({"documents": len(index["files"]) if index else None})

    async def _answer(self, request: web.Request) -> web.Response:
        """Takes a chat request's body, so that a follow-up is read as it is on /v1."""
        asked = await self._asker.read(request, "messages")
        (answer,) = await self._asker.answers(asked)
        return json_response({"id": asked.id, **await asyncio.to_thread(view_of, asked.rows[0], answer)})


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
