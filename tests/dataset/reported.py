"""Datasets in the layouts that users have reported. Each function writes one and returns its answer."""

import json
import math
import random

import numpy as np
from PIL import Image, ImageDraw

W, H = 160, 120
NAMES = ["bolt", "washer"]
COLOURS = {"bolt": (230, 40, 40), "washer": (40, 70, 230)}
DATASETS = []


def dataset(function):
    DATASETS.append(function)
    return function


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def lines(rows):
    return "".join(f"{row}\n" for row in rows)


def outline(box, degrees):
    _, left, top, right, bottom = box
    x, y, a, b = (left + right) / 2, (top + bottom) / 2, (right - left) / 2, (bottom - top) / 2
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return [(x + u * cos - v * sin, y + u * sin + v * cos) for u, v in ((-a, -b), (a, -b), (a, b), (-a, b))]


def enclosing(box, degrees):
    xs, ys = zip(*outline(box, degrees), strict=True)
    return box[0], min(xs), min(ys), max(xs), max(ys)


def picture(path, number, degrees=0, names=NAMES):
    """Draw one box of each class, and return each as its name and corners."""
    rng = random.Random(number)
    noise = np.random.default_rng(number).integers(70, 190, (6, 8, 3), dtype=np.uint8)
    image, boxes = Image.fromarray(noise).resize((W, H), Image.BICUBIC), []
    for index, name in enumerate(names):
        left, top = 12 + 76 * index + rng.randrange(16), 16 + rng.randrange(44)
        boxes.append((name, left, top, left + rng.randrange(26, 42), top + rng.randrange(18, 34)))
        ImageDraw.Draw(image).polygon(outline(boxes[-1], degrees), fill=COLOURS[name])
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, quality=90)
    return boxes


def pictures(folder, count=15, start=0, degrees=0):
    stems = {f"tray_{number:03}": number for number in range(start, start + count)}
    return {stem: picture(folder / f"{stem}.jpg", number, degrees) for stem, number in stems.items()}


def fractions(box):
    name, left, top, right, bottom = box
    return [name, (left + right) / 2 / W, (top + bottom) / 2 / H, (right - left) / W, (bottom - top) / H]


def answer(found, valid=None, degrees=0):
    boxes = {stem: [fractions(enclosing(box, degrees)) for box in each] for stem, each in found.items()}
    return {"names": NAMES, "boxes": boxes, "valid": valid and sorted(valid)}


def yolo_row(box):
    return f"{NAMES.index(box[0])} " + " ".join(f"{value:.6f}" for value in fractions(box)[1:])


def yolo(boxes):
    return lines(map(yolo_row, boxes))


def voc(stem, boxes, body=None):
    def plain(box):
        corners = "".join(
            f"<{tag}>{value}</{tag}>"
            for tag, value in zip(("xmin", "ymin", "xmax", "ymax"), box[1:], strict=True)
        )
        return f"<bndbox>{corners}</bndbox>"

    objects = "".join(f"<object><name>{box[0]}</name>{(body or plain)(box)}</object>\n" for box in boxes)
    size = f"<size><width>{W}</width><height>{H}</height><depth>3</depth></size>"
    return f"<annotation><filename>{stem}.jpg</filename>{size}\n{objects}</annotation>\n"


def labelme(stem, boxes, polygons=False):
    shapes = [
        {"label": box[0], "group_id": None, "flags": {}}
        | ({"shape_type": "polygon", "points": outline(box, 0)} if polygons else {})
        | ({} if polygons else {"shape_type": "rectangle", "points": [box[1:3], box[3:]]})
        for box in boxes
    ]
    about = {"imagePath": f"{stem}.jpg", "imageData": None, "imageHeight": H, "imageWidth": W}
    return json.dumps({"version": "5.4.1", "flags": {}, "shapes": shapes} | about, indent=1)


def createml(stem, boxes):
    marks = [
        {"label": n, "coordinates": {"x": (a + c) / 2, "y": (b + d) / 2, "width": c - a, "height": d - b}}
        for n, a, b, c, d in boxes
    ]
    return {"image": f"{stem}.jpg", "verified": False, "annotations": marks}


