"""The plots of a report, as PNG. They avoid pyplot, which keeps state and wants a display."""

import io
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from darknet_py.evaluation.curves import Curve
from darknet_py.evaluation.marking import shortened
from darknet_py.evaluation.metrics import ClassScore, Evaluation
from darknet_py.evaluation.mistakes import BACKGROUND
from darknet_py.inference.fonts import installed_families

_MOST_IN_ONE_PLOT, _MOST_CLASSES = 10, 80
_RECALLS = np.linspace(0, 1, 501)
_OTHERS = -2
_BLUE, _GREY = "#2563eb", "#d4d4d8"


@contextmanager
def _plain_text() -> Iterator[None]:
    """Ignore the user's matplotlibrc, and draw names as plain text in any script."""
    with (
        style.context(["default", {"text.parse_math": False, "font.family": installed_families()}]),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        yield


@_plain_text()
def precision_recall(result: Evaluation, curves: Sequence[Curve]) -> bytes:
    present = [each for each in result.classes if each.truths]
    shown = sorted(present, key=lambda each: -each.truths)[:_MOST_CLASSES]
    shown.sort(key=lambda each: -each.ap)
    lines = [curves[each.class_id].precision_at(_RECALLS) for each in shown]
    title = f"Precision and recall at IoU {result.iou_thresh:g}: mAP {result.map:.3f}"
    if len(present) < len(result.classes):
        over = "over the classes that have labels"
        title += f" {over}" if result.labelled_only else f" ({result.map_present:.3f} {over})"
    if len(shown) > _MOST_IN_ONE_PLOT:
        title += "\nIn each square, recall goes across and precision up, from 0 to 1."
        title += f" These {len(shown)} classes have the most labels." * (len(shown) < len(present))
        return _png(_side_by_side(shown, lines), title)
    axes = _unit_square("Recall", "Precision")
    for each, line in zip(shown, lines, strict=True):
        axes.plot(_RECALLS, line, label=f"{_name(each, 32)}\nAP {each.ap:.3f}, {_labels(each)}")
    if shown:
        axes.legend(loc="upper left", bbox_to_anchor=(1.02, 1), frameon=False)
    return _png(axes, title)


@_plain_text()
def f1(result: Evaluation, curve: Curve) -> bytes:
    axes = _unit_square("Confidence threshold", "")
    thresholds = np.linspace(0, 1, 1001)
    above = np.searchsorted(-curve.scores, -thresholds)
    lines = (
        ("Precision", curve.precision, np.nan, 1.2),
        ("Recall", curve.recall, 0, 1.2),
        ("F1", curve.f1, 0, 2.5),
    )
    for name, values, of_nothing, width in lines:
        axes.plot(thresholds, np.append(of_nothing, values)[above], label=name, linewidth=width)
    title = "No detection is right at any threshold"
    if result.best_thresh is not None:
        axes.axvline(result.best_thresh, color="black", linestyle=":", linewidth=1)
        axes.plot(result.best_thresh, result.best_f1, "o", color="black")
        title = f"All classes: the best F1 is {result.best_f1:.3f}, above confidence {result.best_thresh}"
    axes.legend(loc="upper left", bbox_to_anchor=(1.02, 1), frameon=False)
    return _png(axes, title)


@_plain_text()
def confusion(result: Evaluation, pairs: Mapping[tuple[int, int], int]) -> bytes:
    kinds, counts = _confusion_matrix(pairs)
    special = {BACKGROUND: "background", _OTHERS: "other classes"}
    names = [special.get(kind) or _name(result.classes[kind], 28) for kind in kinds]
    cell = float(np.clip(7 / len(kinds), 0.2, 1.1))  # Inches.
    font_size = min(36 * cell + 1, 12)
    axes = _axes(cell * len(kinds), cell * len(kinds))
    shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    # The least count gets a tint too, or it could not be found among thousands of empty cells.
    shades = np.where(counts, 0.15 + 0.85 * shares, np.nan)
    edges = np.arange(len(kinds) + 1) - 0.5
    axes.pcolormesh(edges, edges, shades, cmap="Blues", vmin=0, vmax=1)
    axes.hlines(edges, edges[0], edges[-1], _GREY, linewidth=0.5)
    axes.vlines(edges, edges[0], edges[-1], _GREY, linewidth=0.5)
    for row, column in zip(*counts.nonzero(), strict=True):
        text = str(counts[row, column])
        size = min(font_size, 105 * cell / len(text))
        colour = "white" if shades[row, column] > 0.6 else "black"
        axes.text(column, row, text, ha="center", va="center", size=size, color=colour, in_layout=False)
    axes.set(xlim=edges[[0, -1]], ylim=edges[[-1, 0]], xlabel="Detected as", ylabel="Labelled as")
    axes.set_xticks(range(len(kinds)), names, rotation=60, ha="right", rotation_mode="anchor", size=font_size)
    axes.set_yticks(range(len(kinds)), names, size=font_size)
    title = f"Boxes above {result.confidence}, matched at IoU {result.iou_thresh:g}"
    return _png(axes, f"{title}\nLast column: missed. Last row: false. Shade: share of the row.")


@_plain_text()
def runs(names: Sequence[str], histories: Sequence[Mapping[int, float]], curves: Sequence[Curve]) -> bytes:
    """Plot several runs' mAP in training, and their precision and recall on the same images."""
    shared = _unit_square("Recall", "Precision")
    own = shared.figure.add_axes((-1.15, 0, 1, 1), xlabel="Iteration", ylabel="mAP@0.5", ylim=(0, 1.01))
    own.set_title("In training, each on its own validation images", pad=10)
    own.grid(alpha=0.25)
    lines = []
    for history, curve in zip(histories, curves, strict=True):
        own.plot(list(history), list(history.values()), "o-", markersize=4)
        lines += shared.plot(_RECALLS, curve.precision_at(_RECALLS))
    own.set_xlim(left=0)
    labels = [f"{number} {shortened(name, 40)}" for number, name in enumerate(names, 1)]
    shared.legend(lines, labels, loc="upper left", bbox_to_anchor=(1.02, 1), frameon=False)
    return _png(shared, "On the same images, all classes together")


def _confusion_matrix(pairs: Mapping[tuple[int, int], int]) -> tuple[list[int], np.ndarray]:
    """Return the classes that occur and their matrix. If there are too many, the rarest share a row."""
    boxes: Counter[int] = Counter()
    for pair, count in pairs.items():
        boxes.update({kind: count for kind in pair if kind != BACKGROUND})
    kinds = sorted(kind for kind, _ in boxes.most_common(_MOST_CLASSES))
    kinds += [_OTHERS] * (len(boxes) > _MOST_CLASSES) + [BACKGROUND]
    places = {kind: place for place, kind in enumerate(kinds)}
    counts = np.zeros((len(kinds), len(kinds)), np.int64)
    for pair, count in pairs.items():
        counts[tuple(places.get(kind, len(kinds) - 2) for kind in pair)] += count
    return kinds, counts


def _side_by_side(classes: Sequence[ClassScore], lines: Sequence[np.ndarray]) -> Axes:
    """Draw a square for each class on one set of axes, since eighty axes take seconds to lay out."""
    columns = min(int(np.ceil(np.sqrt(1.3 * len(classes)))), 10)
    rows, across, down = -(-len(classes) // columns), 1.15, 1.4
    axes = _axes(1.35 * across * columns, 1.2 * down * rows)
    for index, (each, line) in enumerate(zip(classes, lines, strict=True)):
        left, bottom = across * (index % columns), -down * (index // columns)
        axes.add_patch(Rectangle((left, bottom), 1, 1, fill=False, edgecolor=_GREY))
        axes.fill_between(left + _RECALLS, bottom, bottom + line, color=_BLUE, alpha=0.15, linewidth=0)
        axes.plot(left + _RECALLS, bottom + line, color=_BLUE, linewidth=1.2)
        text = axes.text(left, bottom + 1.17, _name(each, 18), size=9.5, in_layout=False)
        # Some scripts are twice as wide as others.
        text.set_fontsize(9.5 * min(1, 1.5 * axes.figure.dpi / text.get_window_extent().width))
        figures = f"AP {each.ap:.2f}, {_labels(each)}"
        axes.text(left, bottom + 1.04, figures, size=8.5, color="#52525b", in_layout=False)
    axes.set(xlim=(-0.05, across * columns), ylim=(-down * (rows - 1) - 0.05, down))
    axes.set_axis_off()
    return axes


def _unit_square(across: str, up: str) -> Axes:
    axes = _axes(6.5, 5.2)
    axes.set(xlabel=across, ylabel=up, xlim=(0, 1.005), ylim=(0, 1.01))
    axes.grid(alpha=0.25)
    return axes


def _axes(width: float, height: float) -> Axes:
    """Make axes of this size in inches. The picture grows around them to hold the text."""
    return Figure(figsize=(width, height), dpi=100).add_axes((0, 0, 1, 1))


def _png(axes: Axes, title: str) -> bytes:
    axes.set_title(title, pad=10)
    file, figure = io.BytesIO(), axes.figure
    assert isinstance(figure, Figure)
    figure.savefig(file, format="png", bbox_inches="tight", pad_inches=0.2)
    return file.getvalue()


def _name(each: ClassScore, most: int) -> str:
    """Return a class's id and name. The id helps when no installed font can show the name."""
    return f"{each.class_id} {shortened(each.name, most)}"


def _labels(each: ClassScore) -> str:
    return f"{each.truths:,} label{'s' * (each.truths != 1)}"
