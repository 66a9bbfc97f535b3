"""Listens with uvicorn, until a signal."""

import logging
import signal
import socket
from collections.abc import Callable

import uvicorn
from starlette.applications import Starlette

from darknet_py.errors import DarknetError

_SECONDS_TO_FINISH = 30


def bound_socket(host: str, port: int) -> socket.socket:
    """Bind the port without listening yet, so that a busy one is reported before the model is loaded."""
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, kind, protocol)
        # On Windows, SO_REUSEADDR would let two servers share a port.
        listener.setsockopt(socket.SOL_SOCKET, getattr(socket, "SO_EXCLUSIVEADDRUSE", socket.SO_REUSEADDR), 1)
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or "it is no host's name"
        raise DarknetError(
            f"Cannot listen on {host}, port {port}: {cause}. Give another --host or --port."
        ) from None
    return listener


def run(app: Starlette, listener: socket.socket, ready: Callable[[], None]) -> None:
    """Serve until Ctrl-C or SIGTERM, and then finish the requests in progress."""
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # It would log each bad form.
    settings = {
        "log_level": "error",
        "access_log": False,
        "server_header": False,
        "lifespan": "off",
        "ws": "none",
    }
    server = uvicorn.Server(uvicorn.Config(app, timeout_graceful_shutdown=_SECONDS_TO_FINISH, **settings))  # type: ignore[arg-type]
    # uvicorn raises its signal again once it has finished. That is how a server ends, and no failure.
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: setattr(server, "should_exit", True))
    listener.listen()
    ready()
    server.run([listener])
