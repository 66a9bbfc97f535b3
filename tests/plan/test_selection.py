"""Thresholding on the device gives what thresholding the whole outputs gives."""

import numpy as np
import pytest

from darknet_py.layers.head import Candidates
from darknet_py.ops.heads import PLACE
from tests.networks import random_batch, random_model, write_cfg

ANCHORS = "classes=2 num=2 anchors=3,4,5,2"
HEADS = {
    "two yolo": f"logits filters=14 | yolo {ANCHORS} | route layers=0 | logits stride=2 | yolo new_coords=1",
    "gaussian": f"logits filters=22 | Gaussian_yolo {ANCHORS}",
    "region": f"logits filters=14 | region {ANCHORS}",  # With no softmax, a score can exceed the objectness.
    "region with classfix": f"logits filters=14 | region {ANCHORS} softmax=1 classfix=-1",
}


@pytest.mark.parametrize("name", HEADS)
def test_every_box_above_each_threshold_comes_in_darknets_order(tmp_path, device, name):
    model = random_model(write_cfg(tmp_path, f"plain | {HEADS[name]}", width=12, batch=3), device)
    heads, (images, _) = model.architecture.heads, random_batch(model)
    images[0] *= 4
    outputs, counts = model.outputs(images, [node.index for node in heads]), []
    for thresh in (0.0, 0.3, 0.6, 1e9):
        found = model.candidates(images, thresh)
        assert len(found) == len(images)
        for image, candidates in enumerate(found):
            pairs = zip(heads, outputs, strict=True)
            whole = Candidates.joined([node.head.candidates(y[image], (12, 8), thresh) for node, y in pairs])
            for ours, expected in zip(candidates, whole, strict=True):
                np.testing.assert_array_equal(ours, expected, strict=True)
        counts.append(sum(len(each.boxes) for each in found))
    assert counts[0] > counts[2] > counts[3] == 0


def test_only_the_boxes_that_pass_are_read_back(tmp_path, device, monkeypatch):
    def download(buffer, start, count):
        sizes.append(count)
        return original(buffer, start, count)

    model, sizes = random_model(write_cfg(tmp_path, "plain | head"), device), []
    images, original = random_batch(model)[0], model.backend.download
    objectness = np.sort(model.outputs(images, [2])[0][..., 4], axis=None)
    monkeypatch.setattr(model.backend, "download", download)
    found = model.candidates(images, float(objectness[-6]))
    assert sum(len(each.boxes) for each in found) == 5
    assert sizes[-1] == 5 * (PLACE + 7) and sum(sizes[:-1]) <= 1
