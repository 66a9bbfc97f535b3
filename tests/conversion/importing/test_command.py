"""``import`` as a command, and YOLOX wherever a published model or starting weights go."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from darknet_py import DarknetError, Detector, import_model
from darknet_py.conversion import int8
from darknet_py.conversion.build import to_onnx
from darknet_py.conversion.checking import probe_image
from darknet_py.conversion.files import outputs_of
from darknet_py.conversion.importing import converted, start
from darknet_py.conversion.variants import at_opset
from darknet_py.formats.shipped import find_cfg
from darknet_py.layers.architecture import Architecture
from darknet_py.project.recipe.base import choose_base
from darknet_py.runtime import pretrained
from darknet_py.runtime.model import Model
from darknet_py.runtime.pretrained import find_weights
from tests.cli.running import run
from tests.conversion.importing.graphs import Graph

SUFFIXES = ".cfg", ".weights", ".names"


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(start, "cache_root", lambda: tmp_path / "cache")
    Graph().save("m.onnx")
    Graph(classes=2, seed=1).save("other.onnx")


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def test_the_command_writes_a_detector_with_its_names():
    Path("given.txt").write_bytes(b"\xef\xbb\xbfcat\r\ncaf\xc3\xa9\r\ndog\r\n\r\n")
    printed = run("import", "m.onnx", "pets.cfg", "--names", "given.txt").stdout
    assert "Saved pets.cfg, pets.weights and pets.names" in printed and "BGR from 0 to 255" in printed
    assert Detector("pets.cfg", "pets.weights", device="reference").names == ["cat", "café", "dog"]


def test_names_are_numbers_or_cocos_unless_they_are_given():
    assert import_model("m.onnx", "a.cfg").classes == ["0", "1", "2"]
    assert import_model(Graph(classes=80).save("coco.onnx"), "a.cfg").classes[:2] == ["person", "bicycle"]
    before = contents()
    for names, cause in (["cat"], "3"), (["a", "b\nc", "d"], "one line"):
        with pytest.raises(DarknetError, match=cause):
            import_model("m.onnx", "a.cfg", names=names)
    assert contents() == before


def test_an_earlier_import_is_replaced():
    import_model("m.onnx", "a.cfg")
    import_model("other.onnx", "a.cfg")
    import_model("other.onnx", "b.cfg")
    assert all(contents()[f"a{suffix}"] == contents()[f"b{suffix}"] for suffix in SUFFIXES)


@pytest.mark.parametrize("earlier", [False, True], ids=["somebody-elses", "changed-since"])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_no_other_file_is_replaced(suffix, earlier):
    if earlier:
        import_model("m.onnx", "a.cfg")
    with Path(f"a{suffix}").open("ab") as file:
        file.write(b"# mine\n")
    before = contents()
    with pytest.raises(DarknetError, match=f"a{suffix}: .*not replaced"):
        import_model("other.onnx", "a.cfg")
    assert contents() == before


def test_a_names_file_that_is_given_in_its_place_stays_the_users():
    Path("a.names").write_bytes(mine := b"cat\r\nowl\r\ndog")
    for _ in range(2):
        import_model("m.onnx", "a.cfg", names="a.names")
    with pytest.raises(DarknetError, match="Give it as --names"):
        import_model("m.onnx", "a.cfg")
    assert Path("a.names").read_bytes() == mine


@pytest.mark.parametrize(
    ("model", "out", "cause"),
    [
        ("m.onnx", "other.onnx", "must end in .cfg"),
        ("m.onnx", "nowhere/a.cfg", "no folder"),
        ("missing.onnx", "a.cfg", "missing.onnx"),
        (".", "a.cfg", "not a file"),
    ],
)
def test_wrong_arguments_write_nothing(model, out, cause):
    before = contents()
    with pytest.raises(DarknetError, match=cause):
        import_model(model, out)
    assert contents() == before


def test_it_needs_no_onnx_runtime():
    code = "import sys, darknet_py; sys.modules['onnxruntime'] = None; darknet_py.import_model(*sys.argv[1:])"
    files = [str(Path(name).absolute()) for name in ("m.onnx", "a.cfg")]
    subprocess.run([sys.executable, "-c", code, *files], check=True, cwd=Path(__file__).parents[3])
    assert Path("a.weights").is_file()


def test_int8_leaves_the_stretched_heads_in_float32():
    result = import_model("m.onnx", "a.cfg")
    model = Model(Architecture.load(result.cfg), "reference")
    model.load(result.weights)
    graph = at_opset(to_onnx(model, result.classes), int8.OPSET)
    images = probe_image(model)
    shrunk, _ = int8.quantised(graph, model.architecture, [images])
    before, after = (outputs_of(each, images, result.cfg)["boxes"] for each in (graph, shrunk))
    assert abs(after - before)[..., :2].max() * result.width < 0.5


def test_nano_is_downloaded_and_converted_once(mirror, real, monkeypatch):
    detector = Detector("yolox-nano", device="cpu")
    assert {"dog", "bicycle"} <= {each.name for each in detector.detect(real / "images" / "dog.jpg")}
    path = mirror.downloads / "yolox-nano.weights"
    whole = path.read_bytes()
    path.write_bytes(whole[:-4] + bytes(4))
    assert find_weights("yolox-nano").read_bytes() == whole

    monkeypatch.setattr(converted, "convert", None)
    (mirror.downloads / "yolox_nano.onnx").unlink()
    assert find_weights("YOLOX-Nano") == path and pretrained.is_published(path)
    assert mirror.requests == ["/yolox_nano.onnx"]


def test_a_download_with_other_layers_is_refused(mirror, monkeypatch):
    monkeypatch.setitem(pretrained.PUBLISHED, "yolox-tiny", pretrained.PUBLISHED["yolox-nano"])
    with pytest.raises(DarknetError, match="not those of yolox-tiny"):
        find_weights("yolox-tiny")


@pytest.mark.parametrize(
    ("name", "millions", "bflops"), [("nano", 0.91, 1.08), ("tiny", 5.06, 6.45), ("s", 9.0, 26.8)]
)
def test_a_shipped_cfg_has_the_size_that_megvii_gives(name, millions, bflops):
    architecture = Architecture.load(f"yolox-{name}")
    assert (architecture.weights_bytes / 4e6, architecture.bflops) == pytest.approx(
        (millions, bflops), rel=0.03
    )


def test_init_starts_from_the_shipped_cfg_of_a_published_network(real):
    base = choose_base(None, real / "models" / "yolox-nano" / "yolox_nano.onnx", on_gpu=False)
    assert base.architecture.path == find_cfg("yolox-nano") and base.donor.names[0] == "person"


def test_init_starts_from_any_other_yolox():
    base, result = choose_base(None, Path("m.onnx"), on_gpu=False), import_model("m.onnx", "a.cfg")
    assert result.cfg.read_text().endswith(base.architecture.path.read_text())
    first = np.fromfile(result.weights, "<f4", 8, offset=20)
    np.testing.assert_array_equal(base.donor.arrays[0, "bias"].ravel(), first)
