import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from selenium.webdriver.support.select import Select

from darknet_py import evaluate, review
from darknet_py.project.review.page import review_page
from darknet_py.project.review.suspect import NamedBox, Suspect
from tests.browser import chromium
from tests.cli.running import run
from tests.inference import toy
from tests.project.importers.seen import contents

NAME = "<img src=x onerror=\"document.title='run'\">&amp;"


@pytest.fixture
def faulty(tmp_path, monkeypatch):
    """Twelve images with a square of each colour. The first four each have one kind of fault."""
    monkeypatch.chdir(tmp_path)
    folder = toy.write_trained(
        Path("pets"), [NAME, "green", "blue"], valid=range(1, 12, 2), train=range(0, 12, 2)
    )
    for number in range(12):
        squares = [(kind, kind, (number + kind) % 3) for kind in range(3)]
        Image.fromarray(toy.picture(squares)).save(folder / f"images/{number}.png")
        _, x, y = squares[2]
        wrong = [[], [(0, x, y)], [(2, x + 0.4, y)], [squares[2], (1, 3, 3)]]
        (folder / f"images/{number}.txt").write_text(
            "\n" + toy.labels(squares[:2] + [*wrong, squares[2:]][min(number, 4)])
        )


@pytest.mark.parametrize("data", [[], ["pets/images"]], ids=["its lists", "a folder"])
def test_each_kind_of_fault_is_found_with_its_line_and_nothing_is_changed(faulty, data):
    before = contents(Path("pets"))
    suspects = json.loads(run("review", "pets", *data, "--json", "-").stdout)["suspects"]
    found = {Path(each["file"]).name: (each["kind"], each["line"]) for each in suspects}
    assert found == {
        "0.txt": ("missing", None),
        "1.txt": ("wrong_class", 4),
        "2.txt": ("off", 4),
        "3.txt": ("nothing", 5),
    }
    assert [each["score"] for each in suspects] == sorted((each["score"] for each in suspects), reverse=True)
    assert len(suspects) == 4 and contents(Path("pets")) == before


def test_early_weights_have_a_say_as_far_as_they_have_learnt_unless_weights_are_named(faulty):
    def scores(*weights):
        suspects = json.loads(run("review", "pets", *weights, "--json", "-").stdout)["suspects"]
        return {(Path(each["file"]).name, each["kind"]): each["score"] for each in suspects}

    best, early = (Path(f"pets/backup/model_{suffix}.weights") for suffix in ("best", 2))
    Path("pets/model.cfg").write_text(toy.CFG.replace("[net]", "[net]\nsave_early=2,3"))
    alone = scores()
    early.write_bytes(best.read_bytes())
    assert scores() == alone, "what both doubt is listed once"
    weights = best.read_bytes()
    early.write_bytes(weights[:20] + np.float32([0, 0, 0, 0, 9, 9, 9, 9]).tobytes() + bytes(96))
    assert scores(early), "with no filters, it sees every class in every cell"
    assert scores() == pytest.approx(alone, rel=0.1), "and that adds no suspect"
    early.write_bytes(weights)
    best.write_bytes(weights[:-96] + bytes(96))  # It sees nothing.
    assert scores() == pytest.approx(alone, abs=1e-4)
    assert not scores(best)


def write_voc(folder, scenes):
    for name, squares in scenes.items():
        box = "<object><name>{}</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
        objects = "".join(box.format(*corners(*each)) + "</bndbox></object>" for each in squares)
        (folder / f"{name}.xml").write_text(
            f"<annotation><filename>{name}.png</filename>{objects}</annotation>"
        )


def write_coco(folder, scenes):
    images = [{"id": name, "file_name": f"{name}.png", "width": 64, "height": 64} for name in scenes]
    annotations = [
        {"id": 100 * name + row, "image_id": name, "category_id": kind, "bbox": [16 * x, 16 * y, 16, 16]}
        for name, squares in scenes.items()
        for row, (kind, x, y) in enumerate(squares)
    ]
    categories = [{"id": kind, "name": name} for kind, name in enumerate(toy.NAMES)]
    (folder / "all.json").write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )


def write_kitti(folder, scenes):
    for name, squares in scenes.items():
        rows = ["{} 0 0 0 {} {} {} {} 1 1 1 1 1 1 0\n".format(*corners(*each)) for each in squares]
        (folder / f"{name}.txt").write_text(
            "DontCare -1 -1 -10 50 50 60 60 -1 -1 -1 -1 -1 -1 -10\n" + "".join(rows)
        )


