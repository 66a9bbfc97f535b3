"""What each labelling program means by its shapes, flags and names."""

import base64
import json

import pytest

from darknet_py.dataset.opening import open_dataset
from darknet_py.errors import DarknetError
from tests.dataset import programs
from tests.dataset.programs import (
    BOXES,
    cvat_box,
    cvat_file,
    labelme_file,
    pictures,
    put,
    read,
    studio_annotation,
    studio_task,
    studio_value,
    write,
)

BOLT, WASHER = BOXES["000001"]


@pytest.fixture
def read_files(tmp_path):
    def read_files(files, stems=BOXES):
        pictures(tmp_path / "img1", stems)
        put(tmp_path, files)
        return read(tmp_path)[0]

    return read_files


@pytest.mark.parametrize(
    ("program", "place"),
    [
        ("labelme", "shape 2"),
        ("createml", "image 1, box 2"),
        ("cvat_images", "000001.jpg, shape 2"),
        ("cvat_video", "track 1, frame 0"),
        ("label_studio", "task 1, region 2"),
        ("via2", "000001.jpg, region 2"),
        ("vott", 3),
        ("mot", 2),
        ("dota", 4),
    ],
)
def test_each_box_knows_where_it_is_written(tmp_path, program, place):
    path = write(tmp_path, program)
    with open_dataset(tmp_path) as dataset:
        assert (dataset.samples[0].label_file, dataset.samples[0].places[1]) == (path.resolve(), place)


@pytest.mark.parametrize("program", ["createml", "cvat_images", "label_studio", "via2", "vott"])
def test_the_one_file_may_be_given(tmp_path, program):
    assert read(write(tmp_path, program))[0] == BOXES


def test_labelme_shapes(read_files):
    def shape(kind, *points, label="bolt", group=None):
        return {"label": label, "shape_type": kind, "points": points, "group_id": group}

    shapes = [
        shape("circle", [50, 50], [53, 54]),
        shape("rotation", [20, 10], [30, 20], [20, 30], [10, 20]),
        shape("polygon", [100, 10], [110, 10], [105, 20], group=0),
        shape("polygon", [130, 30], [140, 30], [135, 40], group=0),
        shape("rectangle", [60, 60], [70, 70], group=0),
        shape("linestrip", [150, 50], [190, 50], [190, 90], [152, 52]),
        shape("linestrip", [0, 0], [50, 10], [90, 90]),
        shape("point", [5, 5]),
        shape("polygon", [0, 0], [9, 0], [9, 9], label="__ignore__"),
    ]
    corners = (45, 45, 55, 55), (10, 10, 30, 30), (100, 10, 140, 40), (60, 60, 70, 70), (150, 50, 190, 90)
    assert read_files({"img1/a.json": labelme_file(shapes)}, "a") == {
        "a": [("bolt", *each) for each in corners]
    }


def test_labelme_files_that_hold_their_images(tmp_path):
    write(tmp_path, "labelme")
    for path in tmp_path.glob("img1/*.json"):
        image = path.with_suffix(".jpg")
        content = json.loads(path.read_text()) | {"imageData": base64.b64encode(image.read_bytes()).decode()}
        path.write_text(json.dumps(content))
        image.unlink()
    assert read(tmp_path) == (BOXES, "")
    assert not list(tmp_path.rglob("*.jpg"))


def test_cvat_shapes(read_files):
    shapes = [
        cvat_box(("bolt", 20, 40, 80, 60), 'rotation="90" occluded="1"'),
        '<ellipse label="bolt" cx="100" cy="50" rx="40" ry="30" rotation="45"/>',
        '<mask label="bolt" rle="0, 200" left="5" top="6" width="20" height="10"/>',
        '<polygon label="bolt" points="100,10;110,10;105,20" group_id="2"/>',
        '<polygon label="bolt" points="130,30;140,30;135,40" group_id="2"/>',
        '<skeleton label="person"><points label="nose" points="4,4"/></skeleton><tag label="day"/>',
    ]
    only_points = '<image name="b.jpg"><points label="bolt" points="4,4"/></image>'
    boxes = read_files(cvat_file(f'<image name="a.jpg">{"".join(shapes)}</image>{only_points}'), "ab")
    corners = (40, 20, 60, 80), (64.6, 14.6, 135.4, 85.4), (5, 6, 25, 16), (100, 10, 140, 40)
    assert boxes == {"a": [("bolt", *each) for each in corners]}


def test_cvat_subsets_that_share_a_name(tmp_path):
    for subset in "Train", "Validation":
        pictures(tmp_path / "images" / subset, "a")
    pairs = ("Train", BOLT), ("Validation", WASHER)
    labels = "<labels><label><name>washer</name></label><label><name>bolt</name></label></labels>"
    put(
        tmp_path,
        cvat_file(
            "".join(f'<image name="a.jpg" subset="{s}">{cvat_box(b)}</image>' for s, b in pairs), labels
        ),
    )
    with open_dataset(tmp_path) as dataset:
        assert dataset.classes.names == ["washer", "bolt"]
        assert [(each.splits, each.boxes[0, 0]) for each in dataset.samples] == [
            ({"train"}, 1),
            ({"valid"}, 0),
        ]


