"""Serves the page on loopback, from a thread of its own."""

import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import uvicorn

from darknet_py.errors import DarknetError
from darknet_py.project.editor.app import make_app
from darknet_py.project.editor.session import Session
from darknet_py.serving.server import bound_socket

_HOST = "127.0.0.1"


@contextmanager
def serving(session: Session, port: int | None) -> Iterator[str]:
    """Answer the page until the block ends, and give its address."""
    secret = secrets.token_urlsafe(18)
    config = uvicorn.Config(
        make_app(session, secret),
        log_config=None,
        log_level="error",
        access_log=False,
        server_header=False,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=5,
    )
    with _bound(port, session.place.get("port")) as listener:
        listener.listen()
        port = listener.getsockname()[1]
        session.remember(port=port)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://{_HOST}:{port}/{secret}/"
        finally:
            server.should_exit = True
            thread.join()


def _bound(port: int | None, last: object) -> socket.socket:
    """The last run's port is preferred, since a browser keeps unsaved changes under the page's port."""
    if port is None and isinstance(last, int) and 1024 <= last < 2**16:
        with suppress(DarknetError):
            return bound_socket(_HOST, last)
    try:
        return bound_socket(_HOST, port or 0)
    except DarknetError as error:
        raise DarknetError(str(error).replace("--host or ", "")) from None
