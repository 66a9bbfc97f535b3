"""CVAT's XML, "for images" and "for video": one file for a whole job, task or project."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import accumulate, compress, pairwise
from pathlib import Path
from xml.etree.ElementTree import Element

from darknet_py.dataset.classes import class_name
from darknet_py.dataset.readers.annotations import Annotation, Shape
from darknet_py.dataset.readers.documents import read_xml
from darknet_py.dataset.readers.frames import Frames
from darknet_py.dataset.readers.naming import split_named
from darknet_py.dataset.readers.outlines import (
    around_ellipse,
    around_line,
    around_points,
    from_corner,
    points_of,
)
from darknet_py.dataset.readers.pixels import declared_size, number, turned_corners
from darknet_py.dataset.readers.records import (
    Named,
    image_name,
    joined,
    numbered,
    numbers,
    reading,
    shapes_of,
)
from darknet_py.dataset.readers.tree import Tree
from darknet_py.dataset.samples import Place
from darknet_py.errors import FileError
from darknet_py.formats.limits import LARGEST_LIST_FILE

Drawn = tuple[Element, Element]  # The track or shape that has the label, and the shape.

_NO_BOX = "tag", "points", "skeleton", "polyline"  # Types that a label may be limited to.
_FOR_IMAGES = 'Export it as "CVAT for images", with "Save images".'


def read_cvat(tree: Tree, path: Path) -> list[Annotation]:
    root = read_xml(path, LARGEST_LIST_FILE)
    labels = [each for each in root.iterfind("meta/*/labels/label") if each.findtext("type") not in _NO_BOX]
    classes = [class_name(each.findtext("name"), path) for each in labels]
    annotations = _of_images(tree, path, root) if root.find("track") is None else _of_tracks(tree, path, root)
    return [each._replace(classes=classes) for each in annotations]


def _of_images(tree: Tree, path: Path, root: Element) -> list[Annotation]:
    annotations = []
    for place, element in numbered("image", root.iterfind("image")):
        with reading(path, place):
            image = image_name(element.get("name"))
        items = [(each, each) for each in element if each.tag != "tag"]
        shapes = _shapes(tree, path, list(numbered(f"{image[:300]}, shape", items)))
        subset = element.get("subset", "")
        # A project's images lie in a folder for each subset, and two subsets may share a name.
        if subset and tree.at(in_subset := path.parent / "images" / subset / image):
            image = str(in_subset)
        if shapes is not None:
            size = declared_size(element.get("width"), element.get("height"))
            annotations.append(Annotation(path, image, size, shapes, split=split_named(subset)))
    return annotations


def _of_tracks(tree: Tree, path: Path, root: Element) -> list[Annotation]:
    """Read the frames of a video. CVAT writes each frame that shows an object, so none is interpolated."""
    if len(root.findall("meta/project/tasks/task")) > 1:
        raise FileError(
            path, f"these tracks are of several tasks, whose frames cannot be told apart. {_FOR_IMAGES}"
        )
    items: dict[int, list[tuple[str, Drawn]]] = defaultdict(list)
    skips: Counter[int] = Counter()  # At each frame, the change in the number of tracks that skip it.
    for track in root.iterfind("track"):
        shown = {}
        for element in (each for each in track if each.tag != "attribute"):
            place = f"track {track.get('id', '')[:20]}, frame {element.get('frame', '')[:20]}"
            with reading(path, place):
                frame = int(*numbers(element.attrib, "frame"))
            shown[frame] = element.get("outside") != "1"
            if shown[frame]:
                items[frame].append((place, (track, element)))
        for before, after in pairwise(sorted(shown)):
            skips[before + 1] += shown[before]
            skips[after] -= shown[before]
    frames = Frames(tree, path, path.parent / "images", _FOR_IMAGES)
    if root.findtext("meta//mode") == "annotation" and frames.images != sorted(frames.images):
        raise FileError(path, f"this does not say in which order the task had its images. {_FOR_IMAGES}")
    with reading(path, "<meta>"):
        declared = _declared_frames(root)
    images = frames.numbered(items, declared, first=declared.start, own_name=r"frame_\d{6}")
    size = declared_size(*(root.findtext(f"meta//original_size/{side}") for side in ("width", "height")))
    skipped = _skipped(images, skips)
    found = (
        (image, _shapes(tree, path, items[frame])) for frame, image in images.items() if frame not in skipped
    )
    return [Annotation(path, image, size, shapes) for image, shapes in found if shapes is not None]


def _skipped(frames: Iterable[int], skips: Counter[int]) -> set[int]:
    """Return the frames that some track skips while its object is in view, since they would lack its box."""
    ordered = sorted({*frames, *skips})
    return set(compress(ordered, accumulate(skips[frame] for frame in ordered)))


def _declared_frames(root: Element) -> range:
    start, stop = (int(number(root.findtext(f"meta//{end}_frame") or 0)) for end in ("start", "stop"))
    step = number((root.findtext("meta//frame_filter") or "").partition("=")[2] or 1)
    return range(start, stop + 1 if stop else start, max(int(step), 1))


def _shapes(tree: Tree, path: Path, items: list[tuple[str, Drawn]]) -> list[Shape] | None:
    groups: dict[Place, str] = {
        place: owner.attrib["group_id"]
        for place, (owner, element) in items
        if element.tag in ("polygon", "mask") and owner.get("group_id", "0") != "0"
    }
    shapes = shapes_of(tree, path, items, _shape)
    return shapes and joined(shapes, groups)


def _shape(item: Drawn) -> Named:
    owner, element = item
    name, kind, values = owner.get("label"), element.tag, element.attrib
    degrees = number(values.get("rotation", 0))
    if kind == "box":
        left, top, right, bottom = numbers(values, "xtl", "ytl", "xbr", "ybr")
        return name, turned_corners(left, top, right, bottom, degrees)
    if kind == "ellipse":
        x, y, across, down = numbers(values, "cx", "cy", "rx", "ry")
        return name, around_ellipse(x, y, across, down, degrees)
    if kind == "mask":
        return name, from_corner(*numbers(values, "left", "top", "width", "height"))
    if kind == "cuboid":
        keys = [
            f"{axis}{corner}{face}" for face in "12" for corner in ("tl", "bl", "tr", "br") for axis in "xy"
        ]
        return name, around_points(points_of(numbers(values, *keys)))
    if kind in ("polygon", "polyline"):
        points = points_of(values.get("points", "").replace(";", " ").replace(",", " ").split())
        return name, around_points(points) if kind == "polygon" else around_line(points)
    if kind in ("points", "skeleton"):
        return name, None
    raise ValueError(f"<{kind[:40]}> is no shape that is read")
