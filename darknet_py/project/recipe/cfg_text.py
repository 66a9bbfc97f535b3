"""Writes a project's cfg: the model's own text, with the lines that the recipe sets."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from darknet_py.formats.cfg import Section
from darknet_py.formats.text import read_lines
from darknet_py.layers.architecture import Architecture
from darknet_py.project.recipe.geometry import HeadAnchors
from darknet_py.runtime.transfer import predictors

Keys = dict[str, object]  # None takes a key out.


def head_keys(base: Architecture, classes: int, anchors: HeadAnchors | None) -> dict[int, Keys]:
    """Return the keys that new classes and anchors change, by layer."""
    keys: dict[int, Keys] = {
        index: {"filters": len(head.slots) * (head.box_entries + 1 + classes)}
        for index, head in predictors(base).items()
    }
    for node in base.heads:
        keys[node.index] = {"classes": classes, "counters_per_class": None, "map": None}
        if anchors and node in base.trained_heads:
            keys[node.index] |= anchor_keys(anchors.sizes)
            if mask := anchors.masks.get(node.index):
                keys[node.index]["mask"] = id_list(mask)
    return keys


def id_list(numbers: Iterable[int]) -> str:
    return ",".join(map(str, numbers))


def anchor_keys(sizes: np.ndarray) -> Keys:
    return {"anchors": ", ".join(f"{width:g},{height:g}" for width, height in sizes), "num": len(sizes)}


def cfg_text(base: Architecture, heading: list[str], net: Keys, layers: Mapping[int, Keys]) -> str:
    """Return the model's cfg with these keys changed, and with ``heading`` as the comments above [net]."""
    lines = dict(read_lines(base.path))
    sections = [(base.net_section, net), *((node.section, layers.get(node.index, {})) for node in base.nodes)]
    ends = [section.line for section, _ in sections[1:]] + [max(lines) + 1]
    # A line break in a name would end the comment.
    result = [*(f"# {' '.join(line.split())}" for line in heading), ""]
    for (section, keys), end in zip(sections, ends, strict=True):
        result += _edited(section, keys, {n: lines[n] for n in range(section.line, end) if n in lines})
    return "\n".join(result).rstrip() + "\n"


def _edited(section: Section, keys: Keys, lines: dict[int, str]) -> Iterator[str]:
    """The section's settings, a blank line, and the comments that lead to the next section."""
    last = max([section.line, *(entry.line for entry in section.entries.values())])
    replaced = {key.lower() for key in keys}
    for number, line in lines.items():
        about_old_values = keys and line.startswith(("#", ";"))
        if number <= last and not about_old_values and line.partition("=")[0].strip().lower() not in replaced:
            yield line
    yield from (f"{key}={value}" for key, value in keys.items() if value is not None)
    yield ""
    for number, line in lines.items():
        if number > last and line.partition("=")[0].strip().lower() not in replaced:
            yield line