@pytest.mark.parametrize("program", ["cvat_video", "mot"])
@pytest.mark.parametrize(
    "stems", [["frame_000000", "frame_000001", "frame_000002"], ["clip2_1", "clip2_2", "clip2_3"]]
)
def test_frames_are_found_whether_their_names_count_from_0_or_1(read_files, program, stems):
    assert read_files(programs.WRITERS[program](), stems) == dict(zip(stems, BOXES.values(), strict=True))


def test_cvat_frames_of_a_job_with_a_step(read_files):
    track = f"""<track id="0" label="bolt">{cvat_box(BOLT, 'frame="15"')}</track>"""
    meta = "<start_frame>10</start_frame><stop_frame>20</stop_frame><frame_filter>step=5</frame_filter>"
    boxes = read_files(cvat_file(track, meta), [f"frame_{frame:06}" for frame in (0, 10, 11, 15, 20)])
    assert boxes == {"frame_000010": [], "frame_000015": [BOLT], "frame_000020": []}


def test_frames_that_cannot_be_told_are_refused(read_files):
    with pytest.raises(DarknetError, match="do not tell which frames they are"):
        read_files(programs.cvat_video(), ["dawn", "dusk"])


def test_mot_challenge_leaves_out_what_is_ignored_or_hidden(tmp_path):
    pictures(tmp_path / "MOT17-02" / "img1", ["000001"])
    rows = "1,1,10,20,40,40,1,1,0.5\n1,2,5,5,9,9,0,7,1\n1,3,50,5,9,9,1,1,0\n"
    put(tmp_path, {"MOT17-02/gt/gt.txt": rows, "MOT17-02/det/det.txt": "1,-1,9,9,9,9,0.5,-1,-1,-1\n"})
    boxes, warnings = read(tmp_path)
    assert boxes == {"000001": [("pedestrian", *BOLT[1:])]}
    assert "ignored or wholly hidden, left out (2)" in warnings


@pytest.mark.parametrize(
    ("row", "name"), [("1,1,10,20,40,40,1,4.4,5.5,0", "object"), ("1,1,10,20,40,40,1,0,1", "bolt")]
)
def test_mot_rows_of_2015_and_of_x_anylabeling(read_files, row, name):
    assert read_files({"gt/gt.txt": row, "classes.txt": "bolt"}, ["000001"]) == {
        "000001": [(name, *BOLT[1:])]
    }


def test_label_studio_shapes(read_files):
    place = {"x": 50, "y": 20, "width": 20, "height": 10}
    annotation = studio_annotation(
        place | {"rotation": 90, "rectanglelabels": ["bolt"]},
        {"x": 25, "y": 50, "radiusX": 10, "radiusY": 5, "rotation": 90, "ellipselabels": ["bolt"]},
        {"points": [[5, 5], [10, 5], [10, 30]], "polygonlabels": ["bolt"]},
        {"x": 5, "y": 5, "width": 0.3, "height": 0.3, "keypointlabels": ["tip"]},
        {"format": "rle", "rle": [0, 1], "brushlabels": ["bolt"]},
        {"choices": ["day"]},
        *(place | {"x": 70} | more for more in ({}, {"labels": ["washer"]}, {"text": ["M8"]})),
    )
    boxes = [
        ("bolt", 90, 20, 100, 60),
        ("bolt", 45, 30, 55, 70),
        ("bolt", 10, 5, 20, 30),
        ("washer", 140, 20, 180, 30),
    ]
    assert read_files({"tasks.json": [studio_task("a", annotation)]}, "a") == {"a": boxes}


def test_label_studio_uses_only_what_was_submitted(read_files):
    def made(box, **others):
        return studio_annotation(studio_value(box), **others)

    tasks = [
        studio_task("a", made(BOLT, updated_at="2024-02"), made(WASHER, updated_at="2024-01")),
        studio_task("b", made(BOLT, ground_truth=True), made(WASHER, updated_at="2024-01")),
        studio_task("c", made(BOLT, was_cancelled=True)),
        studio_task("d", predictions=[made(BOLT)], drafts=[made(BOLT)]),
        studio_task("e", studio_annotation(), predictions=[made(BOLT)]),
    ]
    assert read_files({"tasks.json": tasks}, "abcde") == {"a": [BOLT], "b": [BOLT], "e": []}


def test_label_studio_brush_masks_are_refused(read_files):
    brush = studio_annotation({"format": "rle", "rle": [0, 1], "brushlabels": ["bolt"]})
    with pytest.raises(DarknetError, match="task 1: brush masks"):
        read_files({"tasks.json": [studio_task("000001", brush)]})


