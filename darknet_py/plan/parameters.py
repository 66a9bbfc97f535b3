"""Where a network's parameters lie on the device, and how they go to and from a .weights file."""

import logging
import math
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np

from darknet_py.errors import FileError
from darknet_py.formats.paths import named_as_weights
from darknet_py.formats.weights import Header, WeightsFile, open_weights
from darknet_py.layers.architecture import Architecture
from darknet_py.layers.base import Parameter
from darknet_py.layers.connected import Connected
from darknet_py.layers.convolutional import FILTERS_LAST
from darknet_py.layers.nodes import Node
from darknet_py.ops.backend import Backend
from darknet_py.ops.tensor import Tensor, vector

log = logging.getLogger(__name__)

_ALIGNMENT = 16  # Each array starts a cache line.


class Parameters:
    """Flat buffers: what the optimiser trains, its gradients, and batch norm's rolling statistics."""

    def __init__(self, architecture: Architecture) -> None:
        self.nodes, self._frozen = architecture.nodes, architecture.frozen_layers
        ends, starts = {False: 0, True: 0}, {}
        for node in self.nodes:
            for parameter in node.parameters:
                starts[node.index, parameter.name] = ends[parameter.rolling]
                ends[parameter.rolling] += math.ceil(parameter.shape.size / _ALIGNMENT) * _ALIGNMENT
        self.trained = Tensor.new("parameters", vector(max(ends[False], 1)))
        self.gradients = Tensor.new("gradients", self.trained.shape)
        self.rolling = Tensor.new("rolling statistics", vector(max(ends[True], 1)))
        self._tensors: list[dict[str, Tensor]] = [{} for _ in self.nodes]
        for node in self.nodes:
            for each in node.parameters:
                whole = self.rolling if each.rolling else self.trained
                self._tensors[node.index][each.name] = whole.window(starts[node.index, each.name], each.shape)

    def of(self, node: Node) -> dict[str, Tensor]:
        return self._tensors[node.owner]

    def initialise(self, backend: Backend, seed: int, loaded: set[tuple[int, str]]) -> None:
        """Give Darknet's starting values to every array but those in ``loaded``."""
        for node in self.nodes:
            for parameter in node.parameters:
                if (node.index, parameter.name) not in loaded:
                    values = starting_values(node, parameter, seed, frozen=node.index < self._frozen)
                    backend.write(self.of(node)[parameter.name], values)

    def load(self, backend: Backend, file: WeightsFile, fit: "Fit", fresh: bool) -> set[tuple[int, str]]:
        """Load the arrays, and return each one's layer and name. Nothing changes if the file is refused."""
        arrays = read_arrays(file, fit, fresh)
        loaded = set(arrays)
        while arrays:
            (index, name), values = arrays.popitem()
            backend.write(self._tensors[index][name], _reordered(values))
        return loaded

    def file_arrays(
        self, backend: Backend, layers: int | None, replaced: dict[Tensor, Tensor]
    ) -> Iterator[np.ndarray]:
        """The arrays as a .weights file has them, read from the device one at a time."""
        for node in self.nodes[:layers]:
            for parameter in node.parameters:
                tensor = self.of(node)[parameter.name]
                yield backend.read(replaced.get(tensor, tensor)).transpose(parameter.file_axes)


def starting_values(node: Node, parameter: Parameter, seed: int, frozen: bool) -> np.ndarray:
    name, shape, _ = parameter
    if name == "weights":
        values = np.random.default_rng([seed, node.index]).random(shape, np.float32)
        values -= 0.5
        values *= 2 * math.sqrt(2 / shape.pixels)
        return values
    # A frozen variance would stay at Darknet's 0, and multiply by 316 in every layer.
    return np.full(shape, name in ("scale", "shares") or (name == "variance" and frozen), np.float32)


def read_arrays(file: WeightsFile, fit: "Fit", fresh: bool) -> dict[tuple[int, str], np.ndarray]:
    """Read the file's arrays, keyed by layer and name, each in its parameter's shape."""
    file.file.seek(fit.header.size)
    arrays: dict[tuple[int, str], np.ndarray] = {}
    for node, parameter in fit.arrays:
        values = file.read(parameter.shape.size)
        if fresh and _left_out(node, parameter):
            continue
        if not np.isfinite(values).all():
            where = f"the {parameter.name} of layer {node.index}"
            raise FileError(
                file.path, f"{where} hold NaN or infinity: the run diverged. Use an earlier checkpoint."
            )
        inputs_first = (
            fit.header.transposed and isinstance(node.layer, Connected) and parameter.name == "weights"
        )
        axes = FILTERS_LAST if inputs_first else parameter.file_axes
        stored = values.reshape([parameter.shape[axis] for axis in axes])
        arrays[node.index, parameter.name] = stored.transpose(np.argsort(axes))
    _warn_of_doubtful_values(file.path, fit, arrays)
    return arrays


