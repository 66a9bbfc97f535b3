"""The server's OpenAPI description."""

from typing import Any

from darknet_py._version import __version__
from darknet_py.formats.limits import LARGEST_REQUEST_FILE, MOST_SERVED_PIXELS

MOST_IN_PROGRESS = 32  # Requests.

_REFUSALS = {
    "400": "The form or the image cannot be read",
    "401": "The key is missing or wrong",
    "403": "A server without a key was asked under another name than localhost",
    "404": "No model has that name",
    "408": "The request was too slow to arrive",
    "413": f"There are over {LARGEST_REQUEST_FILE:,} bytes or {MOST_SERVED_PIXELS:,} pixels",
    "503": f"{MOST_IN_PROGRESS} requests are already in progress",
}


def openapi() -> dict[str, Any]:
    corners = dict.fromkeys(("x_min", "y_min", "x_max", "y_max"), "integer")
    predictions = {"type": "array", "items": _object(label="string", confidence="number", **corners)}
    image, asks = {"type": "string", "format": "binary"}, {"type": "string", "enum": ["1"]}
    form = _object(image=image, min_confidence="number", api_key="string", preview=asks)
    preview = {"width": "integer", "height": "integer", "preview": "string"}
    refusal = _object(success="boolean", error="string")
    detect = {
        "summary": "Find the objects in an image",
        "requestBody": {
            "required": True,
            "content": {"multipart/form-data": {"schema": form | {"required": ["image"]}}},
        },
        "responses": {
            "200": _answer(
                "The objects, best first, in pixels",
                _object(success="boolean", predictions=predictions, duration="integer", **preview),
            ),
            **{status: _answer(text, refusal) for status, text in _REFUSALS.items()},
        },
    }
    name = {"name": "name", "in": "path", "required": True, "schema": {"type": "string"}}
    return {
        "openapi": "3.0.3",
        "info": {"title": "darknet-py", "version": __version__},
        "paths": {
            "/v1/vision/detection": {"post": detect},
            "/v1/vision/custom/{name}": {"post": detect | {"parameters": [name]}},
            "/health": {
                "get": {"responses": {"200": _answer("The model is ready", _object(success="boolean"))}}
            },
        },
    }


def _object(**fields: str | dict[str, Any]) -> dict[str, Any]:
    kinds = {name: {"type": kind} if isinstance(kind, str) else kind for name, kind in fields.items()}
    return {"type": "object", "properties": kinds}


def _answer(text: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"description": text, "content": {"application/json": {"schema": schema}}}
