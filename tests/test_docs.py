"""The manual's links lead somewhere, and its Python examples run as they stand."""

import re
import shutil
from pathlib import Path

import cv2
import pytest
from PIL import Image

from tests.cli.running import run
from tests.inference import toy

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES = [*MANUAL, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md"]
LOOP = ROOT / "docs/notebook.md"
CODE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
EXAMPLES = {
    f"{page.name}-{number}": code
    for page in MANUAL
    if page != LOOP
    for number, code in enumerate(CODE.findall(page.read_text("utf-8")))
}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    broken = []
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert not broken


def test_the_source_names_only_pages_that_exist():
    named = {
        page
        for folder in ("darknet_py", "benchmarks")
        for path in (ROOT / folder).rglob("*.py")
        for page in re.findall(r"docs/[\w-]+\.md", path.read_text("utf-8"))
    }
    assert named and all((ROOT / page).is_file() for page in named)


@pytest.fixture
def pets(tmp_path, monkeypatch):
    """The files that the examples name."""
    monkeypatch.chdir(toy.write_project(tmp_path))
    for name in "dnn", "dnn_DetectionModel":  # So that they are put back.
        monkeypatch.setattr(cv2, name, getattr(cv2, name))
    Path("pets.cfg").write_text(toy.CFG.replace("16", "104").replace("64", "416"))
    Path("train.txt").write_text("images/b.png\nimages/c.png\n")
    Path("valid.txt").write_text("images/a.png\n")
    Path("pets.data").write_text("classes = 3\ntrain = train.txt\nvalid = valid.txt\nnames = pets.names\n")
    for copy in "pets.weights", "yolov4-tiny.conv.29":
        shutil.copy("toy.weights", copy)
    shutil.copy("toy.names", "pets.names")
    Image.fromarray(toy.picture(toy.SCENES["a"], cell=104)).save("garden.jpg", quality=100, subsampling=0)
    video = cv2.VideoWriter("shop.mp4", cv2.VideoWriter.fourcc(*"mp4v"), 10, (416, 416))
    for _ in range(4):
        video.write(cv2.imread("garden.jpg"))
    video.release()
    for suffix in "onnx", "param":
        run("export", "pets.cfg", "pets.weights", f"pets.{suffix}")


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_example_runs(name, pets, capsys):
    before = set(Path().iterdir())
    exec(EXAMPLES[name], {})
    printed = capsys.readouterr().out
    assert printed or set(Path().iterdir()) > before
    if re.search("garden.jpg|shop.mp4", EXAMPLES[name]):
        assert "red" in printed and "blue" in printed and "green" not in printed


@pytest.mark.slow
def test_the_loop_runs_on_bccd_in_python_alone(real, mirror, tmp_path, monkeypatch):
    """The runs are short and small, and their length does not depend on the machine's speed."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(real / "bccd", "bccd", copy_function=shutil.copyfile)
    Path("new-photos").mkdir()
    for image in sorted(Path("bccd/images").glob("*.jpg"))[:4]:
        Image.open(image).rotate(180).save(Path("new-photos", image.name))
    code = "\n".join(CODE.findall(LOOP.read_text("utf-8")))
    code = code.replace('time="10m"', "size=(256, 192)").replace("train(first", "train(first, iterations=80")
    exec(code.replace("train(second", "train(second, iterations=10"), names := {})
    assert names["score"].map > 0.3 and names["score"].images == 72 <= names["comparison"].images
    added = names["mended"].read_text().splitlines()[-1].split()
    (carried,) = Path("cells2").glob(f"dataset-*/*/{names['mended'].name}")
    assert carried.read_text().splitlines()[-1].split()[:1] == added[:1]
    assert len(carried.read_text().splitlines()) == len(names["mended"].read_text().splitlines())
    assert names["evaluate"]("cells2.onnx", "bccd", include_seen=False).images == 72
    assert len(list(Path("cells2").glob("dataset-*/*/*.jpg"))) == 364 + 4
