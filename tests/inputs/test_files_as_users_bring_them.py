"""Each awkward input gives the clean result, a warning or a refusal, whichever way it comes in."""

import logging
import re
import unicodedata
from collections import Counter
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from darknet_py.training.chart import Chart
from tests.inference import toy
from tests.inputs.changes import (
    LABEL,
    LISTED,
    PICTURE,
    ROWS,
    cut,
    edit,
    image,
    in_folder,
    jpeg,
    move,
    net,
    png_header,
    remove,
    resave,
    tiny_yolo,
    use,
    weights,
    write,
)
from tests.inputs.doors import DOORS, Files, Refused

TRAINING, RUNNING = "check train", "map detect"
DATASET, ALL = "check train map", "check train map detect"


class Case(NamedTuple):
    changes: tuple
    tasks: str
    messages: tuple = ()  # A pattern for each warning, or for what the refusal must say.
    refused: bool = False
    exact: str = ""  # The tasks whose result is the clean project's.


def same(*changes, tasks=ALL, exact=ALL):
    return Case(changes, tasks, exact=exact)


def warn(*changes, says, tasks=DATASET, exact=ALL):
    return Case(changes, tasks, (says,) if isinstance(says, str) else says, exact=exact)


def refuse(*changes, says, tasks=DATASET):
    return Case(changes, tasks, (says,) if isinstance(says, str) else says, refused=True)


def folder(on_disk, listed=None):
    return (
        move("images", on_disk),
        edit("list.txt", "images", listed or on_disk),
        use(image=f"{on_disk}/a.png"),
    )


def row(text):
    return write(LABEL, f"{ROWS}{text}\n")


LOSSY = "check map detect"
VIDEO = b"\0\0\0\x20ftypisom" + bytes(range(256)) * 300
DEEPER = edit("toy.cfg", "[yolo]", "[convolutional]\nsize=1\nfilters=8\nactivation=linear\n[yolo]")
BAD_IMAGES = (
    remove(LISTED),
    write("images/c.png", b""),
    write("d.png", b"\x89PNG"),
    edit("list.txt", "c.png", "c.png\nd.png"),
)
CVAT = (
    *folder("obj_train_data", "data/obj_train_data"),
    edit("toy.data", "= list", "= data/list"),
    edit("toy.data", "= toy", "= data/toy"),
)
PARALLEL = [move(f"images/{name}.txt", f"labels/val/{name}.txt") for name in "abc"]

