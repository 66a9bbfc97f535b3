"""The geometry of augmentation: which window of a source image fills the network's input.

Everything here works on many windows at once. A last axis of two is x and y.
"""

from dataclasses import dataclass, replace

import numpy as np

from darknet_py.ops.render import PIXEL

Size = tuple[int, int]  # Width and height.

_SMALLEST_SHARE = 0.4  # Of a side. Smaller windows are too rare to hold more pixels for.
_AIMED = 0.8  # The share of tiles that are put on an object. Most of a large image is background.
_LARGEST_WORD = 2**31 - 1


@dataclass(frozen=True)
class Windows:
    """Crops of source images, as margins in their pixels. A negative margin pads."""

    source: np.ndarray  # The images' sizes.
    near: np.ndarray  # Left and top.
    far: np.ndarray  # Right and bottom.
    flip: np.ndarray  # Never true for y.

    @classmethod
    def drawn(
        cls, uniforms: np.ndarray, source: np.ndarray, jitter: float, resize: float, flip: bool
    ) -> "Windows":
        """Draw Darknet's random margins, which it truncates at every step. Each takes seven ``uniforms``."""
        zoom = max(resize, 1 / resize)
        widest = np.trunc(source * (1 - zoom) / 2)
        narrowest = np.trunc(source * (1 - 1 / zoom) / 2) if resize >= 1 else 0

        def margins(shifts: np.ndarray, zooms: np.ndarray) -> np.ndarray:
            jittered = np.trunc(np.trunc(source * jitter) * (2 * shifts - 1))
            return (jittered + widest + (narrowest - widest) * zooms).astype(int)

        near, far = margins(uniforms[:, 0:2], uniforms[:, 2:3]), margins(uniforms[:, 3:5], uniforms[:, 5:6])
        return cls(source, near, far, (uniforms[:, 6:7] < 0.5) & [flip, False])

    @classmethod
    def whole(cls, source: np.ndarray) -> "Windows":
        return cls(source, 0 * source, 0 * source, np.zeros(source.shape, bool))

    @classmethod
    def tiles(cls, uniforms: np.ndarray, source: np.ndarray, labels: "Boxes", size: Size) -> "Windows":
        """Draw one tile of each source, as detection cuts them. Each takes three ``uniforms``.

        Most hold the centre of their source's first label, and are doubled until that fills at most half.
        """
        centre, side = uniforms[:, :2] * source, np.zeros(source.shape)
        owners, firsts = np.unique(labels.owner, return_index=True)
        aimed = uniforms[owners, 2] < _AIMED
        owners, firsts = owners[aimed], firsts[aimed]
        side[owners] = labels.size[firsts] * source[owners]
        doublings = np.ceil(np.log2(np.maximum((2 * side / size).max(axis=1, keepdims=True), 1)))
        extent = np.minimum(size * 2**doublings, source).astype(int)
        centre[owners] = labels.centre[firsts] * source[owners] + ((uniforms[:, :2] - 0.5) * extent)[owners]
        near = (centre - extent / 2).clip(0, source - extent).astype(int)
        return replace(cls.whole(source), near=near, far=source - extent - near)

    @property
    def size(self) -> np.ndarray:
        return self.source - self.near - self.far

    def inside(self, frames: "Windows") -> "Windows":
        """Turn these windows of ``frames`` into windows of those frames' sources."""
        return Windows(frames.source, frames.near + self.near, frames.far + self.far, self.flip)

    def letterboxed(self, size: Size) -> "Windows":
        """Pad each window by the amount that would give its whole source the shape of ``size``."""
        padding = np.maximum(self.source[:, ::-1] * size / size[::-1] - self.source, 0) / 2
        return replace(self, near=(self.near - padding).astype(int), far=(self.far - padding).astype(int))

    def in_corner(self, chosen: np.ndarray, far_side: np.ndarray) -> "Windows":
        """Slide the chosen windows to a corner of their sources.

        ``far_side`` names it as seen after any flip.
        """
        both = self.near + self.far
        near = np.where(chosen[:, None], both * (far_side != self.flip), self.near)
        return replace(self, near=near, far=both - near)

    def usable(self) -> "Windows":
        """Replace each window that is empty, or starts past its source's end, with the whole source."""
        sound = ((self.near < self.source) & (self.size > 0)).all(1, keepdims=True)
        return replace(self, near=self.near * sound, far=self.far * sound)

    def positions(self, held: np.ndarray, size: Size) -> dict[str, np.ndarray]:
        """The fields of ``ops.render.PIECE`` that crop, resize to ``size`` and flip.

        The sources are held at the sizes ``held``, inside a frame of one pixel that stands for all padding.
        """
        scale = held / self.source
        near, step = self.near * scale + 1, self.size * scale / size
        low = near.clip(0, held + 1)
        fields = {
            "start": near + np.where(self.flip, np.subtract(size, 0.5), 0.5) * step - 0.5,
            "step": np.where(self.flip, -step, step) * 256,
            "low": low,
            "high": ((self.source - self.far) * scale).clip(low, held + 1),
        }
        return {name: np.rint(PIXEL * at).clip(-_LARGEST_WORD, _LARGEST_WORD) for name, at in fields.items()}

    def moved(self, labels: "Boxes", size: Size) -> "Boxes":
        """Clip the labels to their windows, as fractions of those, and drop any left smaller than a pixel."""
        owner = labels.owner
        source, near, window = self.source[owner], self.near[owner], self.size[owner]
        on_image = labels.centre.any(1) & ((labels.high >= 0) & (labels.low <= 1)).all(1)
        low = np.maximum((labels.low * source - near) / window, 0)
        high = np.minimum((labels.high * source - near) / window, 1)
        flip = self.flip[owner]
        boxes = Boxes(owner, labels.kind, np.where(flip, 1 - high, low), np.where(flip, 1 - low, high))
        return boxes[on_image & (boxes.size * size >= 1).all(1)]


@dataclass(frozen=True)
class Boxes:
    """The boxes of many images, by their corners, in the order of their owners."""

    owner: np.ndarray  # The index of each one's window.
    kind: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of_labels(cls, owner: np.ndarray, rows: np.ndarray) -> "Boxes":
        centre, half = rows[:, 1:3].astype(float), rows[:, 3:].astype(float) / 2
        return cls(owner, rows[:, 0], centre - half, centre + half)

    def __getitem__(self, chosen: np.ndarray) -> "Boxes":
        return Boxes(self.owner[chosen], self.kind[chosen], self.low[chosen], self.high[chosen])

    @property
    def centre(self) -> np.ndarray:
        return (self.low + self.high) / 2

    @property
    def size(self) -> np.ndarray:
        return self.high - self.low


def smallest_share(jitter: float, resize: float) -> float:
    """The least part of a source's side that is likely to fill a window."""
    return max(1 / max(resize, 1) - 2 * jitter, _SMALLEST_SHARE)


def ranks(owner: np.ndarray) -> np.ndarray:
    """Count how many equal numbers come before each of these sorted ones."""
    return np.arange(len(owner)) - owner.searchsorted(owner)
