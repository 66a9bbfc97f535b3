"""Writes one set of photos and boxes in the layout of each labelling program."""

import json
import zipfile
from typing import NamedTuple

import cv2
import numpy as np

NAMES = ["ant", "bee", "cow"]


class Photo(NamedTuple):
    name: str
    content: bytes
    size: tuple[int, int]
    boxes: np.ndarray  # As Darknet's rows.
    split: str

    @property
    def stem(self):
        return self.name.rpartition(".")[0]

    @property
    def corners(self):
        centres, halves = self.boxes[:, 1:3] * self.size, self.boxes[:, 3:] * self.size / 2
        rows = np.hstack([centres - halves, centres + halves]).round(2).tolist()
        return list(zip(self.boxes[:, 0].astype(int).tolist(), rows, strict=True))

    @property
    def rows(self):
        return "".join(f"{c:.0f} {x:.6f} {y:.6f} {w:.6f} {h:.6f}\n" for c, x, y, w, h in self.boxes)


def picture(seed, size=(64, 48), suffix=".jpg"):
    pixels = np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), np.uint8)
    return cv2.imencode(suffix, pixels)[1].tobytes()


def generated(count=10):
    rng, photos = np.random.default_rng(0), []
    for index in range(count):
        size, many = (64 + 3 * index, 48), 0 if index == 1 else 1 + index % 3
        classes = (index + np.arange(many)) % 3
        boxes = np.column_stack([classes, rng.uniform(0.3, 0.7, (many, 2)), rng.uniform(0.1, 0.4, (many, 2))])
        photos.append(
            Photo(f"p{index}.jpg", picture(index, size), size, boxes, "valid" if index > 6 else "train")
        )
    return photos


