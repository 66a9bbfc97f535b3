"""What the detection heads share."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np

from darknet_py import ops
from darknet_py.errors import FileError
from darknet_py.formats.limits import MOST_ANCHORS, MOST_BOXES, MOST_CHANNELS
from darknet_py.formats.lists import Locator, existing_file
from darknet_py.formats.options import OptionError, option, trained
from darknet_py.formats.text import read_lines
from darknet_py.layers.base import Layer, LayerContext
from darknet_py.ops.tensor import Shape, Tensor, vector

_MISSING_ANCHOR = 0.5


class Candidates(NamedTuple):
    """Boxes before NMS, in Darknet's order: head, row, column, anchor."""

    boxes: np.ndarray  # (K, 4): centre x, centre y, width and height, relative to the network's input
    objectness: np.ndarray  # (K,)
    scores: np.ndarray  # (K, classes), zero where not above the threshold

    @classmethod
    def joined(cls, parts: list["Candidates"]) -> "Candidates":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Slots(NamedTuple):
    """Some of one image's predictions."""

    grid: tuple[int, int]  # The head's width and height.
    places: np.ndarray  # (K, 3): row, column and anchor
    entries: np.ndarray  # (K, entries)

    @property
    def cells(self) -> np.ndarray:
        """The column and the row of each slot."""
        return self.places[:, 1::-1].astype(np.float32)


def relative(values: np.ndarray, width: int, height: int) -> np.ndarray:
    """Divide alternate columns by the width and the height, in float32 as Darknet does."""
    return values / np.array([width, height] * (values.shape[1] // 2), np.float32)


class ChannelsError(OptionError):
    """The head's input has the wrong number of channels, which the convolution before it sets."""

    def __init__(self, needed: int, reason: str) -> None:
        super().__init__(None, f"needs {needed} input channels for its {reason}.")
        self.needed, self.reason = needed, reason


class Head(Layer):
    box_entries: ClassVar[int] = 4
    by_class: ClassVar[bool] = False  # A box's scores decide if it passes a threshold, not its objectness.

    classes: int = option(20, minimum=1, maximum=MOST_CHANNELS)
    num: int = option(1, minimum=1, maximum=MOST_ANCHORS)
    anchors: tuple[float, ...] = option((), minimum=0)
    nms_kind: Literal["default", "greedynms", "diounms", "cornersnms"] = "default"
    beta_nms: float = option(0.6, minimum=0)
    focal_loss: bool = trained(False)
    map: str | None = trained(None)
    max: int = trained(200, minimum=1, maximum=MOST_BOXES)
    jitter: float = trained(0.2, minimum=0)
    resize: float = trained(1.0, above=0)
    random: float = trained(0.0, minimum=0)

    @property
    def anchor_sizes(self) -> np.ndarray:
        """The anchors as the cfg lists them, shaped (anchors, 2)."""
        listed = self.anchors or (_MISSING_ANCHOR,) * (2 * self.num)
        return np.array(listed[: len(listed) // 2 * 2], np.float32).reshape(-1, 2)

    @property
    def slots(self) -> tuple[int, ...]:
        """The anchors that each cell predicts with."""
        return tuple(range(self.num))

    @property
    def entries(self) -> int:
        return self.box_entries + 1 + self.classes

    def decoding(self) -> np.ndarray:
        """The (3, entries) table for ``ops.Decode``."""
        raise NotImplementedError

    def loss(self, ctx: LayerContext, truth: Tensor, delta: Tensor, totals: Tensor) -> ops.Op:
        raise NotImplementedError

    def decoded(self, slots: Slots, size: tuple[int, int], thresh: float) -> Candidates:
        """The boxes of the slots that pass. With ``by_class``, others may be among them.

        ``size`` is the network's input, as width and height.
        """
        raise NotImplementedError

    def candidates(self, output: np.ndarray, size: tuple[int, int], thresh: float) -> Candidates:
        """Decode one image's whole (H, W, C) output on the host, as ``decoded`` does its slots."""
        height, width, _ = output.shape
        slots = output.reshape(height, width, -1, self.entries)
        passing = (slots[..., self.box_entries] > thresh) | self.by_class
        return self.decoded(Slots((width, height), np.argwhere(passing), slots[passing]), size, thresh)

    def cost(self, totals: np.ndarray) -> float:
        return float(totals[ops.Total.BOX_SQUARES] + totals[ops.Total.CLASS_SQUARES])

    @property
    def delta_scale(self) -> float:
        return 1.0

    def output_shape(self, inputs: list[Shape]) -> Shape:
        if inputs[0].channels != len(self.slots) * self.entries:
            kind = "anchors" if self.section == "region" else "masks"
            raise ChannelsError(
                len(self.slots) * self.entries, f"{self.classes} classes and {len(self.slots)} {kind}"
            )
        return inputs[0]

    def settled(self, inputs: list[Shape], cfg: Path) -> Self:
        found = Locator([cfg.parent], as_darknet=True).find(self.map) if self.map else None
        return replace(self, map=str(found.path.absolute())) if found else self

    def decode(self, ctx: LayerContext, y: Tensor) -> list[ops.Op]:
        return [ops.Decode(ctx.x, Tensor.constant("decoding", np.tile(self.decoding(), len(self.slots))), y)]

    def forward(self, ctx: LayerContext) -> list[ops.Op]:
        steps = self.decode(ctx, ctx.y)
        if ctx.truth:
            delta = ctx.temporary("delta", ctx.y.shape)
            totals = ctx.temporary("totals", vector(len(ops.Total)))
            steps.append(self.loss(ctx, ctx.truth, delta, totals))
        return steps

    def backward(self, ctx: LayerContext) -> list[ops.Op]:
        # A layer that reads a head adds to its delta, which Darknet passes on with no derivative.
        deltas = [ctx.temporaries["delta"], *([ctx.grad(ctx.y)] if ctx.has_readers else [])]
        return [ops.Copy(delta, ctx.grad(ctx.x), self.delta_scale, accumulate=True) for delta in deltas]

    def renumbering(self) -> list[int]:
        """The class that each label's class stands for, from the file that ``map`` names."""
        if self.map is None:
            return list(range(self.classes))
        path, numbers = Path(self.map), []
        if not existing_file(path):
            raise OptionError("map", "names no file, in the current folder or beside the cfg.")
        for line, text in read_lines(path):
            if not (text.isascii() and text.isdigit() and len(text) < 10 and int(text) < self.classes):
                raise FileError(path, f"{text[:40]!r} is not a class from 0 to {self.classes - 1}.", line)
            numbers.append(int(text))
        return [*numbers, *range(len(numbers), self.classes)][: self.classes]

    def warnings(self) -> Iterator[OptionError]:
        if self.anchors and len(self.anchors) != 2 * self.num:
            found = f"{len(self.anchors)} numbers in anchors=, not {2 * self.num}"
            yield OptionError("num", f"but there are {found}. The anchors are used as listed.")

    def check_runnable(self) -> None:
        listed = len(self.anchor_sizes)
        if missing := [slot for slot in self.slots if slot >= listed]:
            key = "num" if self.slots == tuple(range(self.num)) else "mask"
            raise OptionError(
                key, f"needs anchor {missing[0]}, counting from 0, but anchors= has {listed} pairs."
            )

    def check_training(self) -> None:
        if 0 in self.anchors:
            raise OptionError("anchors", "has a side of 0, which cannot be trained. Make it at least 1.")

    def detail(self) -> str:
        return f"{self.classes} classes, {len(self.slots)} anchors"
