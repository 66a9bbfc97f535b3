"""Reads JSON and XML files that nobody has vouched for."""

import json
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element
from xml.parsers.expat import ErrorString

from defusedxml import DefusedXmlException, ElementTree

from darknet_py.errors import FileError
from darknet_py.formats.limits import LARGEST_JSON_FILE, LARGEST_TEXT_FILE
from darknet_py.formats.text import read_text

AGAIN = "Correct it, or export it again."


def read_json(path: Path) -> Any:
    text = read_text(path, LARGEST_JSON_FILE)
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        raise FileError(
            path, f"this JSON is malformed or cut short: {cause}. {AGAIN}", error.lineno
        ) from None
    except (RecursionError, ValueError):
        raise FileError(path, f"this JSON is nested too deeply, or has too long a number. {AGAIN}") from None


def json_in_cell(text: str) -> Any:
    """Parse the JSON in a table's cell. Raises ``ValueError`` with the cause."""
    try:
        return json.loads(text)
    except (RecursionError, ValueError):
        raise ValueError(f"the JSON in the cell {text[:40]!r} is malformed or cut short") from None


def read_xml(path: Path, limit: int = LARGEST_TEXT_FILE) -> Element:
    """Return the root, with every tag in lower case and without its namespace."""
    try:
        root = ElementTree.fromstring(read_text(path, limit).strip())
    except DefusedXmlException:
        raise FileError(path, "this XML declares entities, which are not read. Remove its DOCTYPE.") from None
    except ElementTree.ParseError as error:
        problem = f"this XML is malformed or cut short: {ErrorString(error.code)}. {AGAIN}"
        raise FileError(path, problem, error.position[0]) from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root
