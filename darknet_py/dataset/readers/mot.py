"""MOT's gt.txt: a row for each box in a sequence of frames."""

import re
from collections import defaultdict
from pathlib import Path

from darknet_py.dataset.readers.annotations import Annotation, Shape
from darknet_py.dataset.readers.class_ids import class_list_near, name_of_id
from darknet_py.dataset.readers.frames import Frames
from darknet_py.dataset.readers.outlines import from_corner
from darknet_py.dataset.readers.pixels import number
from darknet_py.dataset.readers.records import UNNAMED, reading
from darknet_py.dataset.readers.tables import is_title
from darknet_py.dataset.readers.tree import Tree
from darknet_py.formats.limits import LARGEST_LIST_FILE
from darknet_py.formats.text import read_lines

_ROW = "a row is: frame, track, left, top, width, height, and then perhaps a flag, a class and a visibility"
_FIX = "Put the frames in a folder img1 beside the folder gt, named 000001.jpg and so on."
_CHALLENGE = re.compile(r"MOT(16|17|20)-\d\d.*")  # These sequences come with no list of their classes.
_CHALLENGE_CLASSES = ["pedestrian", "person on vehicle", "car", "bicycle", "motorbike", "other vehicle"]
_CHALLENGE_CLASSES += ["static person", "distractor", "occluder", "occluder on the ground", "full occluder"]
_CHALLENGE_CLASSES += ["reflection", "crowd"]


def read_mot(tree: Tree, path: Path) -> list[Annotation]:
    sequence = path.parents[1] if path.parent.name.lower() == "gt" else path.parent
    challenge = bool(_CHALLENGE.fullmatch(sequence.name))
    listed = class_list_near(tree, path)
    names = listed or (_CHALLENGE_CLASSES if challenge else [])
    rows: dict[int, list[float]] = {}
    for line, text in read_lines(path, LARGEST_LIST_FILE):
        text = text.replace('"', "").strip(",; \t")
        above = not rows and not text[:1].isdecimal() and is_title(text)
        if text and not above and not text.startswith("#"):
            with reading(path, line):
                rows[line] = _row(text)
    # X-AnyLabeling counts classes from 0 and takes frames' numbers from their names. The rest count from 1.
    first_class = 0 if any(row[7] == 0 for row in rows.values()) else 1
    shapes: dict[int, list[Shape]] = defaultdict(list)
    ignored = set()
    for line, (frame, _, left, top, width, height, flag, class_id, visibility) in rows.items():
        # CVAT writes a visibility of 0 for an object that is only partly hidden.
        if flag == 0 or (challenge and visibility == 0):
            tree.findings.warn(
                "Boxes that are marked as ignored or wholly hidden, left out", f"{path}:{line}"
            )
            ignored.add(int(frame))
            continue
        with reading(path, line):
            name = UNNAMED if class_id == -1 else name_of_id(class_id, names, first_class)
        shapes[int(frame)].append(Shape(name, from_corner(left, top, width, height), line))
    frames = Frames(tree, path, sequence / "img1", _FIX)
    first = 0 if 0 in {*shapes, *ignored, first_class} else 1
    images = frames.numbered(shapes, range(0), first, own_name=r"\d+")
    return [
        Annotation(path, image, None, shapes[frame], classes=listed)
        for frame, image in images.items()
        if frame in shapes or frame not in ignored
    ]


def _row(text: str) -> list[float]:
    """Return a row's nine values, filling in those that it lacks."""
    # Where semicolons or tabs divide the fields, commas are decimal.
    fields = re.split(r"[;\s]+" if re.search("[;\t]", text) else r"[\s,]+", text)
    if not 6 <= len(fields) <= 10:
        raise ValueError(f"this row has {len(fields)} fields, but {_ROW}")
    values = [number(field) for field in fields]
    if not values[0].is_integer():
        raise ValueError(f"the frame is not a whole number, but {_ROW}")
    if len(values) == 10:  # The first challenge ended its rows with a place in the world.
        values = values[:7]
    return values + [1, -1, 1][len(values) - 6 :]