def via_file(*regions):
    regions = [{"shape_attributes": shape, "region_attributes": about} for shape, about in regions]
    return {"via.json": {"a": {"filename": "a.jpg", "regions": regions}}}


def test_via_shapes_with_no_attribute(read_files):
    shapes = [
        {"name": "circle", "cx": 50, "cy": 50, "r": 5},
        {"name": "ellipse", "cx": 50, "cy": 50, "rx": 20, "ry": 5, "theta": 1.5708},
        {"name": "polyline", "all_points_x": [5, 30, 30, 5], "all_points_y": [5, 5, 20, 5]},
        {"name": "point", "cx": 1, "cy": 1},
    ]
    corners = (45, 45, 55, 55), (45, 30, 55, 70), (5, 5, 30, 20)
    boxes = read_files(via_file(*((shape, {}) for shape in shapes)), "a")
    assert boxes == {"a": [("object", *each) for each in corners]}


def test_via_class_among_several_attributes(read_files):
    shape = programs.via_region(BOLT)["shape_attributes"]
    about = {"name": "the left one", "Type": {"bolt": True, "washer": False}}
    assert read_files(via_file((shape, about)), "a") == {"a": [BOLT]}
    with pytest.raises(DarknetError, match="any could be their class: part, colour"):
        read_files(via_file((shape, {"part": "bolt", "colour": "red"})), "a")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,class,x,y,w,h\na.jpg,bolt,50,50,10,10", "top left corner, or its centre"),
        ("image,xmin,ymin,xmax,ymax,species\na.jpg,1,2,30,40,cat", "may be one of these: species"),
        ('image,class,bbox\na.jpg,bolt,"[1, 2, 30, 40]"', "does not name four columns"),
        ("a.jpg,1,2,3O,40,bolt\na.jpg,1,2,30,40,bolt", "boxes.csv:1: '3O' is not a number"),
        ("image,class,cx,cy,w,h,angle\na.jpg,bolt,50,50,10,10,3", "rotated boxes"),
        ("image,class,xmin,ymin,xmax,ymax\n\na.jpg,bolt,1,2,,40", "boxes.csv:3: it has no xmax"),
        ("image,class,xmin,ymin,xmax,ymax\na.jpg,bolt,1,5,2,30,40", "boxes.csv:2: this row has 7 cells"),
        ("image,class,xmin,ymin,xmax,ymax,score\na.jpg,bolt,1,2,30,40,0.9", "a detector's output"),
    ],
)
def test_tables_that_are_refused(read_files, text, message):
    with pytest.raises(DarknetError, match=message):
        read_files({"boxes.csv": text}, "a")


@pytest.mark.parametrize("ids", ["01", "12"])
def test_a_tables_class_ids_are_named_by_the_class_list(read_files, ids):
    text = "image,class_id,x1,y1,x2,y2\na.jpg,{},10,20,50,60\na.jpg,{},120,5,180,45".format(*ids)
    assert read_files({"boxes.csv": text, "classes.txt": "bolt\nwasher"}, "a") == {"a": [BOLT, WASHER]}


def test_a_class_id_past_the_list_is_refused(read_files):
    with pytest.raises(DarknetError, match=r"all.txt:1: the class is 2, but .* from 0 to 1"):
        read_files({"all.txt": "a.jpg 1,2,30,40,2", "_classes.txt": "bolt\nwasher"}, "a")


@pytest.mark.parametrize(
    "body",
    [
        "<polygon><x1>10</x1><y1>20</y1><x2>50</x2><y2>25</y2><x3>30</x3><y3>60</y3></polygon>",
        "<polygon><pt><x>10</x><y>20</y></pt><pt><x>50</x><y>25</y></pt><pt><x>30</x><y>60</y></pt></polygon>",
        "<robndbox><x_left_top>10</x_left_top><y_left_top>20</y_left_top><x_right_top>50</x_right_top>"
        "<y_right_top>25</y_right_top><x_left_bottom>30</x_left_bottom><y_left_bottom>60</y_left_bottom></robndbox>",
    ],
)
def test_corners_in_voc(read_files, body):
    assert read_files({"img1/a.xml": programs.voc_file(("bolt", body))}, "a") == {"a": [BOLT]}


@pytest.mark.parametrize("row", ["0 41 0.15 0.4 0.2 0.4", "0 0.05 0.2 0.25 0.2 0.25 0.6 0.05 0.6 41"])
def test_a_track_id_after_the_class_or_after_a_rotated_box(read_files, row):
    assert read_files({"img1/a.txt": row, "classes.txt": "bolt"}, "a") == {"a": [BOLT]}


def test_coco_with_keys_of_other_formats_is_still_coco(read_files):
    image = {"id": 1, "file_name": "a.jpg", "original_width": 400}
    box = {"image_id": 1, "category_id": 1, "bbox": [10, 20, 40, 40]}
    coco = {"images": [image], "annotations": [box], "categories": [{"id": 1, "name": "bolt"}]}
    assert read_files({"all.json": coco}, "a") == {"a": [BOLT]}
