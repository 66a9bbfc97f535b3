"""The result files of ``detector valid``, for COCO's and VOC's own tools, and ``detector recall``."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from darknet_py.dataset.samples import Sample
from darknet_py.errors import DarknetError, FileError
from darknet_py.formats import outputs
from darknet_py.inference.boxes import pairwise_iou
from darknet_py.inference.nms import suppress
from darknet_py.inference.predictor import Predictor
from darknet_py.inference.results import Result
from darknet_py.runtime.model import Model
from darknet_py.system.atomic import atomic_writer, write_text

_UNUSED_COCO_IDS = {12, 26, 29, 30, 45, 66, 68, 69, 71, 83}
_LOWEST_OBJECTNESS, _NMS, _FOUND_IOU = 0.001, 0.4, 0.5


def predictor_for(model: Model) -> Predictor:
    return Predictor(model, thresh=0.001, nms=0.6, nms_in_pixels=True, as_darknet=True)


def write_coco(path: Path, images: Sequence[Path], results: Iterable[Result], classes: int) -> None:
    outputs.check_replaceable(path, outputs.COCO_RESULTS)
    categories = [each for each in range(1, classes + 11) if each not in _UNUSED_COCO_IDS]
    ids = _checked([_coco_id(image) for image in images], images)
    separator = "\n"
    with atomic_writer(path) as file:
        file.write(b"[")
        for image_id, result in zip(ids, results, strict=True):
            for class_id, score, (left, top, right, bottom) in _clipped(result, first_pixel=0):
                box = f"[{left:f}, {top:f}, {right - left:f}, {bottom - top:f}]"
                which = f'"image_id":{image_id}, "category_id":{categories[class_id]}'
                file.write(f'{separator}{{{which}, "bbox":{box}, "score":{score:f}}}'.encode())
                separator = ",\n"
        file.write(b"\n]\n")


def write_voc(
    folder: Path, prefix: str, images: Sequence[Path], results: Iterable[Result], names: Sequence[str]
) -> None:
    """A file for each class, named ``prefix`` and the class."""
    files = [prefix + re.sub(r'[\x00-\x1f/\\:*?"<>|]', "_", name) + ".txt" for name in names]
    name, uses = Counter(name.casefold() for name in files).most_common(1)[0]
    if uses > 1:
        raise DarknetError(f"{uses} classes would share the result file {name}. Give them different names.")
    for file in files:
        outputs.check_replaceable(folder / file, outputs.VOC_RESULTS)
    lines: list[list[str]] = [[] for _ in names]
    for image_id, result in zip(_checked([_stem(image) for image in images], images), results, strict=True):
        for class_id, score, edges in _clipped(result, first_pixel=1):
            lines[class_id].append("{} {:f} {:f} {:f} {:f} {:f}\n".format(image_id, score, *edges))
    for file, rows in zip(files, lines, strict=True):
        write_text(folder / file, "".join(rows))


def _stem(image: Path) -> str:
    return image.name.partition(".")[0]


def _coco_id(image: Path) -> str:
    """Return the image's id as JSON: the number that its name starts or ends with, or else the name."""
    number = re.search(r"^\d+|\d+$", _stem(image), re.ASCII)
    return json.dumps(int(number[0]) if number else _stem(image))


def _checked(ids: list[str], images: Sequence[Path]) -> list[str]:
    first: dict[str, Path] = {}
    pairs = zip(ids, images, strict=True)
    if clashes := [(each, image) for each, image in pairs if first.setdefault(each, image) != image]:
        image_id, image = clashes[0]
        problem = f"{first[image_id]} and this image would both have the id {image_id}. Rename one of them."
        raise FileError(image, problem)
    return ids


def _clipped(result: Result, first_pixel: int) -> Iterator[tuple[int, float, tuple[float, ...]]]:
    """The class, score and edges of each detection."""
    for entry in result.entries():
        left, top, width, height = result.in_pixels(entry.box)
        left, top = left + first_pixel, top + first_pixel
        right, bottom = min(left + width, result.width), min(top + height, result.height)
        yield entry.class_id, entry.confidence, (max(left, first_pixel), max(top, first_pixel), right, bottom)


class Totals(NamedTuple):
    """The running sums that ``detector recall`` prints."""

    found: int
    truths: int
    proposals: int
    iou_sum: float


def running_recall(model: Model, samples: Sequence[Sample]) -> Iterator[Totals]:
    """Count the labels that some box covers, whatever its class, and yield the totals after each image."""
    found, truths, proposals, iou_sum = 0, 0, 0, 0.0
    predictor = Predictor(model, _LOWEST_OBJECTNESS, nms=0, letterbox=False, as_darknet=True)
    for sample, result in zip(samples, predictor.find_all(each.image for each in samples), strict=True):
        order, objectness = suppress(result.boxes, result.objectness[:, None], _NMS)
        boxes = result.boxes[order[objectness[:, 0] > 0]]
        best = pairwise_iou(sample.boxes[:, 1:], boxes).max(axis=1, initial=0)
        found += int((best > _FOUND_IOU).sum())
        truths += len(best)
        proposals += len(boxes)
        iou_sum += float(best.sum())
        yield Totals(found, truths, proposals, iou_sum)