CASES = {
    # Text.
    "crlf-and-bom": same(resave(lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"))),
    "utf-16": same(resave(lambda text: text.replace("\n", "\r\n").encode("utf-16"))),
    "ansi": same(
        *folder("café"), edit("toy.names", "red", "rosé"), resave(lambda text: text.encode("cp1252"))
    ),
    "blanks-and-tabs": same(
        resave(lambda text: ("\n" + text.replace(" ", "\t").replace("\n", " \n\n")).encode())
    ),
    "no-last-newline": same(resave(lambda text: text.rstrip().encode())),
    "joined-files": same(resave(lambda text: (text.replace("\n", "\n\ufeff") + "\x1a").encode())),
    # Paths.
    "backslashes": same(edit("list.txt", "/", "\\"), edit("toy.data", "= list", "= .\\list"), tasks=DATASET),
    "spaces-and-accents": same(
        *folder("My Drive/猫"),
        edit("toy.data", "train =", "backup = My Drive/café\ntrain ="),
        use(backup="My Drive/café"),
    ),
    "accents-from-a-mac": same(*folder(unicodedata.normalize("NFD", "café"), "café"), tasks=DATASET),
    "quoted-paths": same(edit("list.txt", LISTED, f'"{LISTED}"'), tasks=DATASET),
    "another-folder": same(in_folder("pets")),
    "cvat-export": warn(
        *CVAT, says=(r"toy\.data:\d: .* data/ is dropped", r"without the data/.*\(3\): list\.txt:1")
    ),
    "parallel-labels": same(
        *PARALLEL,
        *folder("moved"),
        move("moved", "images/val"),
        edit("list.txt", "moved", "images/val"),
        tasks=DATASET,
    ),
    "stock-data-file": same(
        edit("toy.data", "train = list.txt", "train = /home/someone/x.txt\nbackup = /home/someone/b"),
        tasks=RUNNING,
    ),
    "impossible-names": refuse(
        edit("toy.data", "train =", f"backup = {'b' * 300}\ntrain ="),
        use(weights="w" * 300),
        says=("bbb: cannot be", "www: (cannot be read|no such file)"),
        tasks=TRAINING,
    ),
    "missing-list": refuse(remove("list.txt"), says=r"toy\.data:\d: \w+ = list\.txt is not a file"),
    # Images.
    "upper-case": same(image("images/A.PNG")),
    "tiff": same(image("images/a.tif")),
    "webp-with-dots": same(image("images/a_jpg.rf.9f.webp", lossless=True)),
    "exif-rotation": same(image(LISTED, np.rot90(PICTURE), orientation=6)),
    "exif-rotation-in-jpeg": same(
        image("images/a.jpg", np.rot90(PICTURE), orientation=6, quality=100, subsampling=0), exact=LOSSY
    ),
    "alpha-and-wrong-extension": same(image("images/a.jpg", kind="PNG", mode="RGBA")),
    "cmyk": same(image("images/a.jpg", mode="CMYK", quality=100), exact=LOSSY),
    "grey": same(write("images/c.png", b"P5 64 64 255\n" + bytes(64 * 64)), tasks=DATASET),
    "16-bit": same(image(LISTED, PICTURE.astype(np.uint16) * 257)),
    "dark-16-bit": refuse(
        image(LISTED, PICTURE.astype(np.uint16)), says=r"a\.png: .*nearly black", tasks=ALL
    ),
    "bad-images": refuse(
        *BAD_IMAGES, says=(r"list\.txt:1: .*a\.png is not a file", r":3: .*c\.png: .*empty", r":4: d\.png")
    ),
    "bad-images-skipped": warn(
        edit("list.txt", "c.png", "c.png\ngone.png"),
        use(skip_bad=True),
        says=r"left out \(1\): list\.txt:4",
        tasks=TRAINING,
    ),
    "cut-png": refuse(cut(LISTED, 90), says=r"a\.png: .*cut short", tasks=ALL),
    "cut-jpeg": refuse(jpeg(lambda data: data[:-900]), says=r"a\.png: .*cut short", tasks=ALL),
    "unfinished-download": refuse(jpeg(lambda data: data[:-900] + bytes(9000)), says="cut short", tasks=ALL),
    "jpeg-with-a-gap": refuse(
        jpeg(lambda data: data[:-2500] + data[-500:]), says="damaged", tasks="check map detect"
    ),
    "jpeg-with-a-gap-in-training": warn(
        jpeg(lambda data: data[:-2500] + data[-500:]),
        says=r"a\.png: .*damaged.*Training goes on",
        tasks="train",
        exact="",
    ),
    "missing-image": refuse(use(image="nope.jpg"), says=r"nope\.jpg: no such file", tasks="detect"),
    # Labels.
    "class-list": same(write("images/classes.txt", "red\ngreen\nblue\n"), tasks=DATASET),
    "class-list-with-other-words": warn(
        write("images/classes.txt", "rot\ngreen\nblau\n"), says=r"differ from the names.*classes\.txt"
    ),
    "empty-list": refuse(write("list.txt", ""), says=r"list\.txt: this list is empty"),
    "no-box-at-all": refuse(
        write(LABEL, ""),
        remove("images/b.txt"),
        write("images/a.xml", "<annotation/>"),
        says=r"sought in images.a\.txt or labels.a\.txt.*a\.xml",
    ),
    "empty-label": same(write("images/c.txt", " \r\n"), tasks=DATASET),
    "missing-label": warn(remove("images/c.txt"), says=r"no label file.*background \(1\): images.c\.png"),
    "shared-label": warn(
        lambda files: write("images/c.bmp", Path("images/c.png").read_bytes())(files),
        edit("list.txt", "c.png", "c.png\nimages/c.bmp"),
        says=r"serve two images.*c\.txt",
        exact="map",
    ),
    "decimal-commas": warn(edit(LABEL, ".", ","), says=r"decimal commas.*\(2\): images.a\.txt:1"),
    "commas-between": warn(edit(LABEL, " ", ","), says=r"between the fields.*\(2\): images.a\.txt:1"),
    "polygon": warn(
        edit(LABEL, "0.125 0.375 0.25 0.25", "0 0.25 0.25 0.25 0.1 0.5"),
        says=r"enclosing box \(1\): images.a\.txt:1",
    ),
    "pixels": refuse(row("0 32 24 8 6"), says=r"a\.txt:3: .*Divide by the image's width and height"),
    "bad-classes": refuse(
        row("3 .5 .5 .1 .1\n-1 .5 .5 .1 .1\ncat .5 .5 .1 .1"),
        says=[rf"a\.txt:{line}: .*0 to 2.*start at 0" for line in (3, 4, 5)],
    ),
    "over-the-edge": same(row("0 0.98 0.5 0.1 0.1"), tasks=DATASET, exact=""),
    "zero-size": warn(row("0 0.3 0.6 0 0"), says=r"zero size.*\(1\): images.a\.txt:3", exact=""),
    "duplicate-rows": warn(row(ROWS.splitlines()[0]), says=r"repeat an earlier row.*a\.txt:3", exact=""),
    "more-than-max": warn(
        edit("toy.cfg", "num=1", "num=1\nmax=1"), says=r"max=1.*a\.png has 2", tasks=TRAINING, exact=""
    ),
    "absent-classes": warn(
        write("images/b.txt", ""),
        says=r"no label for 1 of 3 classes \(green\).*1\.0000",
        tasks="map",
        exact="",
    ),
    "class-counts": refuse(
        edit("toy.names", "blue", "blue\nblack"),
        says=r"toy\.names has 4 names, (but )?toy\.cfg has classes=3",
        tasks=ALL,
    ),
    # The cfg.
    "old-filters": refuse(
        edit("toy.cfg", "filters=8", "filters=255"),
        says=r"toy\.cfg:17: filters=255.*Set filters=8",
        tasks=ALL,
    ),
    "impossible-size": refuse(tiny_yolo(300), says=r"toy\.cfg:\d+: width=300.*288 and 320", tasks=ALL),
    "spare-anchors": warn(
        edit("toy.cfg", "16,16", "16,16, 30,30\nmask=0"), says=r"toy\.cfg:\d+: num=1.*as listed", tasks=ALL
    ),
    "mask-with-no-anchor": refuse(
        edit("toy.cfg", "num=1", "num=2\nmask=1"), says=r"toy\.cfg:\d+: mask=1.*anchor", tasks=ALL
    ),
    "testing-form": refuse(
        net(batch=1, subdivisions=1), says=r"toy\.cfg:2: batch=1.*batch=64", tasks=TRAINING
    ),
    "testing-form-for-testing": same(net(batch=1, subdivisions=1), tasks=RUNNING),
    "misspelt-key": warn(
        edit("toy.cfg", "filters=8", "filters=8\nbatch_normalise=1"),
        says=r"toy\.cfg:18: .*batch_normalize",
        tasks=ALL,
    ),
    "unknown-layer": refuse(
        edit("toy.cfg", "[maxpool]", "[maxpol]"), says=r"toy\.cfg:10: .*Did you mean .?maxpool", tasks=ALL
    ),
    "unknown-activation": refuse(
        edit("toy.cfg", "linear", "linaer"), says=r"toy\.cfg:18: .*Did you mean linear", tasks=ALL
    ),
    "batch-does-not-divide": warn(net(batch=5), says=r"toy\.cfg:2: batch=5.* 4 images", tasks=TRAINING),
    "endless-warm-up": warn(
        net(burn_in=4000), says=r"toy\.cfg:2: burn_in=4000", tasks=TRAINING, exact="check"
    ),
    "several-files-at-fault": refuse(
        edit("toy.cfg", "filters=8", "filters=255"),
        row("3 .5 .5 .1 .1"),
        remove("images/b.png"),
        says=("filters=8", r"a\.txt:3", r"list\.txt:2"),
    ),
    # Limits, and files in the wrong place.
    "huge-image": refuse(write(LISTED, png_header(30000)), says="limit of 170,000,000 pixels", tasks=ALL),
    "huge-filters": refuse(
        edit("toy.cfg", "filters=8", "filters=2000000000"), says=r"toy\.cfg:17: .*(limit|at most)", tasks=ALL
    ),
    "huge-width": refuse(net(width=40000), says=r"toy\.cfg:2: width=40000.*limit of 16,384", tasks=ALL),
    "weights-as-cfg": refuse(use(cfg="toy.weights"), says=r"toy\.weights: .*not readable text", tasks=ALL),
    "video-as-list": refuse(write("list.txt", VIDEO), says=r"list\.txt: .*not readable text"),
    "video-as-label": refuse(write(LABEL, VIDEO), says=r"a\.txt: .*not readable text"),
    # Weights.
    "cut-weights": refuse(
        cut("toy.weights", 100), says=(r"toy\.weights: ", r"\b100\b", r"\b148\b"), tasks=ALL
    ),
    "empty-weights": refuse(write("toy.weights", b""), says=(r"toy\.weights: ", r"\b148\b"), tasks=ALL),
    "web-page-as-weights": refuse(
        write("toy.weights", "<!DOCTYPE html><p>Not found"), says=(r"\b27\b", r"\b148\b"), tasks=ALL
    ),
    "backbone": same(DEEPER, tasks=TRAINING, exact="check"),
    "backbone-for-detection": refuse(DEEPER, says=r"toy\.weights: .*layers", tasks=RUNNING),
    "weights-for-80-classes": refuse(weights(values=85 * 4), says=r"toy\.weights: .*148", tasks=RUNNING),
    "training-from-80-classes": refuse(
        weights(values=85 * 4), says=r"toy\.weights: .*partial", tasks=TRAINING
    ),
    "finished-weights": refuse(
        weights(seen=10**6), says=r"toy\.weights: .*-clear.*max_batches", tasks=TRAINING
    ),
}


@pytest.fixture(scope="module", autouse=True)
def _no_charts():
    """Drawing one takes longer than all the rest of a run."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Chart, "draw", lambda *arguments: None)
        yield


@pytest.fixture(scope="module")
def clean(tmp_path_factory, _no_charts):
    with chdir(toy.write_project(tmp_path_factory.mktemp("clean"))):
        results = {task: getattr(DOORS["native"], task)(Files()) for task in ALL.split()}
        assert results["train"][20:] != Path("toy.weights").read_bytes()[20:]
    assert (results["check"], results["map"], results["detect"]) == ((3, 3), 1, [(0, 0.125), (2, 0.875)])
    return results


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def runs():
    """Yield each case through its first task's native command, and through one of its other ways in.

    All ways in share their readers. The others take turns, so that each meets every outcome.
    """
    taken = Counter()
    for name, case in CASES.items():
        first, *others = [
            (task, door) for task in case.tasks.split() for door in DOORS if hasattr(DOORS[door], task)
        ]
        outcome = case.refused, bool(case.messages)
        sampled = min(others, key=lambda way: taken[outcome, way])
        taken[outcome, sampled] += 1
        yield from [(name, *first), (name, *sampled)]


@pytest.mark.parametrize(("name", "task", "door"), list(runs()))
def test_input(name, task, door, clean, tmp_path, monkeypatch, caplog):
    case, files, run = CASES[name], Files(), getattr(DOORS[door], task)
    monkeypatch.chdir(toy.write_project(tmp_path))
    for change in case.changes:
        change(files)
    before = contents()

    if case.refused:
        with pytest.raises(Refused) as refusal:
            run(files)
        for pattern in case.messages:
            assert re.search(pattern, str(refusal.value))
        assert not Path(files.backup).exists()
    else:
        result = run(files)
        warnings = [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]
        if task == "check":  # The toy's one list serves for both training and validation.
            warnings = [warning for warning in warnings if "in both" not in warning]
        assert len(warnings) == len(case.messages), warnings
        for pattern, warning in zip(case.messages, warnings, strict=True):
            assert re.search(pattern, warning)
        assert result == clean[task] or task not in case.exact
    assert before.items() <= contents().items()
