"""The routes of the page, all of them under a secret."""

import json
import secrets
from collections.abc import Callable
from pathlib import Path

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from darknet_py.errors import DarknetError
from darknet_py.project.editor.pixels import for_browser
from darknet_py.project.editor.session import Session
from darknet_py.project.editor.store import Conflict

PAGE_FOLDER = Path(__file__).with_name("page")

_CALLS = "start status find labels save proposals add_class unchecked suspects dismiss remember".split()  # noqa: SIM905
_LARGEST_CALL = 64 * 2**20
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_NO_ENTRY = b"Open the whole address that darknet-py label printed. It is a new one each time."


def make_app(session: Session, secret: str) -> Starlette:
    files = {path.name: path for path in PAGE_FOLDER.iterdir() if path.suffix in _TYPES}

    async def respond(request: Request) -> Response:
        given, _, route = request.path_params["path"].partition("/")
        if not (secrets.compare_digest(given.encode(), secret.encode()) and _is_from_the_page(request)):
            return Response(_NO_ENTRY, 403, _HEADERS, "text/plain")
        if request.path_params["path"] == secret:
            return Response(status_code=307, headers=_HEADERS | {"Location": f"/{secret}/"})
        kind, _, name = route.partition("/")
        if route != "api/status":  # The page asks for that all the time.
            session.background.give_way()
        if request.method == "POST" and kind == "api" and name in _CALLS:
            if int(request.headers.get("content-length", _LARGEST_CALL)) >= _LARGEST_CALL:
                return _json({"error": "The request is too large, or does not give its length."}, 413)
            body, call = await request.body(), getattr(session, name)
            return await run_in_threadpool(_answer, lambda: _json(call(**json.loads(body))))
        if kind == "image" and name.isdecimal():
            return await run_in_threadpool(_answer, lambda: _image(session.collection.image(int(name))))
        if path := files.get(route or "index.html"):
            return Response(path.read_bytes(), 200, _HEADERS, _TYPES[path.suffix])
        return _json({"error": "There is nothing at this address."}, 404)

    return Starlette(routes=[Route("/{path:path}", respond, methods=["GET", "POST"])])


def _is_from_the_page(request: Request) -> bool:
    """Whether no other site is behind a request. Any port will do, since SSH may have forwarded it."""
    host, origin = request.headers.get("host", ""), request.headers.get("origin")
    name, _, port = host.partition(":")
    local = name in ("127.0.0.1", "localhost") and (not port or port.isdecimal())
    return local and (origin == f"http://{host}" or (origin is None and request.method != "POST"))


def _answer(respond: Callable[[], Response]) -> Response:
    try:
        return respond()
    except Conflict as conflict:
        return _json({"error": str(conflict), "version": conflict.version}, 409)
    except (DarknetError, OSError) as error:
        return _json({"error": str(error)}, 422)
    except (LookupError, TypeError, ValueError):
        return _json({"error": "The server does not understand this request. Reload the page."}, 400)


def _image(path: Path) -> Response:
    content, media_type = for_browser(path)
    return Response(content, 200, _HEADERS, media_type)


def _json(value: object, status: int = 200) -> Response:
    return Response(json.dumps(value), status, _HEADERS, "application/json")  # Any file's name fits ASCII.
