"""What a state notes of the cfg and the dataset, and what a resumed run says if they have changed."""

import logging
import os
import zlib
from collections.abc import Sequence
from dataclasses import fields
from itertools import zip_longest

from darknet_py.dataset.samples import Sample
from darknet_py.errors import FileError
from darknet_py.layers.architecture import Architecture
from darknet_py.training.state import State

log = logging.getLogger(__name__)

_HARMLESS = {"max_chart_loss", "show_details", "dontload", "dontloadscales"}
_CHANGES_SHOWN = 5


def layer_shapes(architecture: Architecture) -> list[str]:
    """Describe each layer's arrays, which must keep their shapes for a state to be usable."""
    layers = []
    for node in architecture.nodes:
        shapes = (f"{p.name} {'x'.join(map(str, p.shape)).removeprefix('1x1x1x')}" for p in node.parameters)
        layers.append(" ".join([node.name, *shapes]))
    return layers


def option_values(architecture: Architecture) -> list[dict[str, str]]:
    """Return each section's keys as they were understood, so that comments and spelling do not count."""
    return [
        {field.name: str(getattr(options, field.name)) for field in fields(options)}
        for options in (architecture.net, *(node.layer for node in architecture.nodes))
    ]


def fingerprint(samples: Sequence[Sample]) -> str:
    """Checksum the images' names, sizes, order and boxes, but not their folder, since projects get moved."""
    checksum = 0
    for sample in samples:
        name = b"%b %d" % (os.fsencode(sample.image.name), sample.image.stat().st_size)
        checksum = zlib.crc32(name + sample.boxes.astype("<f4").tobytes(), checksum)
    return f"{len(samples)} images, checksum {checksum:08x}"


def check_network(state: State, architecture: Architecture) -> None:
    pairs = zip_longest(state.facts.layers, layer_shapes(architecture), fillvalue="missing")
    for index, (was, now) in enumerate(pairs):
        if was != now:
            found = f"its layer {index} is ({was[:200]}), but that of {architecture.path} is ({now})"
            fix = "Put the cfg back, or start a new run by leaving out --resume."
            raise FileError(state.file.path, f"this is the state of another network: {found}. {fix}")


def warn_of_changes(state: State, architecture: Architecture, seed: int, train: str) -> None:
    facts, net = state.facts, architecture.net
    places = ["", *(f" of layer {node.index}" for node in architecture.nodes)]
    changes = [
        f"{key}{place} from {was[key][:60]} to {value}"
        for place, was, now in zip(places, facts.options, option_values(architecture), strict=False)
        for key, value in now.items()
        if was.get(key, value) != value and key not in _HARMLESS
    ]
    if (earlier_seed := facts.flags.get("seed", 0)) != seed:
        changes.insert(0, f"the seed from {earlier_seed} to {seed}")
    if changes:
        more = f"; and {len(changes) - _CHANGES_SHOWN} more" * (len(changes) > _CHANGES_SHOWN)
        shown = "; ".join(changes[:_CHANGES_SHOWN])
        log.warning("The run goes on with settings that have changed since it was saved: %s%s.", shown, more)
    if (iteration := facts.seen // net.images_per_iteration) != facts.iteration:
        message = "The new batch moves the count from iteration %d to %d, since Darknet counts images seen."
        log.warning(message, facts.iteration, iteration)
    if train != facts.train:
        message = "The training images or labels have changed since the run was saved, from (%s) to (%s)."
        log.warning(f"{message} It goes on with the new ones.", facts.train[:60], train)
