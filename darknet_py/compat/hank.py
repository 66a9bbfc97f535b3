"""The functions that hank-ai's fork adds to ``darknet.py``."""

import ctypes
from typing import Any

from darknet_py._version import __version__
from darknet_py.compat.networks import Handle, checked
from darknet_py.compat.structures import IntPtr


def version_short() -> bytes:
    return __version__.encode()


def version_string() -> bytes:
    return b"darknet-py " + version_short()


def show_version_info() -> None:
    print(version_string().decode())


def network_dimensions(net: Handle, w: Any, h: Any, c: Any) -> None:
    """Writes the input's width, height and channels through the pointers that are not null."""
    channels, height, width = checked(net).planes
    for target, value in (w, width), (h, height), (c, channels):
        if target is not None:
            pointer = ctypes.byref(target) if isinstance(target, ctypes.c_int) else target
            ctypes.cast(pointer, IntPtr)[0] = value


def add_skipped_class(net: Handle, class_id: int) -> None:
    checked(net).skipped.add(class_id)


def del_skipped_class(net: Handle, class_id: int) -> None:
    checked(net).skipped.discard(class_id)


def clear_skipped_classes(net: Handle) -> None:
    checked(net).skipped.clear()
