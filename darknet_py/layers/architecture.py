"""A cfg as a list of layers with their shapes. It needs no weights and no device."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from darknet_py.errors import DarknetError, FileError, raise_all
from darknet_py.formats.cfg import Problems, Section, merge_repeats, read_cfg
from darknet_py.formats.limits import LONGEST_SIDE, MOST_LAYERS, MOST_PARAMETERS, MOST_VALUES
from darknet_py.formats.options import OptionError, read_options
from darknet_py.formats.shipped import find_cfg
from darknet_py.formats.weights import HEADER_BYTES
from darknet_py.layers.base import Layer, SizeError
from darknet_py.layers.head import Head
from darknet_py.layers.net_options import NetOptions
from darknet_py.layers.nodes import Node, connect, shape_nodes
from darknet_py.layers.registry import layer_kind
from darknet_py.layers.signature import Signature
from darknet_py.ops.tensor import Shape

log = logging.getLogger(__name__)

_SIZE_STEP = 32
_SEARCHED_SIZES = 16


@dataclass(frozen=True)
class Architecture:
    """A whole cfg: its ``[net]`` options and its connected layers."""

    net_section: Section
    net: NetOptions
    nodes: tuple[Node, ...]
    training_problems: tuple[FileError, ...] = ()

    @classmethod
    def load(cls, cfg: str | Path, size: tuple[int, int] | None = None) -> Architecture:
        """Load a cfg from a file, or a shipped one by its name. ``size`` replaces its width and height."""
        problems = Problems()
        try:
            return cls._read(find_cfg(cfg), size, problems)
        finally:  # A misspelt key is often the cause of an error.
            for warning in merge_repeats(problems.warnings):
                log.warning("%s", warning)

    @classmethod
    def _read(cls, path: Path, size: tuple[int, int] | None, problems: Problems) -> Architecture:
        first, *sections = read_cfg(path, problems.warnings)
        if first.name not in ("net", "network"):
            raise first.error(None, "comes first, but a cfg starts with [net].")
        if not 0 < len(sections) <= MOST_LAYERS:
            raise FileError(first.path, f"has {len(sections)} layers; a network has from 1 to {MOST_LAYERS}.")
        net = read_options(NetOptions, first, problems)
        layers = list(_read_layers(sections, problems))
        raise_all(merge_repeats(problems.always))
        assert net is not None
        unshaped = cls(first, net, connect(sections, layers), tuple(merge_repeats(problems.in_training)))
        shaped = unshaped._at(*(size or (net.width, net.height)), from_cfg=size is None)
        nodes = tuple(
            replace(node, layer=node.layer.settled(list(node.inputs), path)) for node in shaped.nodes
        )
        problems.warnings += [node.error(warning) for node in nodes for warning in node.layer.warnings()]
        return replace(shaped, nodes=nodes)

    @property
    def path(self) -> Path:
        return self.net_section.path

    @property
    def input_shape(self) -> Shape:
        return Shape(1, self.net.height, self.net.width, self.net.channels)

    @cached_property
    def heads(self) -> list[Node]:
        return [node for node in self.nodes if isinstance(node.layer, Head)]

    @property
    def trained_heads(self) -> list[Node]:
        """The heads that are not frozen for ``kept_classes``."""
        return [node for node in self.heads if not self.net.kept_classes or node.index > self.frozen_layers]

    @property
    def states_max(self) -> bool:
        """Whether the cfg itself limits the boxes in a training image."""
        return "max" in self.heads[-1].section.entries

    @property
    def head(self) -> Head:
        """The last head, from which Darknet takes the classes and the settings of NMS and of the loader."""
        if not self.heads:
            raise FileError(self.path, "this network has no [yolo], [region] or [Gaussian_yolo] head.")
        return self.heads[-1].head

    @cached_property
    def signature(self) -> Signature:
        net, head = self.net, self.head
        inputs = net.width, net.height, net.channels
        return Signature(
            *inputs, head.classes, net.letter_box, head.nms_kind, head.beta_nms, net.tile, net.largest_object
        )

    @property
    def bflops(self) -> float:
        return sum(node.flops for node in self.nodes) / 1e9

    @property
    def weights_bytes(self) -> int:
        return HEADER_BYTES + 4 * sum(node.parameter_count for node in self.nodes)

    @property
    def frozen_layers(self) -> int:
        """How many leading layers ``stopbackward=1`` freezes."""
        return max((node.index for node in self.nodes if node.layer.stopbackward == 1), default=0)

    @property
    def most_images(self) -> int:
        """How many images can run at once before some layer's output passes the limit on values."""
        return MOST_VALUES // max(self.input_shape.size, *(node.shape.size for node in self.nodes))

    def resized(self, width: int, height: int) -> Architecture:
        if (width, height) == (self.net.width, self.net.height):
            return self
        resized = self._at(width, height, from_cfg=False)
        for node, other in zip(self.nodes, resized.nodes, strict=True):
            if node.parameters != other.parameters:
                raise node.section.error(
                    None, f"has weights for an input of {self.net.width}x{self.net.height} only."
                )
        return resized

    def check_runnable(self) -> None:
        raise_all(_faults(self.nodes, lambda node: node.layer.check_runnable()))

    def check_classes(self) -> None:
        raise_all(self._class_problems())

    def check_training_options(self) -> None:
        raise_all(self.training_problems)

    def check_trainable(self) -> None:
        maps = _faults(self.heads, lambda node: node.head.renumbering())
        raise_all([*self.training_problems, *self._class_problems(), *maps])

    def _class_problems(self) -> list[FileError]:
        """Find the heads whose classes differ from the last one's, since all heads' boxes are pooled."""
        classes, line = self.head.classes, self.heads[-1].section.line
        problem = f"differs from classes={classes} of the last head, at line {line}. Make them equal."
        return [node.section.error("classes", problem) for node in self.heads if node.head.classes != classes]

    def _at(self, width: int, height: int, from_cfg: bool) -> Architecture:
        if min(width, height) < 1:
            raise DarknetError(
                f"An input size of {width}x{height} is not possible: both sides must be positive."
            )
        if max(width, height) > LONGEST_SIDE:
            problem = f"is past the limit of {LONGEST_SIDE:,} pixels for a side of the input. Lower it."
            if from_cfg:
                raise self.net_section.error("width" if width > LONGEST_SIDE else "height", problem)
            raise FileError(self.path, f"a size of {width}x{height} {problem}")
        try:
            nodes = shape_nodes(self.nodes, Shape(1, height, width, self.net.channels))
        except FileError as error:
            if isinstance(error.__cause__, SizeError):
                raise_all(self._size_problems(width, height, from_cfg, error))
            raise
        total = 0
        for node in nodes:
            if (total := total + node.parameter_count) > MOST_PARAMETERS:
                raise node.section.error(
                    "filters", f"takes the network past the limit of {MOST_PARAMETERS:,} weights."
                )
        return replace(self, net=replace(self.net, width=width, height=height), nodes=nodes)

    def _size_problems(
        self, width: int, height: int, from_cfg: bool, cause: FileError
    ) -> Iterator[FileError]:
        """Yield an error for each side at fault, with its nearest values that work, if any size does."""
        if not (good := self._nearest(max(width, height), _SIZE_STEP)):
            return
        sides = [("width", width, (width, good)), ("height", height, (good, height))]
        if width == height and not from_cfg:  # Typed as one number.
            sides = [("size", width, (width, height))]
        for key, side, alone in sides:
            if not self._takes(*alone):
                nearest = filter(None, (self._nearest(side, step) for step in (-_SIZE_STEP, _SIZE_STEP)))
                problem = (
                    f"does not fit this network. The nearest that work are {' and '.join(map(str, nearest))}."
                )
                problem += f" At line {cause.line}, {cause.problem}"
                given = FileError(self.path, f"a {key} of {side} {problem}")
                yield self.net_section.error(key, problem) if from_cfg else given

    def _nearest(self, side: int, step: int) -> int | None:
        """The first multiple of ``step`` beyond ``side``, in its direction, that works for both sides."""
        first = (side // step + 1) * step
        sides = range(first, max(first + _SEARCHED_SIZES * step, 0), step)
        return next((other for other in sides if self._takes(other, other)), None)

    def _takes(self, width: int, height: int) -> bool:
        try:
            shape_nodes(self.nodes, Shape(1, height, width, self.net.channels))
        except FileError:
            return False
        return True


def _read_layers(sections: Sequence[Section], problems: Problems) -> Iterator[Layer]:
    for section in sections:
        try:
            layer = read_options(layer_kind(section), section, problems)
        except FileError as error:
            problems.always.append(error)
        else:
            if layer is not None:
                yield layer


def _faults(nodes: Iterable[Node], check: Callable[[Node], object]) -> Iterator[FileError]:
    for node in nodes:
        try:
            check(node)
        except OptionError as error:
            yield node.error(error)
        except FileError as error:
            yield error
