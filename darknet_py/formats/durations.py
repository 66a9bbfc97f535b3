"""Lengths of time as people type them."""

import re
from datetime import timedelta
from numbers import Real

from darknet_py.errors import ArgumentError

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_AMOUNT = r"(\d{1,6}(?:[.,]\d+)?)\s*(d(?:ays?)?|h(?:(?:ou)?rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)\s*"
_LONGEST = 365 * _UNITS["d"]


def as_seconds(time: object) -> float:
    """Read text such as ``90s`` or ``1h30m``, a ``timedelta``, or a number of seconds."""
    if isinstance(time, timedelta | Real):
        seconds = time.total_seconds() if isinstance(time, timedelta) else float(time)
    else:
        text = str(time).strip().lower()
        parts = re.findall(_AMOUNT, text) if re.fullmatch(f"(?:{_AMOUNT})+", text) else []
        seconds = sum(float(amount.replace(",", ".")) * _UNITS[unit[0]] for amount, unit in parts)
    if not 0 < seconds <= _LONGEST:
        raise ArgumentError(f"{time!r} is not a length of time with its unit, such as 90s, 20m or 1h30m.")
    return seconds


def as_text(seconds: float) -> str:
    """Write a length of time as ``as_seconds`` reads it, to the nearest second."""
    left, text = max(round(seconds), 1), ""
    for unit, length in _UNITS.items():
        count, left = divmod(left, length)
        text += f"{count}{unit}" * bool(count)
    return text
