"""A request that the front turns away, in the shape that its route's clients read."""

import json
from collections.abc import Mapping
from typing import Any

from aiohttp import web


class RefusalError(Exception):
    """`param` and `code` are OpenAI's: the field at fault, and a name that programs branch on."""

    def __init__(
        self,
        status: int,
        message: str,
        param: str | None = None,
        code: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.status, self.param, self.code, self.headers = status, param, code, headers

    def for_openai(self) -> dict[str, Any]:
        kind = "invalid_request_error" if self.status < 500 else "server_error"
        return {"error": {"message": str(self), "type": kind, "param": self.param, "code": self.code}}

    def for_triton(self) -> dict[str, Any]:
        return {"error": str(self)}


def json_response(
    body: Mapping[str, Any], status: int = 200, headers: Mapping[str, str] | None = None
) -> web.Response:
    # Escaped to ASCII, since an error may quote a lone surrogate.
    encoded = json.dumps(body).encode()
    return web.Response(body=encoded, status=status, headers=headers, content_type="application/json")
