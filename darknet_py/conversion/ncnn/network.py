"""Builds an NCNN network, which is a line for each layer and the weights in the same order."""

import struct
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

Setting = int | float | Sequence[int] | Sequence[float]

_MAGIC, _ARRAY, _FLOAT16 = 7767517, -23300, 0x01306B47


class _Layer(NamedTuple):
    """One line of the .param file."""

    kind: str
    inputs: Sequence[str]
    output: str
    settings: Mapping[int, Setting]


class Network:
    """The layers so far. Each is named after its one output."""

    def __init__(self, half: bool) -> None:
        self._half, self._layers, self._weights = half, list[_Layer](), list[bytes]()

    def add(
        self, kind: str, inputs: Sequence[str], output: str, settings: Mapping[int, Setting] | None = None
    ) -> str:
        self._layers.append(_Layer(kind, inputs, output, settings or {}))
        return output

    def store(self, values: np.ndarray, tagged: bool = False) -> None:
        """Append weights. Only a convolution's have a type tag, so only they can be float16."""
        narrow = tagged and self._half
        data = values.astype("<f2" if narrow else "<f4").tobytes()
        self._weights += [struct.pack("<I", _FLOAT16 * narrow) * tagged, data, bytes(-len(data) % 4)]

    @property
    def weights(self) -> bytes:
        return b"".join(self._weights)

    @property
    def text(self) -> str:
        """The text of the .param file. A Split follows each blob that several layers read, as NCNN needs."""
        readers = Counter(name for layer in self._layers for name in layer.inputs)
        lines, blobs, copies = list[Sequence[object]](), 0, dict[str, list[str]]()
        for kind, inputs, output, settings in self._layers:
            read = [copies[name].pop() if name in copies else name for name in inputs]
            lines.append(
                [kind, output, len(read), 1, *read, output, *(_written(*each) for each in settings.items())]
            )
            if readers[output] > 1:
                copies[output] = [f"{output}_{index}" for index in range(readers[output])]
                lines.append(["Split", f"{output}_split", 1, readers[output], output, *copies[output]])
            blobs += 1 + len(copies.get(output, ()))
        return "".join(" ".join(map(str, line)) + "\n" for line in ((_MAGIC,), (len(lines), blobs), *lines))


def _written(key: int, value: Setting) -> str:
    if isinstance(value, Sequence):
        return f"{_ARRAY - key}={','.join(map(_number, [len(value), *value]))}"
    return f"{key}={_number(value)}"


def _number(value: float) -> str:
    """Format a setting. NCNN knows a float by its exponent, and reads at most 15 characters."""
    return f"{value:.8e}" if isinstance(value, float) else str(value)
