"""Writes one small dataset as each labelling program saves it."""

import csv
import io
import json

import numpy as np
from PIL import Image

from darknet_py.dataset.findings import Findings
from darknet_py.dataset.opening import open_dataset

WIDTH, HEIGHT = 200, 100
NAMES = ["bolt", "washer"]
# Each image's boxes, as a name and corners. The stems also serve as the numbers of frames.
BOXES = {
    "000001": [("bolt", 10, 20, 50, 60), ("washer", 120, 5, 180, 45)],
    "000002": [("washer", 4, 30, 44, 90)],
    "000003": [],
}


def pictures(folder, stems=BOXES):
    folder.mkdir(parents=True, exist_ok=True)
    for index, stem in enumerate(stems):
        Image.new("RGB", (WIDTH, HEIGHT), (40 * index, 90, 20)).save(folder / f"{stem}.jpg")


def put(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else json.dumps(content, indent=1)
        (folder / name).write_text(text, encoding="utf-8", newline="")


def read(source, **options):
    """Return each image's boxes in the form of ``BOXES``, and the warnings."""
    findings, boxes = Findings(), {}
    with open_dataset(source, findings=findings, **options) as dataset:
        for sample in dataset.samples:
            centres, halves = sample.boxes[:, 1:3], sample.boxes[:, 3:] / 2
            corners = np.hstack([centres - halves, centres + halves]) * np.tile(sample.size, 2)
            names = [dataset.classes.names[int(each)] for each in sample.boxes[:, 0]]
            rows = zip(names, corners.round(1).tolist(), strict=True)
            boxes[sample.image.stem] = [(name, *each) for name, each in rows]
    return boxes, "\n".join(findings.warning_lines())


def table(header, rows):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header.split(), *rows] if header else rows)
    return text.getvalue()


def sized(box):
    _, left, top, right, bottom = box
    return {"x": left, "y": top, "width": right - left, "height": bottom - top}


def each_box():
    return [(f"{stem}.jpg", box) for stem, boxes in BOXES.items() for box in boxes]


def labelme_file(shapes, **others):
    return {"shapes": shapes, "imageData": None, "imageHeight": HEIGHT, "imageWidth": WIDTH} | others


def labelme():
    def shape(box):
        return {"label": box[0], "points": [box[1:3], box[3:]], "shape_type": "rectangle"}

    return {
        f"img1/{stem}.json": labelme_file([*map(shape, boxes)], imagePath=f"..\\photos\\{stem}.jpg")
        for stem, boxes in BOXES.items()
    }


def createml():
    def mark(box):
        size = sized(box)
        centre = {"x": size["x"] + size["width"] / 2, "y": size["y"] + size["height"] / 2}
        return {"label": box[0], "coordinates": size | centre}

    images = [{"image": f"{stem}.jpg", "annotations": [*map(mark, boxes)]} for stem, boxes in BOXES.items()]
    return {"train.json": images}


def cvat_file(body, meta=""):
    return {"annotations.xml": f"<annotations>\n<meta><job>{meta}</job></meta>\n{body}\n</annotations>\n"}


def cvat_box(box, more=""):
    return '<box label="{}" xtl="{}" ytl="{}" xbr="{}" ybr="{}" {}/>\n'.format(*box, more)


def cvat_images():
    images = (
        f'<image name="{stem}.jpg">\n{"".join(map(cvat_box, boxes))}</image>' for stem, boxes in BOXES.items()
    )
    return cvat_file("\n".join(images))


def cvat_video():
    tracks = ""
    for index, (image, box) in enumerate(each_box()):
        frame = int(image[:6]) - 1
        shapes = cvat_box(box, f'frame="{frame}" outside="0"') + cvat_box(
            box, f'frame="{frame + 1}" outside="1"'
        )
        tracks += f'<track id="{index}" label="{box[0]}">\n{shapes}</track>\n'
    return cvat_file(tracks, "<start_frame>0</start_frame><stop_frame>2</stop_frame>")


def studio_value(box):
    percent = {key: value / (2 if key in ("x", "width") else 1) for key, value in sized(box).items()}
    return percent | {"rotation": 0, "rectanglelabels": [box[0]]}


def studio_task(stem, *annotations, **others):
    return {"data": {"image": f"/data/local-files/?d=img1/{stem}.jpg"}, "annotations": annotations} | others


def studio_annotation(*values, **others):
    size = {"original_width": WIDTH, "original_height": HEIGHT}
    return {"result": [size | {"value": value} for value in values]} | others


def label_studio():
    tasks = [studio_task(stem, studio_annotation(*map(studio_value, boxes))) for stem, boxes in BOXES.items()]
    return {"project-1.json": tasks}


def label_studio_min():
    tasks = [
        {"image": f"s3://trays/{stem}.jpg", "label": [*map(studio_value, boxes)], "annotation_id": 7}
        for stem, boxes in BOXES.items()
    ]
    return {"project-1.json": tasks}


def label_studio_csv():
    tasks = label_studio_min()["project-1.json"]
    rows = [(7, 1, task["image"], json.dumps(task["label"]) if task["label"] else "") for task in tasks]
    return {"project-1.csv": table("annotation_id annotator image label", rows)}


def via_region(box):
    return {"shape_attributes": {"name": "rect"} | sized(box), "region_attributes": {"part": box[0]}}


def via2():
    images = {
        f"{stem}.jpg9": {"filename": f"{stem}.jpg", "regions": [*map(via_region, boxes)]}
        for stem, boxes in BOXES.items()
    }
    return {"via.json": images}


