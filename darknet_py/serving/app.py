"""The routes, and the limits on what a client may send."""

import asyncio
import base64
import json
import math
import re
import secrets
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from importlib.resources import files
from io import BytesIO
from ipaddress import ip_address
from typing import Any

import numpy as np
from PIL import Image
from python_multipart.exceptions import FormParserError
from starlette.applications import Starlette
from starlette.datastructures import FormData, UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route
from starlette.types import Message

from darknet_py.dataset.images import Encoded, image_size
from darknet_py.errors import FileError
from darknet_py.formats.limits import LARGEST_REQUEST_FILE, MOST_SERVED_PIXELS
from darknet_py.inference.results import Result
from darknet_py.serving.batcher import Batcher
from darknet_py.serving.description import MOST_IN_PROGRESS, openapi
from darknet_py.system.threads import thread_count

_SECONDS_TO_SEND = 20
_LOWEST_CONFIDENCE = 0.01  # With none at all, every cell of the network would be a box.
_MOST_FIELDS, _LONGEST_FIELD = 16, 4096
_PREVIEW_SIDE = 1600
_POLICY = (
    "default-src 'none'; img-src data:; connect-src 'self'; style-src 'unsafe-inline'; script-src 'self'"
)


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


class Service:
    """Answers the requests for one model. ``models`` are the names that it has under ``custom/``."""

    def __init__(
        self, batcher: Batcher, names: Sequence[str], models: Sequence[str], key: str | None
    ) -> None:
        self._batcher, self._names, self._models, self._key = batcher, names, models, key
        self._decoders = ThreadPoolExecutor(min(thread_count(), 4), "darknet-py-read")
        self._in_progress = 0

    def app(self) -> Starlette:
        page, script = (
            (files("darknet_py.serving") / name).read_text("utf-8") for name in ("page.html", "page.js")
        )
        page = page.replace("$largest", str(LARGEST_REQUEST_FILE))
        fixed = {
            "/": HTMLResponse(page, headers={"Content-Security-Policy": _POLICY}),
            "/page.js": Response(script, media_type="text/javascript"),
            "/health": _json({"success": True}),
            "/openapi.json": _json(openapi()),
        }
        routes = [
            Route(path, self._detect, methods=["POST"])
            for path in ("/v1/vision/detection", "/v1/vision/custom/{name}")
        ]
        routes += [Route(path, _always(response)) for path, response in fixed.items()]
        return Starlette(routes=routes, exception_handlers={HTTPException: _refusal, Exception: _refusal})

    async def _detect(self, request: Request) -> Response:
        self._check_headers(request)
        if self._in_progress >= MOST_IN_PROGRESS:
            raise HTTPException(503, "The server is busy. Try again in a moment.", {"Retry-After": "1"})
        self._in_progress += 1
        try:
            began, form = time.perf_counter(), await _read_form(request)
            try:
                self._check_key(request, form)
                result, shown = await self._result(form)
            finally:
                await form.close()
        finally:
            self._in_progress -= 1
        milliseconds = round(1000 * (time.perf_counter() - began))
        predictions = self._predictions(result)
        return _json({"success": True, "predictions": predictions, "duration": milliseconds, **shown})

    def _check_headers(self, request: Request) -> None:
        # A web page can reach a server on loopback under a name of its own, and then read the answers.
        host = re.sub(r":\d+$", "", request.headers.get("host", "localhost")).strip("[]")
        if not self._key and not is_loopback(host):
            problem = "Without a key, this server answers only as localhost or 127.0.0.1."
            raise HTTPException(403, f"{problem} Behind a proxy, start it with a key in DARKNET_PY_API_KEY.")
        if request.path_params.get("name", self._models[0]) not in self._models:
            raise HTTPException(404, "No model here has that name. Use /v1/vision/detection.")
        if int(request.headers.get("content-length", 0)) > LARGEST_REQUEST_FILE:
            raise _too_large()

    def _check_key(self, request: Request, form: FormData) -> None:
        given = form.get("api_key"), *_keys_in(request.headers.get("authorization", ""))
        if self._key and not any(secrets.compare_digest(ascii(each), ascii(self._key)) for each in given):
            raise HTTPException(401, "Incorrect api key. Send the server's in the field api_key.")

    async def _result(self, form: FormData) -> tuple[Result, dict[str, Any]]:
        """Search the form's image. Return the result, and the fields of its preview if one is asked for."""
        thresh, upload = _confidence(form.get("min_confidence")), form.get("image")
        if not isinstance(upload, UploadFile):
            raise HTTPException(
                400, "No image was sent. Send its file in the field image of a multipart form."
            )
        decoding = self._decoders.submit(self._start, upload, thresh, form.get("preview") == "1")
        queued, shown = await asyncio.wrap_future(decoding)
        return await asyncio.wrap_future(queued), shown

    def _start(
        self, upload: UploadFile, thresh: float | None, preview: bool
    ) -> tuple[Future[Result], dict[str, Any]]:
        """Decode and queue an image on a decoder's thread, so that few are in memory at their full size."""
        image = Encoded(upload.file.read())
        try:
            if math.prod(image_size(image)) > MOST_SERVED_PIXELS:
                raise HTTPException(
                    413, f"The image is past the limit of {MOST_SERVED_PIXELS:,} pixels. Scale it down."
                )
            pixels = self._batcher.predictor.read(image)
        except FileError as error:
            raise HTTPException(413 if "limit" in error.problem else 400, f"{error}") from None
        queued = self._batcher.submit(self._batcher.predictor.prepare(pixels), thresh)
        return queued, _preview(pixels) if preview else {}

    def _predictions(self, result: Result) -> list[dict[str, Any]]:
        """List the detections best first, since Frigate stops at the first weak one."""
        predictions = []
        for each in result.detections(self._names):
            left, top, right, bottom = map(round, each.box.clipped(result.width, result.height).xyxy)
            corners = {"x_min": left, "y_min": top, "x_max": right, "y_max": bottom}
            predictions.append({"label": each.name, "confidence": each.confidence, **corners})
        return predictions