@dataset
def voc_with_paired_lists(folder):
    """PaddleDetection's lists, whose lines give an image and its XML file."""
    found = pictures(folder / "images")
    for stem, boxes in found.items():
        put(folder / "annotations" / f"{stem}.xml", voc(stem, boxes))
    stems = list(found)
    for name, part in ("train", stems[:10]), ("valid", stems[10:]):
        put(folder / f"{name}.txt", lines(f"./images/{stem}.jpg ./annotations/{stem}.xml" for stem in part))
    put(folder / "label_list.txt", lines(NAMES))
    return answer(found, stems[10:])


@dataset
def unlabelled_test_half(folder):
    """As in Oxford-IIIT Pet, only the images in trainval.txt have XML, though all show objects."""
    found = pictures(folder / "images", 24)
    stems = list(found)
    for stem in stems[:12]:
        put(folder / "annotations" / "xmls" / f"{stem}.xml", voc(stem, found[stem]))
    for name, part in ("trainval", stems[:12]), ("test", stems[12:]):
        put(folder / "annotations" / f"{name}.txt", lines(f"{stem} 1 1 1" for stem in part))
    return answer({stem: found[stem] for stem in stems[:12]})


@dataset
def labelimg_some_saved_as_createml(folder):
    """labelImg's format button was clicked part of the way through."""
    found = pictures(folder)
    for index, (stem, boxes) in enumerate(found.items()):
        if index < 10:
            put(folder / f"{stem}.txt", yolo(boxes))
        else:
            put(folder / f"{stem}.json", json.dumps([createml(stem, boxes)]))
    put(folder / "classes.txt", lines(NAMES))
    return answer(found)


@dataset
def numbered_class_list(folder):
    """Each name has its id in front, as in Frigate's label maps."""
    found = pictures(folder / "images")
    for stem, boxes in found.items():
        put(folder / "labels" / f"{stem}.txt", yolo(boxes))
    put(folder / "labels.txt", lines(f"{index}  {name}" for index, name in enumerate(NAMES)))
    return answer(found)


@dataset
def cvat_yolo_export_and_own_photos(folder):
    """CVAT's export has no images, and the photos are in a folder beside it."""
    found, export = pictures(folder / "images"), folder / "export"
    for stem, boxes in found.items():
        put(export / "obj_train_data" / f"{stem}.txt", yolo(boxes))
    put(export / "train.txt", lines(f"data/obj_train_data/{stem}.jpg" for stem in found))
    put(export / "obj.names", lines(NAMES))
    put(
        export / "obj.data", "classes = 2\ntrain = data/train.txt\nnames = data/obj.names\nbackup = backup/\n"
    )
    return answer(found)


@dataset
def dota_rows(folder):
    """Each row has four corners in pixels, a name and a flag."""
    train, valid = (
        pictures(folder / part / "images", *span, 20)
        for part, span in (("train", (10, 0)), ("valid", (4, 10)))
    )
    for part, found in ("train", train), ("valid", valid):
        for stem, boxes in found.items():
            rows = (
                " ".join(f"{x:.1f} {y:.1f}" for x, y in outline(box, 20)) + f" {box[0]} 0" for box in boxes
            )
            put(folder / part / "labelTxt" / f"{stem}.txt", lines(rows))
    put(folder / "data.yaml", "train: train/images\nval: valid/images\nnc: 2\nnames: [bolt, washer]\n")
    return answer(train | valid, valid, 20)


@dataset
def cvat_track_id_column(folder):
    """CVAT's export of tracks ends each row with a whole number."""
    found = pictures(folder / "images" / "train")
    for stem, boxes in found.items():
        rows = (f"{yolo_row(box)} {track}" for track, box in enumerate(boxes, 3))
        put(folder / "labels" / "train" / f"{stem}.txt", lines(rows))
    put(folder / "train.txt", lines(f"data/images/train/{stem}.jpg" for stem in found))
    put(folder / "data.yaml", "names:\n  0: bolt\n  1: washer\npath: .\ntrain: train.txt\n")
    return answer(found)


