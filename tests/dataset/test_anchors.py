import numpy as np
import pytest

from darknet_py.dataset.anchors import average_iou, fit_anchors
from darknet_py.errors import DarknetError


def test_clusters_are_found_in_order_of_area():
    centres = np.array([[10, 14], [60, 20], [30, 90], [200, 180]])
    sizes = centres.repeat(100, axis=0) * np.random.default_rng(0).uniform(0.9, 1.1, (400, 2))
    anchors = fit_anchors(sizes, 4)
    assert anchors == pytest.approx(sizes.reshape(4, 100, 2).mean(axis=1))
    assert average_iou(sizes, anchors) > 0.9


def test_more_anchors_than_sizes_are_refused():
    with pytest.raises(DarknetError, match="only 1 different"):
        fit_anchors(np.ones((20, 2)), 3)