def save(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def zipped(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def lines(items):
    return "".join(f"{item}\n" for item in items)


def text_labels(photos, images, labels=None):
    """The folders may have {} for the split."""
    files = {f"{images}/{each.name}".format(each.split): each.content for each in photos}
    return files | {f"{labels or images}/{each.stem}.txt".format(each.split): each.rows for each in photos}


def listed(photos, split, prefix):
    return lines(prefix + each.name for each in photos if each.split == split)


def darknet(photos, names):
    data = f"classes = {len(names)}\ntrain = train.txt\nvalid = test.txt\nnames = my.names\nbackup = backup\n"
    lists = {"train.txt": listed(photos, "train", "images/"), "test.txt": listed(photos, "valid", "images/")}
    return text_labels(photos, "images") | lists | {"my.data": data, "my.names": lines(names)}


def roboflow_darknet(photos, names):
    class_lists = {f"{split}/_darknet.labels": "\n".join(names) for split in ("train", "valid")}
    return text_labels(photos, "{}") | class_lists | {"README.roboflow.txt": "Exported today.\n"}


def cvat_yolo(photos, names):
    data = f"classes = {len(names)}\nTrain = data/Train.txt\nValidation = data/Validation.txt\n"
    files = {"obj.data": f"{data}names = data/obj.names\nbackup = backup/\n", "obj.names": lines(names)}
    for split, subset in ("train", "Train"), ("valid", "Validation"):
        files |= text_labels([each for each in photos if each.split == split], f"obj_{subset}_data")
        files[f"{subset}.txt"] = listed(photos, split, f"data/obj_{subset}_data/")
    return files


def labelimg(photos, names):
    return text_labels(photos, "photos") | {"photos/classes.txt": lines(names)}


def yolo_mark(photos, names):
    data = f"classes= {len(names)}\r\ntrain  = data/train.txt\r\nvalid  = data/train.txt\r\n"
    data += "names = data/obj.names"
    files = {"data/obj.data": data, "data/obj.names": lines(names)}
    return (
        files
        | text_labels(photos, "data/img")
        | {"data/train.txt": lines(f"data/img/{p.name}" for p in photos)}
    )


def darkmark(photos, names):
    home = "/home/someone/nn/zoo"
    data = f"classes = {len(names)}\ntrain = {home}/zoo_train.txt\nvalid = {home}/zoo_valid.txt\n"
    files = {"zoo.data": f"{data}names = {home}/zoo.names\nbackup = {home}\n", "zoo.names": lines(names)}
    files |= {f"zoo_{split}.txt": listed(photos, split, f"{home}/set_01/") for split in ("train", "valid")}
    files |= {f"set_01/{each.stem}.json": '{"completely_empty": false, "mark": []}' for each in photos}
    return files | text_labels(photos, "set_01") | text_labels(photos[:2], "darkmark_image_cache/resize")


def label_studio_yolo(photos, names):
    notes = {"categories": [{"id": index, "name": name} for index, name in enumerate(names)], "info": {}}
    return text_labels(photos, "images", "labels") | {
        "classes.txt": lines(names),
        "notes.json": json.dumps(notes),
    }


def ultralytics(photos, names):
    text = "path: ../datasets/zoo\ntrain: images/train\nval: images/valid\ntest:  # optional\nnames:\n"
    text += lines(f"  {index}: {name}" for index, name in enumerate(names))
    return text_labels(photos, "images/{}", "labels/{}") | {"zoo.yaml": text}


def ultralytics_lists(photos, names):
    files = {f"{split}.txt": listed(photos, split, "./images/") for split in ("train", "valid")}
    text = f"train: [train.txt]\nval: valid.txt\nnames: {names}\n"
    return files | text_labels(photos, "images", "labels") | {"data.yaml": text}


def roboflow_polygons(photos, names):
    text = "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n\n"
    text += f"nc: {len(names)}\nnames: {names}\n"
    files = text_labels(photos, "{}/images", "{}/labels") | {"data.yaml": text}
    for each in photos:
        diamonds = (
            (c, x - w / 2, y, x, y - h / 2, x + w / 2, y, x, y + h / 2) for c, x, y, w, h in each.boxes
        )
        files[f"{each.split}/labels/{each.stem}.txt"] = lines(
            " ".join(f"{v:.7g}" for v in row) for row in diamonds
        )
    return files


def voc_xml(filename, size, objects, extra=""):
    """``objects`` are pairs of a name and corners."""
    box = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
    body = lines(
        f"<object>{extra}<name>{name}</name>{box.format(*corners)}</object>" for name, corners in objects
    )
    sides = "<size><width>{}</width><height>{}</height><depth>3</depth></size>".format(*size)
    return f"<annotation>\n<filename>{filename}</filename>\n{sides}\n{body}</annotation>\n"


def voc(photos, names, images="VOC/JPEGImages", labels="VOC/Annotations", first=0):
    files = {f"{images}/{each.name}".format(each.split): each.content for each in photos}
    for each in photos:
        objects = [(names[class_id], np.add(corners, first)) for class_id, corners in each.corners]
        files[f"{labels}/{each.stem}.xml".format(each.split)] = voc_xml(each.name, each.size, objects)
    if images != labels:
        for name, splits in ("train", ["train"]), ("val", ["valid"]), ("trainval", ["train", "valid"]):
            files[f"VOC/ImageSets/Main/{name}.txt"] = lines(
                each.stem for each in photos if each.split in splits
            )
        files["VOC/ImageSets/Main/train_train.txt"] = lines(f"{each.stem} -1" for each in photos)
    return files


def roboflow_voc(photos, names):
    return voc(photos, names, "{}", "{}")


def coco_json(photos, names, ids, prefix="", heading=()):
    categories = [
        {"id": id_, "name": name, "supercategory": "zoo"} for id_, name in zip(ids, names, strict=True)
    ]
    content = {"images": [], "annotations": [], "categories": [*heading, *categories]}
    for index, each in enumerate(photos):
        width, height = each.size
        content["images"].append(
            {"id": index, "file_name": prefix + each.name, "width": width, "height": height}
        )
        for class_id, (left, top, right, bottom) in each.corners:
            box = {"bbox": [left, top, right - left, bottom - top], "iscrowd": 0, "segmentation": []}
            content["annotations"].append({"image_id": index, "category_id": ids[class_id]} | box)
    return json.dumps(content, indent=1)


def coco(photos, names):
    files = {}
    for split, subset in ("train", "train2017"), ("valid", "val2017"):
        chosen = [each for each in photos if each.split == split]
        files |= {f"{subset}/{each.name}": each.content for each in chosen}
        files[f"annotations/instances_{subset}.json"] = coco_json(chosen, names, [2, 10, 90])
        files[f"annotations/captions_{subset}.json"] = coco_json(chosen[:1], names, [1, 2, 3])
    return files


def roboflow_coco(photos, names):
    files = {f"{each.split}/{each.name}": each.content for each in photos}
    heading = [{"id": 0, "name": "zoo", "supercategory": "none"}]
    for split in "train", "valid":
        chosen = [each for each in photos if each.split == split]
        files[f"{split}/_annotations.coco.json"] = coco_json(chosen, names, [1, 2, 3], heading=heading)
    return files


def cvat_coco(photos, names):
    files = {f"images/default/{each.name}": each.content for each in photos}
    return files | {"annotations/instances_default.json": coco_json(photos, names, ["1", "2", "3"])}


def label_studio_coco(photos, names):
    files = {f"images/{each.name}": each.content for each in photos}
    return files | {"result.json": coco_json(photos, names, [0, 1, 2], prefix="..\\..\\media\\upload\\1\\")}


WITH_SPLITS = [
    darknet,
    roboflow_darknet,
    cvat_yolo,
    darkmark,
    ultralytics,
    ultralytics_lists,
    roboflow_polygons,
]
WITH_SPLITS += [voc, roboflow_voc, coco, roboflow_coco]
FORMATS = [*WITH_SPLITS, labelimg, yolo_mark, label_studio_yolo, cvat_coco, label_studio_coco]
