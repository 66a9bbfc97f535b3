"""A converted network, as Darknet's layers with their weights, before they have numbers in a cfg."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np


@dataclass(frozen=True, eq=False)
class Map:
    """A feature map, with the layer that makes it. The layer that reads the image has no sources."""

    section: str
    sources: tuple["Map", ...] = field(repr=False)
    shape: tuple[int, int, int]  # Channels, height and width.
    options: dict[str, object] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, kw_only=True)
class Convolution(Map):
    """A ``[convolutional]`` with any batch norm folded into its weights and its bias."""

    weights: np.ndarray  # Filters, channels, height and width, as in both kinds of file.
    bias: np.ndarray
    activation: str = "linear"

    def rescaled(self, factor: np.ndarray | float, shift: np.ndarray | float) -> "Convolution":
        """Return the layer that gives ``factor * y + shift``. Each is one number, or one for each filter."""
        weights = self.weights * np.reshape(factor, (-1, 1, 1, 1)).astype(np.float32)
        return replace(self, weights=weights, bias=self.bias * factor + shift)


def convolution(
    sources: tuple[Map, ...],
    grid: Sequence[int],
    weights: np.ndarray,
    bias: np.ndarray,
    stride: int = 1,
    padding: int = 0,
    groups: int = 1,
) -> Convolution:
    """Make a linear convolution. ``grid`` is the height and the width of its output."""
    filters, size = len(weights), weights.shape[2]
    options: dict[str, object] = {"filters": filters, **({"groups": groups} if groups > 1 else {})}
    options |= {
        "size": size,
        "stride": stride,
        **({"pad": 1} if padding == size // 2 else {"padding": padding}),
    }
    return Convolution(
        "convolutional", sources, (filters, grid[0], grid[1]), options, weights=weights, bias=bias
    )


def joined(parts: Sequence[Map]) -> Map:
    channels = sum(part.shape[0] for part in parts)
    return parts[0] if len(parts) == 1 else Map("route", tuple(parts), (channels, *parts[0].shape[1:]))


def in_order(heads: Sequence[Map]) -> list[Map]:
    """List all that the heads need, each map after its sources.

    The order depends on the connections alone, so every exporter's file of one network gives the same cfg.
    """
    done: dict[Map, None] = {}
    waiting = list(reversed(heads))
    while waiting:
        if missing := [source for source in waiting[-1].sources if source not in done]:
            waiting.append(missing[0])
        else:
            done[waiting.pop()] = None
    return list(done)
