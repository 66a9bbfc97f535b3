"""Starting weights for one network, made from those of a similar one that knows other classes."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from darknet_py.errors import FileError
from darknet_py.formats.weights import open_weights, write_weights
from darknet_py.layers.architecture import Architecture
from darknet_py.layers.convolutional import Convolutional
from darknet_py.layers.head import Head
from darknet_py.layers.nodes import Node
from darknet_py.layers.yolo import Yolo
from darknet_py.plan.parameters import fit_file, read_arrays, starting_values
from darknet_py.runtime.model import Model
from darknet_py.runtime.pretrained import coco_names, find_weights
from darknet_py.runtime.unfolding import fit_neutral_norms, neutral_norm
from darknet_py.system.atomic import atomic_writer

Arrays = dict[str, np.ndarray]  # One layer's, by name.

_OBJECTNESS = -4.0  # A logit. Few cells hold an object, and a head that starts at a half spends long on that.
_NEW_CLASS_LOGIT = -4.0  # A new class starts with a low score everywhere, so it adds no false boxes.
_NEVER_LOGIT = -12.0  # For a class that a head leaves to other heads.
_DAMPING = 0.1  # Of a new head's random weights, so that its biases decide at first.


@dataclass(frozen=True)
class SourceWeights:
    """A weights file, whole or a backbone, that has been read for its own cfg."""

    architecture: Architecture
    path: Path
    arrays: dict[tuple[int, str], np.ndarray]
    names: Sequence[str] = ()  # Of its classes, where they are known.

    @classmethod
    def read(cls, architecture: Architecture, path: Path) -> "SourceWeights":
        with open_weights(path) as file:
            fit = fit_file(architecture, file, partial=True)
            return cls(architecture, path, read_arrays(file, fit, fresh=False))

    @classmethod
    def published(cls, name: str) -> "SourceWeights":
        """Read a published model's weights, which are downloaded if need be."""
        return replace(cls.read(Architecture.load(name), find_weights(name)), names=coco_names())

    def fills(self, target: Architecture) -> bool:
        """Whether these are weights for every layer of the network."""
        theirs = [(node.index, node.parameters) for node in _with_weights(target)]
        return [(node.index, node.parameters) for node, _ in self.layers()] == theirs

    def layers(self) -> Iterator[tuple[Node, Arrays]]:
        for node in _with_weights(self.architecture):
            names = [parameter.name for parameter in node.parameters]
            if not all((node.index, name) in self.arrays for name in names):
                return
            yield node, {name: self.arrays[node.index, name] for name in names}


def write_start(
    path: Path,
    target: Architecture,
    donor: SourceWeights | None,
    seed: int = 0,
    carried: dict[int, int] | None = None,
    images: Iterable[np.ndarray] = (),
) -> str:
    """Write starting weights for all of ``target``, and return a sentence that says what they hold.

    ``carried`` has the donor's id for each class that it knows. ``images`` are read only to give statistics
    to layers that have batch norm in ``target`` alone.
    """
    nodes, heads = _with_weights(target), predictors(target)
    kept = dict(_kept_layers(target, donor, carried or {})) if donor else {}
    if donor and not kept:
        raise FileError(donor.path, f"its first layer does not fit that of {target.path}. Use another model.")

    def arrays() -> Iterator[np.ndarray]:
        for node in nodes:
            values = kept.get(node.index) or _new_layer(target, node, heads.get(node.index), seed)
            if target.net.kept_classes and node.index in heads:
                values = _with_own_classes(values, target, node)
            yield from (values[each.name].transpose(each.file_axes) for each in node.parameters)

    with atomic_writer(path) as file:
        write_weights(file, 0, arrays())
    pairs = zip(nodes, donor.layers() if donor else (), strict=False)
    if unfolded := [node for node, (old, _) in pairs if node.index in kept and _adds_norm(node, old)]:
        model = Model(target, "cpu", "float32")
        model.load(path)
        fit_neutral_norms(model, unfolded, images)
        model.save(path)
    some = f"{len(kept)} of the {len(nodes)} layers that have weights"
    count = some if len(kept) < len(nodes) else "every layer"
    known = f", which knows {len(carried)} of the {target.head.classes} classes" if carried else ""
    return f"{count} from {donor.path.name}{known}" if donor else "random weights"


def predictors(architecture: Architecture) -> dict[int, Head]:
    """Map the number of each convolution that feeds a head to that head."""
    fed = ((architecture.nodes[node.sources[0]], node.head) for node in architecture.heads)
    return {source.index: head for source, head in fed if isinstance(source.layer, Convolutional)}


def is_anchor_free(head: Head) -> bool:
    """Whether a cell has one box of any shape, as in YOLOX, so that its anchor is only a unit of size."""
    return _has_plain_sizes(head) and len(head.slots) == 1


def _has_plain_sizes(head: Head) -> bool:
    return isinstance(head, Yolo) and not head.new_coords


def _with_weights(architecture: Architecture) -> list[Node]:
    return [node for node in architecture.nodes if node.parameters]


