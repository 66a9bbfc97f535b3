"""The functions of ``darknet.py`` that load and run a network, with those that hank-ai's fork adds."""

import ctypes
from collections.abc import Sequence
from ctypes import c_char_p
from typing import Any

import numpy as np

from darknet_py._version import __version__
from darknet_py.compat.detections import Colours, Found, class_colors, decode_detection, labelled
from darknet_py.compat.structures import (
    DETECTION,
    DETNUMPAIR,
    IMAGE,
    METADATA,
    IntPtr,
    detections_from,
    floats_at,
    floats_of,
    shared_floats,
)
from darknet_py.dataset.readers.lists import read_class_names
from darknet_py.dataset.resize import letterbox_image, resize_image
from darknet_py.errors import DarknetError
from darknet_py.formats.data import DataFile, read_data
from darknet_py.formats.names import read_names
from darknet_py.formats.paths import PathLike, as_path
from darknet_py.inference.arguments import as_fraction, gpu_device, load_detector_cfg
from darknet_py.inference.boxes import undo_letterbox
from darknet_py.inference.nms import suppress
from darknet_py.inference.predictor import load_model
from darknet_py.layers.head import Candidates

_device = "auto"


class Handle:
    """What a script holds in place of Darknet's pointer to a network."""

    def __init__(self, cfg: PathLike, weights: PathLike) -> None:
        self.architecture = load_detector_cfg(cfg)
        self.model = load_model(self.architecture, as_path("weights", weights), _device, "auto")
        net = self.architecture.net
        self.size, self.planes = (net.width, net.height), (net.channels, net.height, net.width)
        self.skipped: set[int] = set()  # Classes that are never reported.
        self._outputs: list[np.ndarray] = []

    def fitted(self, image: IMAGE, letterbox: bool) -> np.ndarray:
        """Return the image as a batch of one, NHWC at the network's size."""
        pixels = floats_of(image).transpose(1, 2, 0)
        if image.c != self.planes[0]:
            raise DarknetError(f"The image has {image.c} channels, but the network takes {self.planes[0]}.")
        return (letterbox_image if letterbox else resize_image)(pixels, *self.size)[None]

    def run(self, pixels: np.ndarray) -> list[np.ndarray]:
        """Run the network, and return the heads' outputs, which are also kept for ``latest``."""
        self._outputs = outputs = self.model.outputs(pixels, [node.index for node in self.architecture.heads])
        return outputs

    def predict(self, pixels: np.ndarray) -> ctypes.Array[ctypes.c_float]:
        """Run the network, and return its last head's output as Darknet does: planar, except for a region."""
        output = self.run(pixels)[-1][0]
        planar = self.architecture.heads[-1].name != "region"
        return shared_floats(output.transpose(2, 0, 1) if planar else output)

    def latest(self, thresh: float) -> Candidates:
        if not self._outputs:
            raise DarknetError("This network has no boxes yet. Call predict_image first.")
        return self.candidates(self._outputs, 0, thresh)

    @np.errstate(over="ignore", invalid="ignore")
    def candidates(self, outputs: list[np.ndarray], image: int, thresh: float) -> Candidates:
        thresh = as_fraction("thresh", thresh)
        heads = zip(self.architecture.heads, outputs, strict=True)
        found = Candidates.joined([node.head.candidates(y[image], self.size, thresh) for node, y in heads])
        found.scores[:, np.isin(range(found.scores.shape[1]), list(self.skipped))] = 0
        return found

    def corrected(self, boxes: np.ndarray, w: int, h: int, relative: int = 0, letter: int = 0) -> np.ndarray:
        if letter:
            boxes = undo_letterbox(boxes, (w, h), self.size)
        return boxes if relative else boxes * np.array([w, h, w, h], np.float32)


def checked(net: object) -> Handle:
    if not isinstance(net, Handle):
        raise DarknetError(f"The network must be one that load_network gave, not {type(net).__name__}.")
    return net


def load_network(
    config_file: PathLike, data_file: PathLike, weights: PathLike, batch_size: int = 1
) -> tuple[Handle, list[str], Colours]:
    network = Handle(config_file, weights)
    names = read_class_names(
        _with_names(data_file), network.architecture.head.classes, network.architecture.path
    )
    return network, names, class_colors(names)


def load_net(cfg: PathLike, weights: PathLike, clear: int = 0) -> Handle:
    return Handle(cfg, weights)


