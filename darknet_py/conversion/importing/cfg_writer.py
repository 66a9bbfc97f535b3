"""Writes converted layers as the text of a cfg and the bytes of a weights file."""

import io
from collections.abc import Iterator, Sequence

from darknet_py.conversion.importing.maps import Convolution, Map
from darknet_py.formats.weights import write_weights

_NET = """\
[net]
width={width}
height={height}
channels=3

# Raise subdivisions if memory runs out.
batch=64
subdivisions=8

learning_rate=0.0001
momentum=0.9
decay=0.0005
burn_in=1000
max_batches=500200
policy=steps
steps=400000,450000
scales=0.1,0.1

hue=0.1
saturation=1.5
exposure=1.5
mosaic=0
"""
# The large scale_x_y magnifies each step that a centre takes, so the usual iou_normalizer=0.07 is unstable.
_LOSS = {"jitter": 0.3, "ignore_thresh": 0.7, "iou_loss": "ciou", "iou_normalizer": 0.002}
_NEAR = 8  # A layer that is further back is given by its own number.


def cfg_text(maps: Sequence[Map], width: int, height: int) -> str:
    return "\n".join([_NET.format(width=width, height=height), *_sections(maps, width)])


def weights_bytes(maps: Sequence[Map]) -> bytes:
    file = io.BytesIO()
    layers = (each for each in maps if isinstance(each, Convolution))
    write_weights(file, 0, (array for layer in layers for array in (layer.bias, layer.weights)))
    return file.getvalue()


def _sections(maps: Sequence[Map], width: int) -> Iterator[str]:
    numbers: dict[Map, int] = {}
    count = 0

    def references(sources: Sequence[Map]) -> str:
        found = (numbers[source] for source in sources)
        return ",".join(str(number - count if count - number < _NEAR else number) for number in found)

    for each in maps:
        # Every layer but a route reads the one before it. A sum may take its two maps in either order.
        sources = (
            each.sources if each.section == "route" else sorted(each.sources, key=numbers.__getitem__)[::-1]
        )
        if each.section != "route" and sources and numbers[sources[0]] != count - 1:
            yield _section(str(count), "route", {"layers": references(sources[:1])})
            count += 1
        options = each.options
        if isinstance(each, Convolution):
            options = {**options, "activation": each.activation}
        elif each.section == "route":
            options = {"layers": references(sources)}
        elif each.section == "shortcut":
            options = {"from": references(sources[1:]), **options}
        elif each.section == "yolo":
            options = {**options, **_LOSS}
        yield _section(
            f"{count}: {each.shape[0]} channels at stride {width / each.shape[2]:g}", each.section, options
        )
        numbers[each] = count
        count += 1


def _section(comment: str, name: str, options: dict[str, object]) -> str:
    return f"# {comment}\n[{name}]\n" + "".join(f"{key}={value}\n" for key, value in options.items())