def _kept_layers(
    target: Architecture, donor: SourceWeights, carried: dict[int, int]
) -> Iterator[tuple[int, Arrays]]:
    """Yield the layers to keep, pairing them in order until a pair differs in more than its classes."""
    new_heads, old_heads = predictors(target), predictors(donor.architecture)
    knows_some = carried.keys() - set(target.net.kept_classes)
    logit = _NEW_CLASS_LOGIT if knows_some else _class_logit(target)
    for node, (old, arrays) in zip(_with_weights(target), donor.layers(), strict=False):
        new_head, old_head = new_heads.get(node.index), old_heads.get(old.index)
        if not (new_head and old_head):
            if _adds_norm(node, old):
                arrays |= neutral_norm(arrays["bias"])
            elif node.parameters != old.parameters:
                return
            yield node.index, arrays
        elif not _same_inputs(node, old):
            return
        elif adapted := _for_other_head(arrays, old_head, new_head, carried, logit):
            yield node.index, adapted


def _for_other_head(
    arrays: Arrays, old: Head, new: Head, carried: dict[int, int], logit: float
) -> Arrays | None:
    """Adapt the filters that feed a head, or return None if they cannot serve the new one.

    ``logit`` is the score with which a class starts if it is not ``carried``.
    """
    arrays, slots = _for_other_scale_x_y(arrays, old, new), len(old.slots)
    if is_anchor_free(old) and _has_plain_sizes(new) and "scale" not in arrays:
        arrays, slots = _for_other_anchors(arrays, old, new), len(new.slots)
    if not carried and slots * old.entries == len(new.slots) * new.entries:
        return arrays
    fits = (new.section, len(new.slots)) == (old.section, slots)
    return _for_other_classes(arrays, new, carried, logit) if fits else None


def _adds_norm(new: Node, old: Node) -> bool:
    """Whether two layers differ only in that the new one has batch norm."""
    plain = [each for each in new.parameters if each.name in ("bias", "weights")]
    return isinstance(new.layer, Convolutional) and new.parameters != plain == old.parameters


def _same_inputs(first: Node, second: Node) -> bool:
    mine, theirs = ([(each.name, each.shape[:3]) for each in node.parameters] for node in (first, second))
    return mine == theirs


def _for_other_scale_x_y(arrays: Arrays, old: Head, new: Head) -> Arrays:
    """Shrink the x and y filters for a larger scale_x_y, which stretches a box's offset in its cell."""
    if not (isinstance(old, Yolo) and isinstance(new, Yolo)) or "scale" in arrays or not new.scale_x_y:
        return arrays
    factors = np.ones((len(old.slots), old.entries), np.float32)
    factors[:, :2] = old.scale_x_y / new.scale_x_y
    return {name: values * factors.ravel() for name, values in arrays.items()}


def _for_other_anchors(arrays: Arrays, old: Head, new: Head) -> Arrays:
    """Copy the one anchor's filters for each new anchor, with biases that leave the boxes as they were."""
    copies = {name: np.tile(values, len(new.slots)) for name, values in arrays.items()}
    shifts = np.zeros((len(new.slots), old.entries), np.float32)
    shifts[:, 2:4] = np.log(old.anchor_sizes[list(old.slots)] / new.anchor_sizes[list(new.slots)])
    return copies | {"bias": copies["bias"] + shifts.ravel()}


def _for_other_classes(arrays: Arrays, head: Head, carried: dict[int, int], logit: float) -> Arrays:
    """Rebuild a head's filters, keeping those for boxes, objectness and the ``carried`` classes."""
    shared, result = head.box_entries + 1, {}
    new_places, old_places = (
        [*range(shared), *(shared + each for each in ids)] for ids in (carried, carried.values())
    )
    for name, old in arrays.items():
        fill = _blank(name, logit)
        new = np.full((*old.shape[:3], len(head.slots), head.entries), fill, np.float32)
        new[..., new_places] = old.reshape(*new.shape[:4], -1)[..., old_places]
        result[name] = new.reshape(*old.shape[:3], -1)
    return result


def _with_own_classes(arrays: Arrays, target: Architecture, predictor: Node) -> Arrays:
    """Leave only the kept classes to a frozen head, and only the others to a head that is trained."""
    head = predictors(target)[predictor.index]
    kept = np.isin(np.arange(head.classes), target.net.kept_classes)
    others = ~kept if predictor.index < target.frozen_layers else kept
    silent = np.tile(np.append(np.zeros(head.box_entries + 1, bool), others), len(head.slots))
    return {
        name: np.where(silent, _blank(name, _NEVER_LOGIT), values).astype(np.float32)
        for name, values in arrays.items()
    }


def _blank(name: str, logit: float) -> float:
    """Return the value of each array of a filter that gives ``logit`` everywhere."""
    return {"bias": logit, "scale": 1, "variance": 1}.get(name, 0)


def _new_layer(target: Architecture, node: Node, head: Head | None, seed: int) -> Arrays:
    frozen = node.index < target.frozen_layers
    arrays: Arrays = {each.name: starting_values(node, each, seed, frozen) for each in node.parameters}
    if head:
        arrays["weights"] *= _DAMPING
        bias = arrays["bias"].reshape(len(head.slots), head.entries)
        bias[:, head.box_entries] = _OBJECTNESS
        bias[:, head.box_entries + 1 :] = _class_logit(target)
    return arrays


def _class_logit(target: Architecture) -> float:
    """Return the score at which the classes that are to be learnt are equally likely."""
    return -math.log(max(target.head.classes - len(target.net.kept_classes) - 1, 0.1))