def load_net_custom(cfg: PathLike, weights: PathLike, clear: int = 0, batch: int = 1) -> Handle:
    """Load a network as ``load_net`` does, since any network takes any batch."""
    return load_net(cfg, weights, clear)


def load_meta(data_file: PathLike) -> METADATA:
    names = [name.encode() for name in read_names(_with_names(data_file).path_of("names"))]
    return METADATA(len(names), (c_char_p * len(names))(*names))


def _with_names(data_file: PathLike) -> DataFile:
    data = read_data(as_path("data_file", data_file), as_darknet=True)
    if data.has("labels"):
        data.entries.setdefault("names", data.entries["labels"])
    return data


def set_gpu(index: int) -> None:
    """Choose the GPU for the networks that are loaded from now on."""
    global _device
    _device = gpu_device(index)


def network_width(net: Handle) -> int:
    return checked(net).size[0]


def network_height(net: Handle) -> int:
    return checked(net).size[1]


def detect_image(
    network: Handle,
    class_names: Sequence[str] | METADATA,
    image: IMAGE,
    thresh: float = 0.5,
    hier_thresh: float = 0.5,
    nms: float = 0.45,
    debug: bool = False,
) -> list[Found]:
    """Return (label, percentage as a string, box in pixels), sorted by that string. NMS uses plain IoU.

    Given a ``METADATA``, as older scripts do, it returns what the older ``detect`` does.
    """
    older = isinstance(class_names, METADATA)
    names = class_names.names[: class_names.classes] if isinstance(class_names, METADATA) else class_names
    outputs = checked(network).run(network.fitted(image, letterbox=False))
    found = network.candidates(outputs, 0, thresh)
    boxes, scores = network.corrected(found.boxes, image.w, image.h), found.scores[:, : len(names)]
    if nms:
        order, scores = suppress(boxes, scores, as_fraction("nms", nms))
        boxes = boxes[order]
    if older:
        return sorted(labelled(boxes, scores, names), key=lambda each: -float(each[1]))
    return sorted(decode_detection(labelled(boxes, scores, names)), key=lambda each: each[1])


def predict_image(net: Handle, im: IMAGE) -> ctypes.Array[ctypes.c_float]:
    """Run the network. ``get_network_boxes`` then gives the boxes."""
    return checked(net).predict(net.fitted(im, letterbox=False))


def predict_image_letterbox(net: Handle, im: IMAGE) -> ctypes.Array[ctypes.c_float]:
    return checked(net).predict(net.fitted(im, letterbox=True))


def predict(net: Handle, data: Any) -> ctypes.Array[ctypes.c_float]:
    """Run the network on a pointer to planar floats at the network's size."""
    return checked(net).predict(floats_at(data, (1, *net.planes)).transpose(0, 2, 3, 1))


def get_network_boxes(
    net: Handle,
    w: int,
    h: int,
    thresh: float,
    hier: float,
    map: Any,
    relative: int,
    num: Any,
    letter: int = 0,
) -> ctypes.Array[DETECTION]:
    """Return the boxes of the last prediction, before suppression, and write their number to ``num``."""
    boxes, objectness, scores = checked(net).latest(thresh)
    if num:
        ctypes.cast(num, IntPtr)[0] = len(boxes)
    return detections_from(net.corrected(boxes, w, h, relative, letter), objectness, scores)


def make_network_boxes(net: Handle, thresh: float = 0.0) -> ctypes.Array[DETECTION]:
    """Blank detections, one for each box of the last prediction."""
    return detections_from(*(np.zeros_like(each) for each in checked(net).latest(thresh)))


def network_predict_batch(
    net: Handle,
    im: IMAGE,
    batch: int,
    w: int,
    h: int,
    thresh: float,
    hier: float,
    map: Any,
    relative: int,
    letter: int,
) -> ctypes.Array[DETNUMPAIR]:
    """Detect in the ``batch`` planar images of ``im.data``, which are already at the network's size."""
    pairs = []
    outputs = checked(net).run(floats_of(im, (batch, *net.planes)).transpose(0, 2, 3, 1))
    for found in (net.candidates(outputs, image, thresh) for image in range(batch)):
        boxes = net.corrected(found.boxes, w, h, relative, letter)
        pairs.append(DETNUMPAIR(len(boxes), detections_from(boxes, found.objectness, found.scores)))
    return (DETNUMPAIR * batch)(*pairs)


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
