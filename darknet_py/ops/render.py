"""Augmentation: training images, rendered from decoded sources and a table of pieces.

A pixel of a source is one uint32 word, with red in the lowest byte and alpha in the highest. Grey has the
same value in red, green and blue. All arithmetic is on integers, so every back end gives the same bytes.
"""

from dataclasses import dataclass

import numpy as np

from darknet_py.ops.base import Op, Operands
from darknet_py.ops.tensor import Shape, Tensor

PIXEL = 256  # One pixel in a position, and the sum of any weights that blend pixels.
UNIT_SCALE = 4096  # A factor of 1 on saturation or exposure.
NOISE_LEVELS = 4096

# One source's share of an image. A field with two values has one for x and one for y.
PIECE = np.dtype(
    [
        ("place", np.int32, 2),  # Where it starts in the image.
        ("count", np.int32, 2),  # Its size, which is 0 for a piece that is not used.
        ("first", np.int32, 2),  # Where it starts in its view, the whole window as resized.
        ("view", np.int32, 2),  # The view's size.
        ("start", np.int32, 2),  # The position in the source of the view's pixel 0.
        ("step", np.int32, 2),  # From one pixel of the view to the next, in 1/256 of a position.
        ("low", np.int32, 2),  # Positions are clamped to these two.
        ("high", np.int32, 2),
        ("source", np.int32),  # The index of the source's first word.
        ("pitch", np.int32),  # Its words in a row.
        ("recolour", np.int32),  # Whether the next three apply.
        ("hue", np.int32),
        ("saturation", np.int32),
        ("exposure", np.int32),
        ("radius", np.int32),  # Of the blur.
        ("sharp", np.int32),  # How many rectangles the blur spares.
        ("noise", np.uint32),  # The key of the noise, or 0 for none.
        ("blend", np.int32),  # Whether it is averaged with the earlier pieces, or replaces them.
    ]
)
PIECE_WORDS = PIECE.itemsize // 4


class Scene(Operands):
    """What a mini-batch is rendered from. Every tensor is contiguous uint32."""

    sources: Tensor
    pieces: Tensor  # (1, images, pieces, PIECE_WORDS)
    # Both or neither. With neither, no piece may have a radius.
    gaussians: Tensor | None = None  # (1, 1, radii, taps): row r starts with the 2r + 1 weights of radius r.
    sharp: Tensor | None = None  # (images, pieces, rectangles, 4): left, top, right and bottom in the view.
    noise: Tensor | None = None  # NOISE_LEVELS amounts, all equally likely. Without it, no piece has a key.


@dataclass(frozen=True)
class Scenes:
    """A batch of images that are yet to be rendered, a mini-batch at a time."""

    shape: Shape
    scene: Scene
    rows: dict[Tensor, np.ndarray]  # For each tensor that changes with the mini-batch, a row for every image.

    def __len__(self) -> int:
        return self.shape.batch

    @property
    def mini_batch(self) -> Shape:
        return self.shape._replace(batch=self.scene.pieces.shape.height)

    def inputs(self, first: int) -> dict[Tensor, np.ndarray]:
        """What to write for the mini-batch that starts with image ``first``."""
        return {tensor: rows[first : first + self.mini_batch.batch] for tensor, rows in self.rows.items()}


class Render(Op):
    """Draw each image's pieces, in order, on zeros. ``y`` is contiguous uint8, and takes a word's low bytes.

    Pixel ``i`` of a view lies at ``start + (i * step >> 8)`` on each axis, clamped. It is made in four steps,
    and whatever they blend or scale is rounded to a byte, with a half going up:

    1. The source is interpolated across, and then down.
    2. In 8-bit HSV, with 180 hues, the hue is added and the others are scaled. Each saturates at 0 and 255,
       so the hue sticks going down and wraps going up, as Darknet's does. Alpha is kept.
    3. Outside the sharp rectangles the view is blurred down, and then across, mirrored about its edge pixels.
    4. Byte ``c`` of view pixel ``p`` gains the noise that the top 12 bits of ``draw(key, 4p + c)`` choose.
       ``ops.dropout`` defines ``draw``.
    """

    outputs = ("y",)
    scene: Scene
    y: Tensor