def _keys_in(authorization: str) -> Iterator[str]:
    """Give what may be the key in an Authorization header: a bearer token, or Basic's user and password."""
    scheme, _, value = authorization.partition(" ")
    if scheme.lower() != "basic":
        yield value.strip() if scheme.lower() == "bearer" else authorization
        return
    for encoding in "latin-1", "utf-8":  # Python's requests sends the first, and curl the second.
        with suppress(ValueError):
            yield from base64.b64decode(value).decode(encoding).split(":", 1)


def _preview(pixels: np.ndarray) -> dict[str, Any]:
    """Describe the pixels that were searched, since a browser may turn a file otherwise or not read it."""
    picture, file = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels[..., :3]), BytesIO()
    picture.thumbnail((_PREVIEW_SIDE, _PREVIEW_SIDE))
    picture.save(file, "JPEG", quality=90)
    address = f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
    return {"width": pixels.shape[1], "height": pixels.shape[0], "preview": address}


async def _read_form(request: Request) -> FormData:
    """Read a request's form within the limits. Starlette keeps a file of over a megabyte on disk."""
    received = 0

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        received += len(message.get("body", b""))
        if received > LARGEST_REQUEST_FILE:
            raise _too_large()
        return message

    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise HTTPException(400, "Send a multipart form, with the image's file in the field image.")
    try:
        async with asyncio.timeout(_SECONDS_TO_SEND):
            return await Request(request.scope, receive).form(
                max_files=1, max_fields=_MOST_FIELDS, max_part_size=_LONGEST_FIELD
            )
    except TimeoutError:
        raise HTTPException(408, f"The request took over {_SECONDS_TO_SEND} seconds to arrive.") from None
    except (ClientDisconnect, FormParserError, LookupError):  # The last is for an unknown charset.
        raise HTTPException(400, "The form is cut short or malformed.") from None


def _confidence(field: object) -> float | None:
    if field in (None, ""):
        return None
    with suppress(ValueError):
        if 0 <= (value := float(str(field).replace(",", "."))) <= 1:
            return max(value, _LOWEST_CONFIDENCE)
    raise HTTPException(400, "min_confidence must be a number from 0 to 1.")


def _too_large() -> HTTPException:
    return HTTPException(413, f"The request is past the limit of {LARGEST_REQUEST_FILE // 2**20} MiB.")


def _json(value: object, status: int = 200, headers: Any = None) -> Response:
    return Response(json.dumps(value), status, headers, "application/json")


def _always(response: Response) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        return response

    return endpoint


async def _refusal(request: Request, error: Exception) -> Response:
    """Answer an error in JSON, since Frigate reads JSON whatever the status."""
    known = (
        error if isinstance(error, HTTPException) else HTTPException(500, "The server failed. See its log.")
    )
    return _json({"success": False, "error": known.detail, "duration": 0}, known.status_code, known.headers)
