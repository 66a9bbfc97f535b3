"""The files in cfg/, against their script and against the published files of the same names."""

import re
from dataclasses import replace

import numpy as np
import pytest

from darknet_py import Network
from darknet_py.formats.shipped import shipped
from darknet_py.layers.architecture import Architecture
from darknet_py.layers.convolutional import Convolutional
from scripts.write_cfgs import texts

TEXTS = texts()
PUBLISHED = sorted(name for name in TEXTS if "dropblock" not in name and "yolox" not in name)


def published(real, name):
    return next(real.glob(f"**/{name}"))


def canonical(node):
    """Padding a 1x1 convolution by half its size adds nothing."""
    pointwise = isinstance(node.layer, Convolutional) and node.layer.size == 1
    layer = replace(node.layer, pad=False) if pointwise else node.layer
    return replace(layer, **{key: () for key in ("layers", "from_") if hasattr(layer, key)}), node.sources


def test_the_files_are_what_the_script_writes():
    files = {path.name: path.read_text() for path in shipped("cfg").glob("yolo*.cfg")}
    assert files == TEXTS, "run scripts/write_cfgs.py"


@pytest.mark.parametrize("name", TEXTS)
def test_a_file_is_ready_to_train_and_fit_for_a_strict_parser(name, caplog):
    architecture = Architecture.load(name.removesuffix(".cfg"))
    architecture.check_runnable()
    architecture.check_trainable()
    assert architecture.net.mini_batch > 1 and not caplog.records
    for section in re.sub(r"(?m)^#.*", "", TEXTS[name]).split("[")[1:]:
        pairs = [line.split("=") for line in section.splitlines()[1:] if line]
        assert len(dict(pairs)) == len(pairs)
        assert all(re.fullmatch(r"[a-z]+|[-\d., ]+", value) for _, value in pairs)


@pytest.mark.parametrize("name", PUBLISHED)
def test_layers_and_options_are_those_of_the_published_file(name, real):
    ours, theirs = Architecture.load(name), Architecture.load(published(real, name))
    assert list(map(canonical, ours.nodes)) == list(map(canonical, theirs.nodes))
    # Darknet's YOLOv3 files are left in their form for testing.
    batching = {"batch": 1, "subdivisions": 1} if name.startswith("yolov3") else {}
    assert replace(ours.net, **batching) == theirs.net


# The two full-sized networks would take longer than all the rest together.
@pytest.mark.parametrize("name", [name for name in PUBLISHED if name not in ("yolov3.cfg", "yolov4.cfg")])
def test_the_same_weights_give_the_same_outputs_and_loss(name, real, tmp_path):
    images = np.random.default_rng(0).random((2, 3, 64, 64))
    truth = [[[3, 0.4, 0.6, 0.5, 0.7]], [[70, 0.7, 0.2, 0.2, 0.3]]]
    results = []
    for source in shipped("cfg") / name, published(real, name):
        cfg = tmp_path / name
        cfg.write_text(re.sub(r"(?m)^(batch|subdivisions) *=.*", r"\1=2", source.read_text()))
        network = Network(cfg, device="cpu", seed=5)
        results.append([*network.forward(images, training=True), network.train_step(images, truth)])
    assert np.isfinite(results[0][-1])
    np.testing.assert_equal(*results)


def test_dropblock_adds_two_layers_and_keeps_the_weights():
    plain, variant = Architecture.load("yolov4-tiny"), Architecture.load("yolov4-tiny-dropblock")
    kept = [node for node in variant.nodes if node.name != "dropout"]
    assert [(n.inputs, n.parameters) for n in kept] == [(n.inputs, n.parameters) for n in plain.nodes]
    assert [node.layer.dropblock for node in variant.nodes if node.name == "dropout"] == [True, True]
