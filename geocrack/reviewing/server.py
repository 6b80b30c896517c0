"""The web server of a review, which only its own page on this computer can use.

It listens on the loopback address. Every path begins with a secret, which another web page cannot
know. Requests must also name this host and come from this origin, and the page cannot be framed.
The handlers all run on one thread, so actions are saved one at a time.
"""

import asyncio
import secrets
import socket
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import uvicorn
from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from geocrack.core.errors import GeocrackError, UsageError
from geocrack.results.files import plain
from geocrack.reviewing import actions
from geocrack.reviewing.file import ChangedElsewhereError
from geocrack.reviewing.order import Stakes
from geocrack.reviewing.session import Session

HOST = "127.0.0.1"

_MOST_REQUEST_BYTES = 50_000_000
"""Several times what it takes to accept a million cracks at once."""
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'; connect-src 'self'; form-action 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "strict-origin",  # a basemap's server must not learn the secret
    "X-Content-Type-Options": "nosniff",
}
_REFUSAL = "Open the whole address that `geocrack review` printed."

Handler = Callable[[Request], Awaitable[Response]]


def listen(port: int) -> socket.socket:
    """Return a socket on the loopback address. With port 0, the system chooses a free one."""
    try:
        return socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        reason = getattr(error, "strerror", None) or str(error)
        cause = f"it cannot be used ({reason.partition(' (')[0].lower()})"
        raise UsageError(f"--port {port}", cause, "Give another, or leave it out") from error


class ReviewServer:
    """Serves one session at `url`, on a socket from `listen`."""

    def __init__(self, session: Session, stakes: Future[Stakes], listener: socket.socket) -> None:
        self._session = session
        self._stakes = stakes
        self._listener = listener
        self._secret = secrets.token_urlsafe(16)
        self._host = f"{HOST}:{listener.getsockname()[1]}"
        self.url = f"http://{self._host}/{self._secret}/"
        routes = [
            self._route("GET", "", self._page),
            self._route("GET", "state", self._state),
            self._route("GET", "order", self._order),
            self._route("GET", "imagery/{name:path}", self._imagery),
            self._route("POST", "action", self._action),
            self._route("POST", "finish", self._finish),
            Route("/", lambda _: PlainTextResponse(_REFUSAL, 403, _HEADERS)),
        ]
        config = uvicorn.Config(
            Starlette(routes=routes),
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=1,
        )
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        """Serve until the reviewer finishes, or presses Ctrl+C."""
        with suppress(KeyboardInterrupt):
            self._server.run([self._listener])

    def stop(self) -> None:
        """Make `run` return. It may be called from any thread."""
        self._server.should_exit = True

    def _route(self, method: str, path: str, handler: Handler) -> Route:
        async def guarded(request: Request) -> Response:
            if not self._is_own(request):
                return PlainTextResponse(_REFUSAL, 403, _HEADERS)
            try:
                response = await handler(request)
            except GeocrackError as error:
                is_stale = isinstance(error, ChangedElsewhereError)
                response = _json({"error": str(error)}, 409 if is_stale else 400)
            response.headers.update(_HEADERS)
            return response

        return Route(f"/{{secret}}/{path}", guarded, methods=[method])

    def _is_own(self, request: Request) -> bool:
        host = request.headers.get("host", "")
        return (
            secrets.compare_digest(request.path_params["secret"].encode(), self._secret.encode())
            and host.replace("localhost", HOST) in (self._host, self._host.removesuffix(":80"))
            and request.headers.get("origin") in (None, f"http://{host}")
        )

    async def _page(self, _: Request) -> Response:
        return HTMLResponse(self._session.page())

    async def _state(self, _: Request) -> Response:
        return _json(self._session.state())

    async def _order(self, _: Request) -> Response:
        while not (self._stakes.done() or self._server.should_exit):
            await asyncio.sleep(0.05)
        return _json(
            self._session.order(self._stakes.result() if self._stakes.done() else Stakes())
        )

    async def _imagery(self, request: Request) -> Response:
        name = request.path_params["name"]
        if (content := self._session.imagery.read_file(name)) is None:
            return Response(status_code=404)
        return Response(content, media_type="image/png" if name.endswith(".png") else "image/jpeg")

    async def _action(self, request: Request) -> Response:
        if int(request.headers.get("content-length", _MOST_REQUEST_BYTES)) >= _MOST_REQUEST_BYTES:
            raise GeocrackError("The action", "it is too large", "Select less")
        try:
            asked = actions.Request.model_validate_json(await request.body())
        except ValidationError as error:
            first = error.errors()[0]
            name = str(first["loc"][-1]) if first["loc"] else "The action"
            raise GeocrackError(name, first["msg"], "Nothing was saved") from error
        return _json(self._session.act(asked))

    async def _finish(self, _: Request) -> Response:
        self.stop()
        return _json({})


def _json(content: Any, status: int = 200) -> Response:
    return JSONResponse(plain(content), status)
