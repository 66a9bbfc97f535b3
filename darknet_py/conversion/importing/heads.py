"""YOLOX's predictions: as a ``[yolo]`` layer, and as they lie in a file's outputs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from darknet_py.conversion.importing.evaluator import sigmoid
from darknet_py.conversion.importing.maps import Convolution, Map, convolution, joined
from darknet_py.conversion.importing.operations import Misfit

# YOLOX's centres have no sigmoid, so Darknet's is stretched until it is straight where they lie. A centre
# that is u cells from the middle of its own cell comes out short by 4 * u**3 / (3 * SCALE_X_Y**2) cells.
SCALE_X_Y = 256


@dataclass(frozen=True)
class Level:
    """The three convolutions that predict at one stride."""

    box: Convolution
    objectness: Convolution
    classes: Convolution
    stride: int

    @classmethod
    def of(cls, parts: Sequence[Map], input_shape: tuple[int, ...]) -> "Level | None":
        """Return the level that a Concat of these maps makes, if they are predictions."""
        pointwise = [x for x in parts if isinstance(x, Convolution) and _is_pointwise(x)]
        if not (len(parts) == len(pointwise) == 3 and [x.shape[0] for x in parts[:2]] == [4, 1]):
            return None
        box, objectness, classes = pointwise
        if box.activation != "linear" or {objectness.activation, classes.activation} not in _SCORES:
            return None
        stride = input_shape[2] // box.shape[1]
        if (stride * box.shape[1], stride * box.shape[2]) != input_shape[2:]:
            size = f"{input_shape[3]}x{input_shape[2]}"
            raise Misfit(f"predicts on a grid of {box.shape[2]}x{box.shape[1]}, which does not divide {size}")
        return cls(box, objectness, classes, stride)

    @property
    def shape(self) -> tuple[int, int, int]:
        return 5 + self.classes.shape[0], *self.box.shape[1:]

    @property
    def anchor(self) -> int:
        """Any anchor gives the same boxes. Training sends a level the labels that are near this size."""
        return max(self.stride**2 // 4, 1)

    def head(self, levels: Sequence["Level"]) -> Map:
        """Make the ``[yolo]``, fed by one convolution that has zeros across the branches."""
        parts = self.box, self.objectness, self.classes
        branches = list(dict.fromkeys(part.sources[0] for part in parts))
        rows = [
            np.hstack([_weights_for(part, branch) for branch in branches])[..., None, None] for part in parts
        ]
        bias = np.concatenate([part.bias for part in parts])
        merged = convolution((joined(branches),), self.shape[1:], np.concatenate(rows), bias)
        factor, shift = np.ones(len(bias)), np.zeros(len(bias))
        factor[:2], shift[:2] = 4 / SCALE_X_Y, -0.5 * 4 / SCALE_X_Y
        shift[2:4] = math.log(self.stride / self.anchor)
        options: dict[str, object] = {
            "classes": self.classes.shape[0],
            "mask": levels.index(self),
            "anchors": ", ".join(f"{level.anchor},{level.anchor}" for level in levels),
            "num": len(levels),
            "scale_x_y": SCALE_X_Y,
        }
        return Map("yolo", (merged.rescaled(factor, shift),), self.shape, options)


_SCORES = {"logistic"}, {"linear"}  # Some exports leave the sigmoid to the caller.


def _is_pointwise(layer: Convolution) -> bool:
    source = next(iter(layer.sources), None)
    return bool(
        source and layer.weights.shape[1:] == (source.shape[0], 1, 1) and source.shape[1:] == layer.shape[1:]
    )


def _weights_for(part: Convolution, branch: Map) -> np.ndarray:
    if part.sources[0] is branch:
        return part.weights[..., 0, 0]
    return np.zeros((part.shape[0], branch.shape[0]), np.float32)


class Layout(NamedTuple):
    """How a file's outputs hold its predictions."""

    levels: tuple[Level, ...]  # The finest first.
    decoded: bool  # Its boxes are in pixels, as with --decode_in_inference.

    def grid(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each prediction's cell, as column and row, and its stride."""
        cells = [np.indices(level.shape[1:]).reshape(2, -1)[::-1].T for level in self.levels]
        strides = np.repeat([level.stride for level in self.levels], list(map(len, cells)))
        return np.concatenate(cells), strides[:, None]

    def predictions(self, outputs: Sequence[np.ndarray]) -> np.ndarray | None:
        """Return the first image's rows: a centre and a size in pixels, the objectness and the classes.

        The outputs are one table, either way round, or a map for each level. Any others give None.
        """
        (cells, strides), entries = self.grid(), self.levels[0].shape[0]
        found = sorted((each[0] for each in outputs if each.ndim > 2), key=np.size, reverse=True)
        shapes = [each.shape for each in found]
        if shapes == [(len(cells), entries)]:
            rows = found[0].astype(float)
        elif shapes in ([(entries, len(cells))], [level.shape for level in self.levels]):
            rows = np.hstack([each.reshape(entries, -1) for each in found]).T.astype(float)
        else:
            return None
        if not self.decoded:
            with np.errstate(over="ignore"):
                rows[:, :4] = np.hstack([rows[:, :2] + cells, np.exp(rows[:, 2:4])]) * strides
        if self.levels[0].classes.activation == "linear":
            rows[:, 4:] = sigmoid(rows[:, 4:])
        return rows


def find_layout(samples: dict[Level, np.ndarray], outputs: Sequence[np.ndarray]) -> Layout | None:
    """Find the layout from what the end of the graph made of random predictions for each level."""
    levels = tuple(sorted(samples, key=lambda level: level.stride))
    if len({(level.shape[0], level.classes.activation) for level in levels}) != 1:
        return None
    expected = Layout(levels, decoded=False).predictions([samples[level] for level in levels])
    assert expected is not None
    for layout in Layout(levels, decoded=False), Layout(levels, decoded=True):
        found = layout.predictions(outputs)
        if found is not None and np.allclose(found, expected, rtol=1e-4, atol=1e-4):
            return layout
    return None