def via1():
    images = via2()["via.json"].items()
    return {"via.json": {key: each | {"regions": dict(enumerate(each["regions"]))} for key, each in images}}


def via2_project():
    return {"via.json": {"_via_settings": {}, "_via_img_metadata": via2()["via.json"]}}


def via_csv():
    rows = [(image, *map(json.dumps, via_region(box).values())) for image, box in each_box()]
    header = "#filename region_shape_attributes region_attributes"
    return {"via.csv": table(header, [*rows, ("000003.jpg", "{}", "{}")])}


def via3():
    regions = {
        f"m{index}": {
            "vid": image[5],
            "z": [],
            "xy": [2, *sized(box).values()],
            "av": {"1": NAMES.index(box[0])},
        }
        for index, (image, box) in enumerate(each_box())
    }
    project = {
        "project": {"vid_list": ["1", "2", "3"]},
        "attribute": {"1": {"aname": "part", "options": dict(enumerate(NAMES))}},
        "file": {stem[5]: {"fname": f"{stem}.jpg"} for stem in BOXES},
        "view": {stem[5]: {"fid_list": [int(stem)]} for stem in BOXES},
    }
    return {"via.json": project | {"metadata": regions}}


def csv_of(header, row):
    """Return a writer whose rows are ``row(image, name, left, top, right, bottom)``."""

    def write():
        rows = [row(image, *box) for image, box in each_box()]
        empty = [cell if cell == "000003.jpg" else "" for cell in row("000003.jpg", *BOXES["000002"][0])]
        return {"boxes.csv": table(header, [*rows, empty])}

    return write


def box_list():
    lines = (
        " ".join(
            [
                f"/home/me/my trays/{stem}.jpg",
                *("{1},{2},{3},{4},{0}".format(NAMES.index(n), *c) for n, *c in boxes),
            ]
        )
        for stem, boxes in BOXES.items()
    )
    return {"train.txt": "\n".join(lines), "_classes.txt": "\n".join(NAMES)}


def mot():
    rows = [
        (int(image[:6]), 1, *sized(box).values(), 1, NAMES.index(box[0]) + 1, 0.0)
        for image, box in each_box()
    ]
    return {"gt/gt.txt": table("", rows), "gt/labels.txt": "\n".join(NAMES)}


def dota():
    def row(name, a, b, c, d):
        return f"{a} {b + 3} {c - 2} {b} {c} {d - 3} {a + 2} {d} {name} 0\n"

    header = "imagesource:GoogleEarth\ngsd:0.1\n"
    return {
        f"labelTxt/{stem}.txt": header + "".join(row(*box) for box in boxes) for stem, boxes in BOXES.items()
    }


def yolo_tracks():
    def row(name, a, b, c, d):
        return f"{NAMES.index(name)} {(a + c) / 400} {(b + d) / 200} {(c - a) / 200} {(d - b) / 100} 17\n"

    files = {f"img1/{stem}.txt": "".join(row(*box) for box in boxes) for stem, boxes in BOXES.items()}
    return files | {"classes.txt": "\n".join(NAMES)}


def voc_file(*objects):
    inside = "".join(f"<object><name>{name}</name>{body}</object>" for name, body in objects)
    return f"<annotation>\n{inside}</annotation>"


def rolabelimg():
    def turned(name, a, b, c, d):
        sides = f"<cx>{(a + c) / 2}</cx><cy>{(b + d) / 2}</cy><w>{d - b}</w><h>{c - a}</h>"
        return name, f"<robndbox>{sides}<angle>1.570796</angle></robndbox>\n"

    return {f"img1/{stem}.xml": voc_file(*(turned(*box) for box in boxes)) for stem, boxes in BOXES.items()}


TABLES = {
    "tensorflow": csv_of(
        "filename width height class xmin ymin xmax ymax", lambda i, n, *c: (i, 200, 100, n, *c)
    ),
    "vott": csv_of("image xmin ymin xmax ymax label", lambda i, n, *c: (i, *c, n)),
    "retinanet": csv_of("", lambda i, n, *c: (i, *c, n)),
    "makesense": csv_of(
        "label_name bbox_x bbox_y bbox_width bbox_height image_name image_width image_height",
        lambda i, *box: (box[0], *sized(box).values(), i, 200, 100),
    ),
    "open_images": csv_of(
        "ImageID LabelName Confidence XMin XMax YMin YMax",
        lambda i, n, a, b, c, d: (i, n, 1, a / 200, c / 200, b / 100, d / 100),
    ),
    "centres": csv_of(
        "file class x_center y_center w h",
        lambda i, n, a, b, c, d: (i, n, (a + c) / 2, (b + d) / 2, c - a, d - b),
    ),
    "x_and_y": csv_of("name type x y width height", lambda i, *box: (i, box[0], *sized(box).values())),
    "pandas": csv_of("- path label x0 y0 x1 y1", lambda i, *box: (0, i, *box)),
    "via_csv": via_csv,
    "label_studio_csv": label_studio_csv,
}
_OTHERS = [
    labelme,
    createml,
    cvat_images,
    cvat_video,
    label_studio,
    label_studio_min,
    via1,
    via2,
    via2_project,
]
_OTHERS += [via3, box_list, mot, dota, yolo_tracks, rolabelimg]
WRITERS = TABLES | {writer.__name__: writer for writer in _OTHERS}


def write(folder, program):
    """Write the dataset, and return the file that has the first image's labels."""
    files = WRITERS[program]()
    pictures(folder / "img1")
    put(folder, files)
    return folder / next(iter(files))