@dataset
def mot_ground_truth(folder):
    """One text file labels a whole sequence."""
    found = {f"{frame:06}": picture(folder / "img1" / f"{frame:06}.jpg", frame) for frame in range(1, 16)}
    rows = (
        f"{int(stem)},{track},{a},{b},{c - a},{d - b},1,{NAMES.index(name) + 1},1.0"
        for stem, boxes in found.items()
        for track, (name, a, b, c, d) in enumerate(boxes, 1)
    )
    put(folder / "gt" / "gt.txt", lines(rows))
    put(folder / "gt" / "labels.txt", lines(NAMES))
    return answer(found)


@dataset
def one_list_of_all_boxes(folder):
    """Each image has one line, with all its boxes."""
    train, valid = pictures(folder / "train", 10), pictures(folder / "valid", 4, 10)
    for part, found in ("train", train), ("valid", valid):
        rows = (
            f"{stem}.jpg " + " ".join(",".join(map(str, (*box[1:], NAMES.index(box[0])))) for box in boxes)
            for stem, boxes in found.items()
        )
        put(folder / part / "_annotations.txt", lines(rows))
        put(folder / part / "_classes.txt", lines(NAMES))
    return answer(train | valid, valid)


@dataset
def format_labelme_json(folder):
    found = pictures(folder)
    for index, (stem, boxes) in enumerate(found.items()):
        put(folder / f"{stem}.json", labelme(stem, boxes, polygons=index % 3 == 0))
    return answer(found)


@dataset
def format_cvat_xml(folder):
    found, images = pictures(folder / "images"), ""
    for index, (stem, boxes) in enumerate(found.items()):
        marks = "".join(
            f'<box label="{n}" occluded="0" xtl="{a}" ytl="{b}" xbr="{c}" ybr="{d}"/>'
            for n, a, b, c, d in boxes
        )
        images += f'<image id="{index}" name="{stem}.jpg" width="{W}" height="{H}">{marks}</image>\n'
    labels = "".join(f"<label><name>{name}</name></label>" for name in NAMES)
    meta = f"<version>1.1</version><meta><task><labels>{labels}</labels></task></meta>"
    put(folder / "annotations.xml", f"<annotations>{meta}\n{images}</annotations>\n")
    return answer(found)


@dataset
def format_csv(folder):
    found = pictures(folder)
    rows = (",".join(map(str, (f"{stem}.jpg", W, H, *box))) for stem, boxes in found.items() for box in boxes)
    put(folder / "_annotations.csv", "filename,width,height,class,xmin,ymin,xmax,ymax\n" + lines(rows))
    return answer(found)


@dataset
def format_createml(folder):
    found = pictures(folder)
    put(folder / "_annotations.createml.json", json.dumps([createml(*each) for each in found.items()]))
    return answer(found)


@dataset
def format_label_studio_json(folder):
    def result(name, a, b, c, d):
        value = {"x": 100 * a / W, "y": 100 * b / H, "width": 100 * (c - a) / W, "height": 100 * (d - b) / H}
        value |= {"rotation": 0, "rectanglelabels": [name]}
        return {"type": "rectanglelabels", "original_width": W, "original_height": H, "value": value}

    found = pictures(folder / "images")
    tasks = [
        {
            "data": {"image": f"/data/local-files/?d=images/{stem}.jpg"},
            "annotations": [{"result": [result(*b) for b in boxes]}],
        }
        for stem, boxes in found.items()
    ]
    put(folder / "project-1.json", json.dumps(tasks))
    return answer(found)


@dataset
def format_via_json(folder):
    def region(name, a, b, c, d):
        shape = {"name": "rect", "x": a, "y": b, "width": c - a, "height": d - b}
        return {"shape_attributes": shape, "region_attributes": {"kind": name}}

    found, records = pictures(folder), {}
    for stem, boxes in found.items():
        size = (folder / f"{stem}.jpg").stat().st_size
        records[f"{stem}.jpg{size}"] = {
            "filename": f"{stem}.jpg",
            "size": size,
            "regions": [region(*b) for b in boxes],
        }
    put(folder / "via_region_data.json", json.dumps(records))
    return answer(found)