def _reordered(weights: np.ndarray) -> np.ndarray:
    """Make a contiguous copy a few filters at a time, since NumPy's own transposition thrashes the cache."""
    result = np.empty(weights.shape, np.float32)
    for first in range(0, weights.shape[3], 32):
        result[..., first : first + 32] = weights[..., first : first + 32]
    return result


class Fit(NamedTuple):
    """How much of a network a .weights file fills."""

    header: Header
    layers: int  # How many leading layers the file covers.
    arrays: list[tuple[Node, Parameter]]


def fit_weights(architecture: Architecture, path: Path, partial: bool = False) -> Fit:
    with open_weights(path) as file:
        return fit_file(architecture, file, partial)


def fit_file(architecture: Architecture, file: WeightsFile, partial: bool) -> Fit:
    """Match a file to a cfg by its length, which is the only evidence, since the file holds no shapes."""
    nodes, needed = architecture.nodes, architecture.weights_bytes
    sizes = f"has {file.size:,} bytes, but {architecture.path} needs {needed:,}"
    if not file.headers:
        if file.size == 0:
            cause = "It is empty. Download or copy it again."
        elif named_as_weights(file.path):
            cause = "It does not start as a .weights file does; is it a web page? Download or copy it again."
        else:
            cause = "It is not a weights file. Check the order of the arguments, or download it again."
        raise FileError(file.path, f"{sizes}. {cause}")
    everything = [[(node, parameter) for parameter in node.parameters] for node in nodes]
    # dontload means "absent from the file", but a file that was saved with this cfg has it all.
    present = [[array for array in arrays if not _left_out(*array)] for arrays in everything]
    for header in file.headers:
        for layout, whole_only in (everything, True), (present, False):
            lengths = (4 * sum(p.shape.size for _, p in arrays) for arrays in layout)
            ends = list(accumulate(lengths, initial=header.size))
            layers = max((count for count, end in enumerate(ends) if end == file.size), default=0)
            if partial and not whole_only and file.size > ends[-1] and _ends_unloaded(nodes):
                layers = len(nodes)
            if layers == len(nodes) or (layers and partial and not whole_only):
                return Fit(header, layers, [array for arrays in layout[:layers] for array in arrays])
            if layers and not whole_only and file.size > header.size:
                problem = f"{sizes}. It is a backbone, with only the first {layers} of {len(nodes)} layers."
                raise FileError(
                    file.path, f"{problem} Train from it, then use the weights that training saves."
                )
    cause = "It is cut short, or belongs" if file.size < needed else "It belongs"
    fix = "Use the cfg that it was trained with."
    if partial:
        fix = "To train from its leading layers, cut it: darknet-py partial ITS_CFG WEIGHTS OUT LAYERS."
    raise FileError(file.path, f"{sizes}. {cause} to another cfg or number of classes. {fix}")


def _warn_of_doubtful_values(path: Path, fit: Fit, arrays: dict[tuple[int, str], np.ndarray]) -> None:
    negative = [index for (index, name), values in arrays.items() if name == "variance" and values.min() < 0]
    if negative:
        cause = "It is damaged, or belongs to another cfg of the same size"
        log.warning("%s: layer %d has a negative variance. %s.", path, negative[0], cause)
    left_out = [(node.index, each.name) for node, each in fit.arrays if _left_out(node, each)]
    if kept := [index for index, name in left_out if (index, name) in arrays]:
        cause = "so what dontload and dontloadscales leave out, from layer %d on, is loaded too"
        log.warning(f"%s has every array of this cfg, {cause}.", path, kept[0])


def _left_out(node: Node, parameter: Parameter) -> bool:
    return node.layer.dontload or (
        node.layer.dontloadscales and (parameter.rolling or parameter.name == "scale")
    )


def _ends_unloaded(nodes: tuple[Node, ...]) -> bool:
    """Whether the last layer with weights has ``dontload``, so the rest of a file is to stay unread."""
    return next((node.layer.dontload for node in reversed(nodes) if node.parameters), False)
