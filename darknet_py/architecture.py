"""A cfg as a list of layers with their shapes. It needs no weights and no device."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from darknet_py.errors import DarknetError, FileError, raise_all
from darknet_py.formats.cfg import Section, read_cfg
from darknet_py.formats.options import OptionError, Problems, read_options
from darknet_py.formats.shipped import find_cfg
from darknet_py.formats.weights import HEADER_BYTES
from darknet_py.layers.base import Layer, SizeError
from darknet_py.layers.head import Head
from darknet_py.layers.registry import layer_kind
from darknet_py.limits import MOST_LAYERS, MOST_PARAMETERS
from darknet_py.net_options import NetOptions
from darknet_py.nodes import Node, connect, shape_nodes
from darknet_py.tensor import Shape

log = logging.getLogger(__name__)

_SIZE_STEP = 32


@dataclass(frozen=True)
class Architecture:
    net_section: Section
    net: NetOptions
    nodes: tuple[Node, ...]
    training_problems: tuple[FileError, ...] = ()

    @classmethod
    def load(cls, cfg: str | Path, size: tuple[int, int] | None = None) -> Architecture:
        """``cfg`` is a file or the name of a shipped one; ``size`` replaces its width and height."""
        first, *sections = read_cfg(find_cfg(cfg))
        if first.name not in ("net", "network"):
            raise first.error(None, "comes first, but a cfg starts with [net].")
        if not 0 < len(sections) <= MOST_LAYERS:
            raise FileError(first.path, f"has {len(sections)} layers; a network has from 1 to {MOST_LAYERS}.")
        problems = Problems()
        net = read_options(NetOptions, first, problems)
        layers = list(_read_layers(sections, problems))
        raise_all(problems.always)
        assert net is not None
        unshaped = cls(first, net, connect(sections, layers), tuple(problems.in_training))
        architecture = unshaped._at(*(size or (net.width, net.height)), from_cfg=size is None)
        for node in architecture.nodes:
            for warning in node.layer.warnings():
                log.warning("%s", node.error(warning))
        return architecture

    @property
    def path(self) -> Path:
        return self.net_section.path

    @property
    def input_shape(self) -> Shape:
        return Shape(1, self.net.height, self.net.width, self.net.channels)

    @property
    def heads(self) -> list[Node]:
        return [node for node in self.nodes if isinstance(node.layer, Head)]

    @property
    def head(self) -> Head:
        """The last head, from which Darknet takes the classes and the settings of NMS and of the loader."""
        if not self.heads:
            raise FileError(self.path, "this network has no [yolo], [region] or [Gaussian_yolo] head.")
        return self.heads[-1].head

    @property
    def bflops(self) -> float:
        return sum(node.flops for node in self.nodes) / 1e9

    @property
    def weights_bytes(self) -> int:
        return HEADER_BYTES + 4 * sum(node.parameter_count for node in self.nodes)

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
        problems = []
        for node in self.nodes:
            try:
                node.layer.check_runnable()
            except OptionError as error:
                problems.append(node.error(error))
        raise_all(problems)

    def check_classes(self) -> None:
        """Boxes from all heads are pooled, so the heads must agree on the classes."""
        classes, line = self.head.classes, self.heads[-1].section.line
        problem = f"differs from classes={classes} of the last head, at line {line}. Make them equal."
        raise_all(
            node.section.error("classes", problem) for node in self.heads if node.head.classes != classes
        )

    def check_training_options(self) -> None:
        raise_all(self.training_problems)

    def check_trainable(self) -> None:
        self.check_training_options()
        self.check_classes()

    def _at(self, width: int, height: int, from_cfg: bool) -> Architecture:
        if min(width, height) < 1:
            raise DarknetError(
                f"An input size of {width}x{height} is not possible: both sides must be positive."
            )
        try:
            nodes = shape_nodes(self.nodes, Shape(1, height, width, self.net.channels))
        except FileError as error:
            if isinstance(error.__cause__, SizeError) and (
                better := self._size_error(width, height, from_cfg, error)
            ):
                raise better from None
            raise
        total = 0
        for node in nodes:
            if (total := total + node.parameter_count) > MOST_PARAMETERS:
                raise node.section.error(
                    "filters", f"takes the network past the limit of {MOST_PARAMETERS:,} weights."
                )
        return replace(self, net=replace(self.net, width=width, height=height), nodes=nodes)

    def _size_error(self, width: int, height: int, from_cfg: bool, cause: FileError) -> FileError | None:
        """Names the side that is at fault and its nearest values that work, if any do."""
        good = next(
            (side for side in self._near(max(width, height), up=True) if self._takes(side, side)), None
        )
        if good is None:
            return None
        key, side = ("height", height) if self._takes(width, good) else ("width", width)
        searches = (
            filter(lambda other: self._takes(other, other), self._near(side, up)) for up in (False, True)
        )
        nearest = " and ".join(str(found) for search in searches if (found := next(search, None)))
        problem = f"does not fit this network. The nearest that work are {nearest}. At line {cause.line}, "
        problem += cause.problem
        return (
            self.net_section.error(key, problem)
            if from_cfg
            else FileError(self.path, f"a {key} of {side} {problem}")
        )

    def _near(self, side: int, up: bool) -> range:
        below = side // _SIZE_STEP * _SIZE_STEP
        reach = 16 * _SIZE_STEP
        return (
            range(below + _SIZE_STEP, below + reach, _SIZE_STEP)
            if up
            else range(below, max(below - reach, 0), -_SIZE_STEP)
        )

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
