"""YOLO, VOC, COCO and KITTI give the same boxes however they are saved, and a clear error when damaged."""

import json
import random
import re
from contextlib import suppress

import numpy as np
import pytest

from darknet_py.dataset.opening import open_dataset
from darknet_py.errors import DarknetError
from darknet_py.formats.limits import LARGEST_JSON_FILE
from tests.dataset.test_saved_again import SAVED, with_another_value, with_other_text
from tests.project.importers import exports
from tests.project.importers.exports import NAMES, generated, lines, save

PHOTOS = generated(9)[5:]


def kitti(photos, names):
    files = {f"image_2/{each.name}": each.content for each in photos}
    for each in photos:
        rows = (f"{names[kind]} 0 0 0 {' '.join(map(str, box))} 1 1 1 0 0 0 0" for kind, box in each.corners)
        files[f"label_2/{each.stem}.txt"] = lines(rows)
    return files


EXPORTS = [exports.darknet, exports.ultralytics, exports.label_studio_yolo, exports.voc, exports.coco, kitti]
each_export = pytest.mark.parametrize("export", EXPORTS, ids=lambda export: export.__name__)


def read(folder):
    with open_dataset(folder) as dataset:
        names = dataset.classes.names
        assert all(len(each.places) == len(each.boxes) for each in dataset.samples)
        return {
            each.image.name: (each.splits, [(names[int(row[0])], *row[1:]) for row in each.boxes.tolist()])
            for each in dataset.samples
        }


def read_clean(folder, files):
    clean = read(save(folder, files))
    for each in PHOTOS:
        np.testing.assert_allclose(
            np.reshape([row[1:] for row in clean[each.name][1]], (-1, 4)), each.boxes[:, 1:], atol=1e-3
        )
    return clean


def texts_of(files):
    return {name: text for name, text in files.items() if isinstance(text, str) and text}


@each_export
def test_any_encoding_line_end_and_blank_rows(export, tmp_path):
    clean = read_clean(tmp_path, files := export(PHOTOS, NAMES))
    for how, saved in SAVED.items():
        assert read(save(tmp_path, {name: saved(text) for name, text in texts_of(files).items()})) == clean, (
            how
        )


@pytest.mark.parametrize("separator", ["\t", ", ", ";"])
@pytest.mark.parametrize("export", [exports.labelimg, kitti], ids=["yolo", "kitti"])
def test_rows_with_other_separators(export, separator, tmp_path):
    clean = read_clean(tmp_path, files := export(PHOTOS, NAMES))
    assert (
        read(save(tmp_path, {name: text.replace(" ", separator) for name, text in texts_of(files).items()}))
        == clean
    )


@pytest.mark.parametrize("export", [exports.voc, exports.coco], ids=["voc", "coco"])
def test_tags_and_keys_in_capitals(export, tmp_path):
    clean = read_clean(tmp_path, files := export(PHOTOS, NAMES))
    upper = {
        name: re.sub(r'</?\w+>|"\w+":', lambda key: key[0].upper(), text)
        for name, text in texts_of(files).items()
    }
    assert read(save(tmp_path, upper)) == clean


@each_export
def test_a_label_file_past_the_limit_is_refused_unread(export, tmp_path):
    save(tmp_path, files := export(PHOTOS, NAMES))
    name = next(name for name in texts_of(files) if "p7." in name or "instances" in name)
    with (tmp_path / name).open("ab") as file:
        file.truncate(LARGEST_JSON_FILE + 1)
    with pytest.raises(DarknetError, match="past the limit of"):
        read(tmp_path)


@each_export
def test_a_damaged_file_gives_an_error_or_named_boxes(export, tmp_path):
    files, rng = export(PHOTOS, NAMES), random.Random(export.__name__)
    clean = read_clean(tmp_path, files)
    for turn in range(40):
        name, text = rng.choice(sorted(texts_of(files).items()))
        whole = name.endswith(".json") and turn % 2
        damaged = (
            json.dumps(with_another_value(json.loads(text), rng)) if whole else with_other_text(text, rng)
        )
        with suppress(DarknetError):
            rows = [row for _, rows in read(save(tmp_path, {name: damaged})).values() for row in rows]
            assert rows and all(row[0].strip() and np.isfinite(row[1:]).all() for row in rows)
        save(tmp_path, {name: text})
    assert read(tmp_path) == clean
