"""A stand-in for ``cv2.dnn`` with the Darknet reader of OpenCV 4. All other names are OpenCV's own."""

from typing import Any as _Any

from cv2 import dnn as _opencv

from darknet_py.compat import opencv_model as _model
from darknet_py.compat.opencv_model import DetectionModel
from darknet_py.compat.opencv_readers import readNet, readNetFromDarknet

__all__ = ["DetectionModel", "readNet", "readNetFromDarknet"]
__all__ += [name for name in dir(_opencv) if name not in __all__ and not name.startswith("_")]

_model.widen_opencvs_class()


def __getattr__(name: str) -> _Any:
    if name.startswith("__"):  # With OpenCV's __path__, this would pass for a package.
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_opencv, name)


def __dir__() -> list[str]:
    return __all__
