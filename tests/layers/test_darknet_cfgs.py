"""Every detector that comes with Darknet, against the layer table that Darknet prints for it."""

import json

import pytest

from darknet_py import DarknetError
from darknet_py.layers.architecture import Architecture

STAY_OUT = {
    "tiny-yolo_xnor.cfg": "xnor=1",
    "yolov3-tiny_xnor.cfg": "xnor=1",
    "yolo9000.cfg": "tree=data/9k.tree",
    "yolov3-tiny_occlusion_track.cfg": r"\[crnn\]",
    "yolov4-tiny_contrastive.cfg": r"\[contrastive\]",
}


@pytest.fixture(scope="module")
def tables(real):
    """The detectors' tables, and those of the rest."""
    found = {True: {}, False: {}}
    for name, table in json.loads((real / "expected" / "cfg-table.json").read_text())["cfgs"].items():
        found[any(row[0] in ("yolo", "region", "Gaussian_yolo") for row in table["outputs"])][name] = table
    return found[True], found[False]


def test_detectors_have_darknets_shapes_cost_and_weights(real, tables, caplog):
    detectors = {name: table for name, table in tables[0].items() if name not in STAY_OUT}
    assert len(detectors) == 49
    for name, table in detectors.items():
        architecture = Architecture.load(real / "cfg" / name)
        architecture.check_runnable()
        architecture.check_trainable()
        shapes = [
            [node.name, node.shape.width, node.shape.height, node.shape.channels]
            for node in architecture.nodes
        ]
        assert (shapes, architecture.weights_bytes) == (table["outputs"], table["weights_bytes"]), name
        assert architecture.bflops == pytest.approx(table["bflops"], abs=0.001), name
    warned = {name for name in detectors if f"{name}:" in caplog.text}
    assert warned == {"cspx-p7-mish.cfg", "cspx-p7-mish_hp.cfg", "yolov3-openimages.cfg"}


@pytest.mark.parametrize(("name", "cause"), STAY_OUT.items())
def test_those_that_stay_out_are_refused_by_name(name, cause, real):
    with pytest.raises(DarknetError, match=rf"{name}:\d+: {cause} is not supported: "):
        Architecture.load(real / "cfg" / name)


def test_what_is_not_a_detector_is_refused_as_one(real, tables):
    for name in tables[1]:
        with pytest.raises(DarknetError, match=r"is not supported: |has no \[yolo\]"):
            Architecture.load(real / "cfg" / name).check_classes()
