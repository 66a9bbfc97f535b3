import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from darknet_py.project.review.doubts import Doubt, NamedBox
from darknet_py.project.review.page import review_page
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


def test_the_early_weights_have_an_equal_say_unless_weights_are_named(faulty):
    def scores(*weights):
        suspects = json.loads(run("review", "pets", *weights, "--json", "-").stdout)["suspects"]
        return {(Path(each["file"]).name, each["kind"]): each["score"] for each in suspects}

    best, early = (Path(f"pets/backup/model_{suffix}.weights") for suffix in ("best", 2))
    Path("pets/model.cfg").write_text(toy.CFG.replace("[net]", "[net]\nsave_early=2,3"))
    alone = scores()
    early.write_bytes(best.read_bytes())
    assert scores() == alone, "what both doubt is listed once"
    best.write_bytes(best.read_bytes()[:-96] + bytes(96))  # With no filters, it doubts nothing.
    assert scores() == pytest.approx({key: score / 2 for key, score in alone.items()}, abs=1e-4)
    assert not scores(best)


def test_the_page_shows_names_as_text_and_needs_no_other_file(faulty):
    run("review", "pets", "--out", "out")
    pixels = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)
    Image.fromarray(pixels).resize((600, 400)).save(name := "&lt;b&gt;'.png")
    box = NamedBox(NAME, [0.5, 0.5, 0.2, 0.4], None)
    Path("long.html").write_bytes(review_page([Doubt(name, "nothing", 0.5, box, None, name, 7)] * 1000, 1))
    with chromium() as browser:
        browser.get(Path("out/review.html").absolute().as_uri())
        cards = [each.text for each in browser.find_elements("tag name", "article")]
        assert len(cards) == 4 and any(
            f"{NAME} looks like blue" in text and "1.txt:4" in text for text in cards
        )
        assert browser.title == "Labels to look at"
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
        assert f"{name}:7" in last.text
        assert (outline.rect["y"] - image.rect["y"], outline.rect["height"]) == pytest.approx(
            (80, 160), abs=2
        )
        assert not browser.execute_script("return performance.getEntriesByType('resource')")