def write_yolo(folder, scenes):
    (folder / "classes.txt").write_text("\n".join([*toy.NAMES, "other"]))
    for name, squares in scenes.items():
        (folder / f"{name}.txt").write_text("3 0.9 0.9 0.1 0.1\n\n" + toy.labels(squares))


def corners(kind, x, y):
    return toy.NAMES[kind], 16 * x, 16 * y, 16 * x + 16, 16 * y + 16


@pytest.mark.parametrize("source", ["d", "d.zip"])
@pytest.mark.parametrize(
    ("write", "place"),
    [
        (write_yolo, "5.txt:6"),
        (write_kitti, "5.txt:5"),
        (write_voc, "5.xml, object 4"),
        (write_coco, "all.json, annotation 503"),
    ],
)
def test_a_suspect_leads_to_its_very_label_though_another_has_the_same_box(
    tmp_path, monkeypatch, write, place, source
):
    monkeypatch.chdir(toy.write_project(tmp_path))
    (folder := Path("d")).mkdir()
    scenes = {number: [(kind, kind, (number + kind) % 3) for kind in range(3)] for number in range(9)}
    for number, squares in scenes.items():
        Image.fromarray(toy.picture(squares)).save(folder / f"{number}.png")
    scenes[5].append((1, *scenes[5][0][1:]))
    write(folder, scenes)
    shutil.make_archive("d", "zip", "d")
    result = review("toy.cfg", source, "toy.weights")
    assert [(Path(each.place), Path(each.image), each.label.name) for each in result.suspects] == [
        (Path(source, place), Path(source, "5.png"), "green")
    ]
    assert result._repr_html_().count("<img") == 1
    worst = evaluate("toy.cfg", source, "toy.weights", out="out").classes[1].worst
    assert worst == (str(Path(source, "5.png")),) and worst[0] in Path("out/worst.csv").read_text()


def test_an_image_with_no_label_file_is_its_own_place(faulty):
    Path("pets/images/11.txt").unlink()
    suspects = review("pets", "pets/images").suspects
    assert {Path(each.file).name for each in suspects if each.image.endswith("11.png")} == {"11.png"}
    assert all(Path(each.file).is_file() for each in suspects)


def test_the_page_shows_names_as_text_and_needs_no_other_file(faulty):
    run("review", "pets", "--out", "out")
    pixels = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)
    Image.fromarray(pixels).resize((600, 400)).save(name := "&lt;b&gt;  '.png")
    box = NamedBox(NAME, [0.5, 0.5, 0.2, 0.4], None)
    Path("long.html").write_bytes(
        review_page([(Suspect(name, "nothing", 0.5, box, None, name, 7), Path(name))] * 1000, 1, cut=True)
    )
    with chromium() as browser:
        browser.get(Path("out/review.html").absolute().as_uri())
        cards = [each.text for each in browser.find_elements("tag name", "article")]
        assert len(cards) == 4 and any(
            f"{NAME} looks like blue" in text and "1.txt:4" in text for text in cards
        )
        assert browser.title == "Labels to look at" and "The list stops" not in browser.page_source
        Select(browser.find_element("id", "kind")).select_by_visible_text("Missing (1)")
        browser.refresh()
        (card,) = filter(None, (each.text for each in browser.find_elements("tag name", "article")))
        assert "blue has no label" in card and " 2 0.6250 0.6250 0.2500 0.2500" in card
        browser.get(Path("long.html").absolute().as_uri())
        last = browser.find_elements("tag name", "article")[999]
        browser.execute_script("arguments[0].scrollIntoView()", last)
        image, outline = (last.find_element("css selector", each) for each in ("img", "figure div"))
        assert (
            browser.execute_script(
                "return arguments[0].decode().then(() => arguments[0].naturalWidth)", image
            )
            == 320
        )
        assert f"{name}:7" in last.text and "The list stops at 1000" in browser.page_source
        assert browser.execute_script("return arguments[0].querySelector('h2 bdi').textContent", last) == NAME
        assert (outline.rect["y"] - image.rect["y"], outline.rect["height"]) == pytest.approx(
            (80, 160), abs=2
        )
        assert not browser.execute_script("return performance.getEntriesByType('resource')")
        browser.execute_script("scrollTo(0, 20000)")
        browser.refresh()
        assert browser.execute_script("return scrollY") == pytest.approx(20000, abs=500)
