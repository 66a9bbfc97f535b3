"""``cv2.dnn.DetectionModel``, with OpenCV 4's rounding, clipping and order."""

from typing import Any, Self

import cv2
import numpy as np
from cv2 import dnn as opencv

from darknet_py.compat.opencv_layers import survivors
from darknet_py.compat.opencv_net import Net
from darknet_py.compat.opencv_readers import darknet_files, readNet
from darknet_py.errors import DarknetError

_OpenCVModel = opencv.DetectionModel
_FARTHEST = 2**30  # Pixels. A diverged box still has to fit an integer.


class DetectionModel:
    """A detector with the interface of OpenCV's.

    From a network of ``readNet``, or from its two files. Any other model goes to OpenCV.
    """

    def __new__(cls, *arguments: Any, **named: Any) -> Any:
        if _given_net(arguments, named) or darknet_files(*arguments, **named):
            return super().__new__(cls)
        return _OpenCVModel(*arguments, **named)

    def __init__(self, *arguments: Any, **named: Any) -> None:
        self._net: Net = _given_net(arguments, named) or readNet(*arguments, **named)
        self._net.leave_suppression_to_caller()
        names = self._net.getLayerNames()
        self._heads = [name for name in names if self._net.getLayer(name).type == "Region"]
        self._across_classes = False
        self._blob = opencv.Image2BlobParams()
        self.setInputParams()

    def setInputParams(
        self, scale: Any = 1.0, size: Any = None, mean: Any = 0, swapRB: bool = False, crop: bool = False
    ) -> None:
        net = self._net.architecture.net
        self.setInputSize((net.width, net.height) if size is None else size)
        self.setInputScale(scale).setInputMean(mean).setInputSwapRB(swapRB).setInputCrop(crop)

    def setInputSize(self, size: Any = None, height: Any = None, *, width: Any = None) -> Self:
        """Set the size, given as (width, height) or as two arguments."""
        sides = np.ravel(size if height is None else (size if width is None else width, height))
        if len(sides) != 2 or sides.dtype.kind not in "iu" or sides.min() < 1:
            raise DarknetError(
                f"The size must be (width, height), whole numbers above 0, not {sides.tolist()}."
            )
        self._blob.size = tuple(sides.tolist())
        return self

    def setInputScale(self, scale: Any) -> Self:
        first, *others = _scalar(scale)
        self._blob.scalefactor = (first, *others) if any(others) else (first,) * 4
        return self

    def setInputMean(self, mean: Any) -> Self:
        self._blob.mean = _scalar(mean)
        return self

    def setInputSwapRB(self, swapRB: bool) -> Self:
        self._blob.swapRB = bool(swapRB)
        return self

    def setInputCrop(self, crop: bool) -> Self:
        self._blob.paddingmode = opencv.DNN_PMODE_CROP_CENTER if crop else opencv.DNN_PMODE_NULL
        return self

    def setOutputNames(self, outNames: object) -> Self:
        """The outputs are the heads, whatever is named."""
        return self

    def setNmsAcrossClasses(self, value: bool) -> Self:
        self._across_classes = bool(value)
        return self

    def getNmsAcrossClasses(self) -> bool:
        return self._across_classes

    def setPreferableBackend(self, backendId: int) -> Self:
        self._net.setPreferableBackend(backendId)
        return self

    def setPreferableTarget(self, targetId: int) -> Self:
        self._net.setPreferableTarget(targetId)
        return self

    def enableWinograd(self, useWinograd: bool) -> Self:
        self._net.enableWinograd(useWinograd)
        return self

    def predict(self, frame: Any) -> tuple[np.ndarray, ...]:
        self._net.setInput(opencv.blobFromImageWithParams(_pixels(frame), self._blob))
        return self._net.forward(self._heads)

    def detect(
        self, frame: Any, confThreshold: float = 0.5, nmsThreshold: float = 0.0
    ) -> tuple[Any, Any, Any]:
        """Return class ids, confidences and (left, top, width, height) boxes, or else three empty tuples."""
        frame = _pixels(frame)
        rows = np.concatenate(self.predict(frame))
        rows = rows[rows[:, 5:].max(1) >= np.float32(confThreshold)]
        classes, confidences = rows[:, 5:].argmax(1).astype(np.int32), rows[:, 5:].max(1)
        boxes = _rectangles(rows[:, :4], np.array(frame.shape[1::-1]))
        order = np.arange(len(rows))
        if nmsThreshold and len(rows):
            groups = np.zeros_like(classes) if self._across_classes else classes
            members = (order[groups == each] for each in np.unique(groups))
            kept = [at[survivors(boxes[at], confidences[at], confThreshold, nmsThreshold)] for at in members]
            order = np.concatenate(kept)
        return (classes[order], confidences[order], boxes[order]) if len(order) else ((), (), ())


class _EitherModel(type):
    """Makes our model for Darknet's files, and OpenCV's for any other.

    Not a subclass of OpenCV's, since freeing an instance of such a one corrupts the heap.
    """

    def __call__(cls, *arguments: Any, **named: Any) -> Any:
        return DetectionModel(*arguments, **named)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _OpenCVModel | DetectionModel)


def accept_our_networks() -> None:
    """Make ``cv2.dnn_DetectionModel`` take our networks, which the compiled class would refuse."""
    vars(cv2)["dnn_DetectionModel"] = _EitherModel("DetectionModel", (), {})


def _given_net(arguments: tuple[Any, ...], named: dict[str, Any]) -> Net | None:
    first = arguments[0] if arguments else named.get("network")
    return first if isinstance(first, Net) else None


def _scalar(value: Any) -> tuple[float, ...]:
    """Pad a value to the four numbers of an OpenCV scalar."""
    return (*np.ravel(0 if value is None else value).astype(float).tolist(), 0.0, 0.0, 0.0, 0.0)[:4]


def _pixels(frame: Any) -> np.ndarray:
    frame = frame.get() if isinstance(frame, cv2.UMat) else frame
    if frame is None:
        raise DarknetError("The frame is None, which OpenCV gives for a bad path or at a video's end.")
    if not (isinstance(frame, np.ndarray) and frame.ndim in (2, 3) and frame.size):
        found = f"an array shaped {frame.shape}" if isinstance(frame, np.ndarray) else type(frame).__name__
        raise DarknetError(f"The frame must be an image, as cv2.imread gives it, not {found}.")
    return frame


@np.errstate(over="ignore")
def _rectangles(boxes: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """Convert boxes to pixels. As in OpenCV, one past the left or top edge moves in and keeps its size."""
    pixels = (
        np.nan_to_num(boxes * np.tile(frame, 2).astype(np.float32)).clip(-_FARTHEST, _FARTHEST).astype(int)
    )
    corners = (pixels[:, :2] - pixels[:, 2:] // 2).clip(0, frame - 1)
    return np.hstack([corners, pixels[:, 2:].clip(1, frame - corners)]).astype(np.int32)
