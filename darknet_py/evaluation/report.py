"""What ``map --out`` writes: tables, plots and the worst images."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from darknet_py.evaluation import plots
from darknet_py.evaluation.curves import Curve
from darknet_py.evaluation.marking import draw_marked
from darknet_py.evaluation.metrics import Evaluation, Tally
from darknet_py.evaluation.mistakes import BACKGROUND, Marked, Mistakes
from darknet_py.formats.outputs import WORST, WORST_BY_CLASS, ReportFolder
from darknet_py.inference.records import csv_bytes

Row = Sequence[object]

_FILES = "classes.csv", "confusion.csv", "worst.csv", "precision_recall.png", "f1.png", "confusion.png"
_KEPT_OF_STEM = 50  # Characters, which keeps any name within the system's limit.
_CLASSES_DRAWN = 20


class Report:
    """The files of one report. Make it before scoring, so that an unsuitable folder is refused at once."""

    def __init__(self, folder: Path) -> None:
        self._folder = ReportFolder(folder, _FILES)

    def write(
        self, result: Evaluation, tally: Tally, mistakes: Mistakes, as_typed: Callable[[Path], str]
    ) -> None:
        confusion, names, curves = mistakes.confusion, tally.names, tally.curves()
        worst = {
            f"{WORST}/{rank:02}_{marked.image.stem[:_KEPT_OF_STEM]}.jpg": marked
            for rank, marked in enumerate(mistakes.worst(), 1)
        }
        of_classes = {
            f"{WORST_BY_CLASS}/{each.class_id:02}_{rank}_{marked.image.stem[:_KEPT_OF_STEM]}.jpg": marked
            for each in result.weakest()[:_CLASSES_DRAWN]
            for rank, marked in enumerate(mistakes.worst(each.class_id), 1)
        }
        contents = (
            csv_bytes(_class_rows(result, curves)),
            csv_bytes(_confusion_rows(confusion, names)),
            csv_bytes(_worst_rows(worst, as_typed)),
            plots.precision_recall(result, curves),
            plots.f1(result, tally.overall()),
            plots.confusion(result, confusion),
        )
        pictures = {name: draw_marked(marked, names) for name, marked in (worst | of_classes).items()}
        self._folder.replace(dict(zip(_FILES, contents, strict=True)) | pictures)


def _class_rows(result: Evaluation, curves: Sequence[Curve]) -> Iterator[Row]:
    yield (
        "class_id",
        "name",
        "truths",
        "tp",
        "fp",
        "fn",
        "precision",
        "recall",
        "f1",
        "ap",
        "best_thresh",
        "best_f1",
    )
    for each, curve in zip(result.classes, curves, strict=True):
        tp, shown, truths = each.tp, each.tp + each.fp, each.truths
        ratios = (tp, shown), (tp, truths), (2 * tp, shown + truths)
        rates = [part / max(whole, 1) for part, whole in ratios]
        yield each.class_id, each.name, truths, tp, each.fp, each.fn, *rates, each.ap, *curve.best_f1()


def _confusion_rows(confusion: Mapping[tuple[int, int], int], names: Sequence[str]) -> Iterator[Row]:
    def named(kind: int) -> tuple[int | None, str]:
        return (None, "background") if kind == BACKGROUND else (kind, names[kind])

    yield "label_id", "label", "detected_id", "detected", "count"
    for label, detected in sorted(confusion, key=lambda pair: [kind % (len(names) + 1) for kind in pair]):
        yield *named(label), *named(detected), confusion[label, detected]


def _worst_rows(worst: Mapping[str, Marked], as_typed: Callable[[Path], str]) -> Iterator[Row]:
    yield "picture", "image", "found", "missed", "false"
    for name, marked in worst.items():
        yield name, as_typed(marked.image), len(marked.found), len(marked.missed), len(marked.false)
