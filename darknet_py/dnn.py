"""A stand-in for ``cv2.dnn`` with the Darknet reader of OpenCV 4. All other names are OpenCV's own."""

import sys as _sys
from typing import Any as _Any

import cv2 as _cv2

from darknet_py.compat import opencv_readers as _readers
from darknet_py.compat.opencv_model import DetectionModel
from darknet_py.compat.opencv_model import accept_our_networks as _accept_our_networks
from darknet_py.compat.opencv_net import opencv as _opencv

# OpenCV 5 has dropped these, and scripts list them among their choices.
DNN_BACKEND_HALIDE = 1
DNN_LAYOUT_UNKNOWN, DNN_LAYOUT_ND, DNN_LAYOUT_NCHW, DNN_LAYOUT_NCDHW = range(4)
DNN_LAYOUT_NHWC, DNN_LAYOUT_NDHWC, DNN_LAYOUT_PLANAR = range(4, 7)

__all__ = ["DetectionModel", "install", "readNet", "readNetFromDarknet"]
__all__ += [
    name for name in sorted({*dir(_opencv), *globals()}) if name not in __all__ and not name.startswith("_")
]


def install() -> None:
    """Make this module ``cv2.dnn``, and have ``cv2.dnn_DetectionModel`` take Darknet's networks."""
    vars(_cv2)["dnn"] = _sys.modules[__name__]
    _accept_our_networks()


def readNet(*arguments: _Any, **named: _Any) -> _Any:
    """Read Darknet's files as a network of ours, and pass any other model to OpenCV."""
    return _noted(_readers.readNet(*arguments, **named))


def readNetFromDarknet(*arguments: _Any, **named: _Any) -> _Any:
    """Read a network from the paths of a cfg and its weights, or from their contents."""
    return _noted(_readers.readNetFromDarknet(*arguments, **named))


def _noted(net: _Any) -> _Any:
    """Run ``install`` if the script has set ``cv2.dnn`` to this module, and return the network."""
    if _cv2.dnn is _sys.modules[__name__]:
        install()
    return net


def __getattr__(name: str) -> _Any:
    if name.startswith("__"):  # With OpenCV's __path__, this would pass for a package.
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_opencv, name)


def __dir__() -> list[str]:
    return __all__
