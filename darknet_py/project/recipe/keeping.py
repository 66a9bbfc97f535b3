"""``init --keep``: freezes the starting model, and copies its last layers to learn the new classes."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from darknet_py.dataset.classes import ClassList
from darknet_py.errors import ArgumentError, DarknetError
from darknet_py.inference.names import class_ids
from darknet_py.layers.architecture import Architecture
from darknet_py.layers.nodes import Node
from darknet_py.layers.region import Region
from darknet_py.layers.route import Route
from darknet_py.project.recipe.base import Base
from darknet_py.project.recipe.cfg_text import Keys, cfg_text, id_list
from darknet_py.runtime.transfer import SourceWeights, predictors
from darknet_py.system.atomic import write_text

# A frozen head learns nothing, so it must add nothing to the loss that is shown.
_NO_LOSS: Keys = {"iou_loss": "ciou", "iou_normalizer": 0, "obj_normalizer": 0}


def asked_to_keep(keep: str | Iterable[str] | None) -> list[str]:
    """Check the keyword of ``init``. Each item is a class, or several with commas between them."""
    if keep is None:
        return []
    if isinstance(keep, set | frozenset):
        raise ArgumentError("keep is a set, which has no order. Give a list of class names.")
    return list(map(str, keep)) if isinstance(keep, Iterable) and not isinstance(keep, str) else [str(keep)]


def keeping(base: Base, asked: list[str], cfg: Path) -> Base:
    """Return a base that keeps these classes as they are. Its network is written to ``cfg``."""
    donor = _whole_donor(base)
    names = [donor.names[each] for each in class_ids(asked, donor.names)]
    kept = tuple(dict.fromkeys([*base.kept, *names]))
    if kept == base.kept:
        return base
    model, first = base.architecture, _first_copied(base.architecture)
    shift = len(model.nodes) + 1 - first
    frozen = {node.index: _NO_LOSS for node in model.heads}
    sections = [
        "\n# The layers above are frozen. Those below are a copy of the last of them, and are trained.",
        f"[route]\nlayers={first - 1}\nstopbackward=1\n",
        *("\n".join(_copied(node, first, shift)) for node in model.nodes[first:]),
    ]
    net: Keys = {"kept_classes": id_list(ClassList(list(kept)).ids_in(donor.names).values())}
    write_text(cfg, cfg_text(model, [], net, frozen) + "\n".join(sections))
    grown = Architecture.load(cfg)
    copies = {(index + shift, name): each for (index, name), each in donor.arrays.items() if index >= first}
    donor = replace(donor, architecture=grown, arrays=donor.arrays | copies)
    return replace(base, architecture=grown, donor=donor, kept=kept, upgrade=None)


def _whole_donor(base: Base) -> SourceWeights:
    """Return the starting weights, if they can detect their classes in this network."""
    model, donor = base.architecture, base.donor
    if any(isinstance(node.layer, Region) for node in model.heads):
        raise DarknetError("--keep needs [yolo] heads, since a [region] cannot leave a class out.")
    if not (donor and donor.fills(model)):
        found = f"{donor.path} fills only some of its layers" if donor else "it has none"
        raise DarknetError(f"--keep needs trained weights for all of {model.path}, but {found}.")
    if not donor.names:
        fix = f"List them in {model.path.with_suffix('.names').name}, beside a cfg that --model names."
        raise DarknetError(f"--keep needs the names of the classes that {donor.path} knows. {fix}")
    return donor


def _first_copied(model: Architecture) -> int:
    """Return where the copy begins: with the backbone's last stage, or the part that an earlier keep left."""
    if len(model.trained_heads) < len(model.heads):
        return model.frozen_layers + 1
    coarsest = min(node.shape.width for node in model.heads)
    last_stage = next(node.index for node in model.nodes if node.shape.width <= coarsest) + 1
    if not (first := min(last_stage, *predictors(model))):
        raise DarknetError(f"--keep needs layers to share, but the first of {model.path} feeds a head.")
    return first


def _copied(node: Node, first: int, shift: int) -> Iterator[str]:
    """Yield the lines of a layer's copy, which reads the copies of its sources where there are any."""

    def moved(indices: Iterable[int]) -> str:
        return id_list(index + shift if index >= first else index for index in indices)

    keys = {key: entry.value for key, entry in node.section.entries.items() if key != "stopbackward"}
    if key := node.layer.source_key:
        keys[key] = moved(node.sources if isinstance(node.layer, Route) else node.sources[1:])
    if node.owner != node.index:
        keys["share_index"] = moved([node.owner])
    yield f"[{node.name}]"
    yield from (f"{key}={value}" for key, value in keys.items())
    yield ""
