"""Each program's labels give the same boxes however they are saved, and a clear error when damaged."""

import csv
import io
import json
import random
import re
from contextlib import suppress

import pytest

from darknet_py.errors import DarknetError
from darknet_py.formats.limits import LARGEST_JSON_FILE
from tests.dataset.programs import BOXES, HEIGHT, TABLES, WIDTH, WRITERS, read, write

SAVED = {
    "clean": lambda text: text.encode(),
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "blank rows": lambda text: ("\n" + text.replace("\n", " \n\n")).encode(),
}
PIECES = [*'\n ,;"<>[]{}-.#\0é', "nan", "1e999", "9" * 400, "null", "../", ""]
VALUES = [None, True, -1, 1e308, 0.5, "", "x", [], {}, [[]], [None], {"x": []}, [1, 2], 10**400]


@pytest.mark.parametrize("program", WRITERS)
def test_the_boxes_are_the_same_in_any_encoding_and_line_end(tmp_path, program):
    path = write(tmp_path, program)
    text = path.read_text()
    for how, save in SAVED.items():
        path.write_bytes(save(text))
        assert read(tmp_path)[0] == BOXES, how


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("program", TABLES)
def test_a_table_that_a_spreadsheet_saved(tmp_path, program, separator):
    path = write(tmp_path, program)
    rows = list(csv.reader(io.StringIO(path.read_text())))
    if program != "retinanet":
        rows[0] = [f" {name.upper().replace('_', ' ')}" for name in rows[0]]
    if separator == ";":
        rows = [
            [cell.replace(".", ",") if re.fullmatch(r"[\d.]+", cell) else cell for cell in row]
            for row in rows
        ]
    blank = [""] * len(rows[0])
    with path.with_suffix(".CSV").open("w", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([["Trays, May", *blank[1:]], blank, *rows, blank])
    if not path.samefile(path.with_suffix(".CSV")):
        path.unlink()
    assert read(tmp_path)[0] == BOXES


@pytest.mark.parametrize("separator", [" ", ", ", ";", "\t"])
def test_mot_with_other_separators_and_a_header(tmp_path, separator):
    path = write(tmp_path, "mot")
    path.write_text(
        f"Trays, May 2024\nframe,id,x,y,w,h,flag,class,visible\n{path.read_text()}".replace(",", separator)
    )
    assert read(tmp_path)[0] == BOXES


@pytest.mark.parametrize(
    "program", ["labelme", "createml", "cvat_images", "label_studio", "via2", "vott", "mot"]
)
def test_a_file_past_the_limit_is_refused_unread(tmp_path, program):
    with write(tmp_path, program).open("ab") as file:
        file.truncate(LARGEST_JSON_FILE + 1)
    with pytest.raises(DarknetError, match="past the limit of"):
        read(tmp_path)


def with_other_text(text, rng):
    start = rng.randrange(len(text))
    return text[:start] + rng.choice(PIECES) + text[start + rng.choice([0, 1, 1, 4, len(text)]) :]


def with_another_value(content, rng):
    if not isinstance(content, dict | list) or not content or rng.random() < 0.1:
        return rng.choice(VALUES)
    key = rng.choice(list(content) if isinstance(content, dict) else range(len(content)))
    content[key] = with_another_value(content[key], rng)
    return content


@pytest.mark.parametrize("program", WRITERS)
def test_a_damaged_file_gives_an_error_or_boxes_inside_the_image(tmp_path, program):
    path, rng = write(tmp_path, program), random.Random(program)
    clean = path.read_text()
    assert read(tmp_path)[0] == BOXES
    for turn in range(40):
        if path.suffix == ".json" and turn % 4:
            path.write_text(json.dumps(with_another_value(json.loads(clean), rng)))
        else:
            path.write_text(with_other_text(clean, rng), encoding="utf-8")
        with suppress(DarknetError):
            for name, left, top, right, bottom in (
                box for boxes in read(tmp_path)[0].values() for box in boxes
            ):
                assert name.strip()
                assert program == "yolo_tracks" or (
                    0 <= left <= right <= WIDTH and 0 <= top <= bottom <= HEIGHT
                )
