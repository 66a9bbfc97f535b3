"""What ``check`` returns, and how it is shown."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass, field

from darknet_py.project.checks.statistics import BoxSizes, ClassCount
from darknet_py.system.display import Block, Displayed, Table

_MOST_PROBLEMS = 200  # That are shown.


@dataclass(frozen=True, repr=False)
class CheckResult(Displayed):
    """What ``check`` found. Only images that can be used are counted."""

    images: int = 0  # An image that is in several lists counts once.
    boxes: int = 0
    train_images: int = 0
    valid_images: int = 0
    test_images: int = 0
    background_images: int = 0
    in_both_lists: list[str] = field(default_factory=list)  # The lists for training and validation.
    in_train_and_test: list[str] = field(default_factory=list)
    classes: list[ClassCount] = field(default_factory=list)
    box_sizes: BoxSizes | None = None  # None if the cfg cannot be read, or if there is no box.
    sheet: str | None = None
    warnings: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def _brief(self) -> str:
        return f"{self.images} images, {len(self.problems)} problems, {len(self.warnings)} warnings"

    def _blocks(self) -> Iterator[Block]:
        tested = f"{self.test_images} for testing, " if self.test_images else ""
        yield (
            f"{self.images} images, {self.boxes} boxes: {self.train_images} images for training, "
            f"{self.valid_images} for validation, {len(self.in_both_lists)} in both, {tested}"
            f"{self.background_images} with no box."
        )
        if self.boxes:
            columns = 5 if self.test_images else 4
            rows = [("id", "class", "train", "valid", "test"), *map(astuple, self.classes)]
            yield from ("", Table([row[:columns] for row in rows], "><>>>"[:columns]))
        if self.box_sizes:
            yield from _size_blocks(self.box_sizes)
        if self.sheet:
            yield from ("", f"Samples as training sees them: {self.sheet}")
        if not self.problems:
            count = len(self.warnings)
            yield f"No problems, and {count} warning{'s' * (count > 1)}." if count else "No problems."

    def _messages(self) -> list[str]:
        problems = [f"Problem: {each}" for each in self.problems]
        return [*problems[:_MOST_PROBLEMS], *(f"Warning: {each}" for each in self.warnings)]


def _size_blocks(sizes: BoxSizes) -> Iterator[Block]:
    yield from ("", "Training boxes, in pixels of the {}x{} input:".format(*sizes.input))
    sides = {"width": sizes.widths, "height": sizes.heights}
    rows = [(side, *(f"{value:.0f}" for value in values)) for side, values in sides.items()]
    yield Table([("", "least", "5%", "median", "95%", "most"), *rows], "<>>>>>")
    yield f"{sizes.below_stride} are smaller than a cell of the finest grid, {sizes.finest_stride} pixels."
    anchors = [(f"{each.width:g}x{each.height:g}", each.layer, each.boxes) for each in sizes.anchors]
    yield from ("", Table([("anchor", "layer", "boxes"), *anchors], ">>>"))
    yield f"Mean IoU of each box with its best anchor: {sizes.average_iou:.2f}"
